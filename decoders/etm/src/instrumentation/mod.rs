//! Instrumentation trace: what software writes to an ITM or an STM, and what a DWT reports through
//! the ITM. It needs no code to be decoded.

mod itm;
mod packet;
mod stm;

use std::ops::Range;

pub use packet::{Packet, Value};

/// Reads the packets of one source.
#[derive(Clone, Debug)]
pub struct Parser(AnyParser);

#[derive(Clone, Debug)]
enum AnyParser {
    Itm(itm::Parser),
    Stm(stm::Parser),
}

/// Why there is no packet.
enum Fault {
    /// Its bytes have not all come yet.
    Incomplete,
    Bad,
}

impl Parser {
    /// For an ITM with this ITMTCR. Unless `is_aligned`, packets start at the first sync packet.
    pub fn itm(control: u32, is_aligned: bool) -> Self {
        Self(AnyParser::Itm(itm::Parser::new(control, is_aligned)))
    }

    /// For an STM, which writes MIPI's STPv2.
    pub fn stm() -> Self {
        Self(AnyParser::Stm(stm::Parser::default()))
    }

    /// Calls `each` for every packet, and returns the position reached. What remains is less than
    /// a packet, and must come again at the start of the next call. An STM's packets are made of
    /// nibbles, so two can share a byte.
    pub fn parse(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, Packet)) -> usize {
        match &mut self.0 {
            AnyParser::Itm(parser) => parser.parse(bytes, each),
            AnyParser::Stm(parser) => parser.parse(bytes, each),
        }
    }
}

/// `old` with its lowest `bits` replaced by `new`.
fn update(old: u64, new: u64, bits: u32) -> u64 {
    old & u64::MAX.unbounded_shl(bits) | new
}
