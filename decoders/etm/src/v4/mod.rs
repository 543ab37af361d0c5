//! ETMv4 and ETE instruction trace.
//!
//! Bytes become packets in the `parser`, wait in `speculation` until they are committed, and move
//! the walker in the `follower`. The `fast_path` does all three at once for the common packets.

mod atoms;
mod fast_path;
mod features;
mod follower;
mod guests;
mod packet;
mod parser;
mod payload;
mod speculation;
mod summaries;

use auxtrace_flow::{Reason, Rules, Walker};

use crate::Config;
use follower::{Follower, FollowerState};
use guests::Guests;
use packet::Packet;
use parser::History;
pub use parser::Parser;
use speculation::{Inconsistent, Speculation};

#[derive(Clone, Debug, PartialEq)]
pub struct Decoder {
    parser: Parser,
    /// Whether a Trace Info packet has come, before which packets cannot be interpreted.
    informed: bool,
    speculation: Speculation,
    progress: FollowerState,
    guests: Guests,
}

impl Decoder {
    pub fn new(config: &Config) -> Self {
        Self::around(Parser::new(config), Guests::new(config.host_at_el2))
    }

    fn around(parser: Parser, guests: Guests) -> Self {
        let (speculation, progress) = Default::default();
        Self { parser, informed: false, speculation, progress, guests }
    }

    /// Handles one packet, which starts at `position`.
    fn accept(&mut self, packet: Packet, bytes: &[u8], position: usize, walker: &mut Walker) {
        let features = self.parser.features;
        let consistent = match packet {
            Packet::ASync | Packet::Ignore => Ok(()),
            Packet::Bad if self.informed => Err(Inconsistent),
            Packet::TraceInfo { .. } if features.load_store_atoms => {
                walker.lose(Reason::Unsupported, position);
                Ok(())
            }
            Packet::TraceInfo { speculative, .. } if !self.informed => {
                self.informed = true;
                walker.recover(position);
                Speculation::after(speculative).and_then(|speculation| {
                    self.speculation = speculation;
                    self.speculate(packet, position, walker)
                })
            }
            Packet::Event(_) if !self.informed => {
                self.follow(packet, position, walker);
                Ok(())
            }
            _ if !self.informed => {
                skip(bytes, position, walker);
                Ok(())
            }
            Packet::Overflow => {
                self.restart(Reason::Overflow, position, walker);
                Ok(())
            }
            Packet::Discard => {
                self.discard(position, walker);
                Ok(())
            }
            _ => self.speculate(packet, position, walker),
        };
        if consistent.is_err() {
            self.restart(Reason::BadPacket, position, walker);
            self.parser.aligned = false;
        }
    }

    fn speculate(
        &mut self,
        packet: Packet,
        position: usize,
        walker: &mut Walker,
    ) -> Result<(), Inconsistent> {
        if self.speculation.lets_through(&packet, &self.parser.features) {
            self.follow(packet, position, walker);
            return Ok(());
        }
        self.speculation.push(packet, &self.parser.features)?;
        while let Some(packet) = self.speculation.pop() {
            self.follow(packet, position, walker);
        }
        Ok(())
    }

    fn follow(&mut self, packet: Packet, position: usize, walker: &mut Walker) {
        let (features, progress) = (&self.parser.features, &mut self.progress);
        Follower { features, progress, guests: &mut self.guests, walker, position }.follow(packet);
    }

    /// What is uncommitted never will be. The flow goes on at the next address.
    fn discard(&mut self, position: usize, walker: &mut Walker) {
        self.drop_uncommitted(position, walker);
        walker.stop();
        walker.clear_returns();
    }

    fn drop_uncommitted(&mut self, position: usize, walker: &mut Walker) {
        for packet in self.speculation.discard() {
            self.follow(packet, position, walker);
        }
        self.progress.report_cycles(walker);
    }

    /// Trace was lost, so nothing is known until the next Trace Info.
    fn restart(&mut self, reason: Reason, position: usize, walker: &mut Walker) {
        let address = walker.address();
        self.discard(position, walker);
        walker.lose(auxtrace_flow::Cause { reason, address }, position);
        walker.distrust_time();
        *self = Self::around(Parser { history: History::default(), ..self.parser }, self.guests);
    }
}

/// Passes over bytes that cannot be interpreted. They are a gap, unless they are only filling.
fn skip(bytes: &[u8], position: usize, walker: &mut Walker) {
    if !walker.track().is_lost()
        && let Some(padding) = bytes.iter().position(|&byte| !parser::is_padding(byte))
    {
        walker.lose(Reason::NoSync, position + padding);
    }
}

impl auxtrace_flow::Decoder for Decoder {
    fn rules(&self) -> Rules {
        self.parser.features.rules()
    }

    fn decode(&mut self, bytes: &[u8], mut position: usize, walker: &mut Walker) -> usize {
        loop {
            position = self.fast_path(bytes, position, walker);
            let Some((packet, size)) = self.parser.next(&bytes[position..], false) else {
                return position;
            };
            self.accept(packet, &bytes[position..][..size], position, walker);
            position += size;
        }
    }

    fn finish(&mut self, rest: &[u8], walker: &mut Walker) {
        let mut position = 0;
        while let Some((packet, size)) = self.parser.next(&rest[position..], true) {
            self.accept(packet, &rest[position..][..size], position, walker);
            position += size;
        }
        self.drop_uncommitted(position, walker);
        if !self.informed {
            skip(&rest[position..], position, walker);
        } else if rest[position..].iter().any(|&byte| byte != 0) {
            walker.lose(Reason::Truncated, position);
        }
    }

    fn find_sync(&self, bytes: &[u8]) -> Option<usize> {
        parser::find_sync(bytes)
    }

    fn guess(&self) -> Self {
        let mut guess = Self::around(Parser { aligned: false, ..self.parser }, self.guests);
        guess.progress.context = self.progress.context;
        guess
    }

    fn is_settled(&self) -> bool {
        let FollowerState { placed, timed, context, .. } = self.progress;
        let has_time = timed || !self.parser.features.timestamps;
        placed && context.is_some() && has_time && self.speculation.is_complete()
    }

    fn first_time(&self, mut bytes: &[u8]) -> Option<u64> {
        let mut parser = Parser { aligned: false, history: History::default(), ..self.parser };
        loop {
            match parser.next(bytes, true)? {
                (Packet::Timestamp { ticks, .. }, _) => return Some(ticks),
                (_, size) => bytes = &bytes[size..],
            }
        }
    }
}
