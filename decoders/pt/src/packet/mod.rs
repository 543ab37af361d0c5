//! Packets, named as in the Intel manual.

mod ip;
mod parser;
mod text;

use std::sync::LazyLock;

use auxtrace_flow::{Isa, Outcomes};
use memchr::memmem::Finder;

pub(crate) use ip::Compression;
pub use ip::Ip;
pub(crate) use parser::{ESCAPE, MTC, PAD, TIP, short_tnt};
pub use parser::{Malformed, Parser};
pub(crate) use text::control_event_name;

/// One packet. Where there is a field `fup`, it says whether a FUP follows with the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Packet {
    Pad,
    Psb,
    PsbEnd,
    /// Short or long.
    Tnt(Outcomes),
    Tip(Ip),
    TipPge(Ip),
    TipPgd(Ip),
    Fup(Ip),
    ModeExec {
        isa: Isa,
        /// The interrupt flag, which only event trace sets.
        interrupts: bool,
    },
    ModeTsx {
        in_transaction: bool,
        abort: bool,
    },
    Pip {
        cr3: u64,
        non_root: bool,
    },
    Vmcs(u64),
    Ovf,
    TraceStop,
    /// The low 56 bits of the TSC.
    Tsc(u64),
    Tma {
        ctc: u16,
        fast_counter: u16,
    },
    /// A TMA that erratum SKZ84 spoilt, with its junk byte.
    CorruptTma,
    Mtc(u8),
    Cyc(u64),
    Cbr(u8),
    Ptw {
        value: u64,
        fup: bool,
    },
    Exstop {
        fup: bool,
    },
    Mwait {
        hints: u8,
        extensions: u8,
    },
    /// C-states are numbered as in their names: 1 is C1.
    Pwre {
        state: u8,
        sub_state: u8,
        hardware: bool,
    },
    Pwrx {
        last_state: u8,
        deepest_state: u8,
        wake_reason: u8,
    },
    Mnt(u64),
    /// Begins a PEBS block, whose items have this size.
    Bbp {
        kind: u8,
        item_size: u8,
    },
    Bip {
        id: u8,
        value: u64,
    },
    Bep {
        fup: bool,
    },
    Cfe {
        kind: u8,
        vector: u8,
        fup: bool,
    },
    Evd {
        kind: u8,
        value: u64,
    },
    Trig {
        triggers: u8,
        instructions: Option<u16>,
        fup: bool,
    },
}

pub(crate) const PSB: [u8; 16] =
    *b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

/// Where the bytes of a PSB first occur, which may be in the end of the packet before it.
pub(crate) fn first_psb_pattern(bytes: &[u8]) -> Option<usize> {
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(&PSB));
    FINDER.find(bytes)
}

/// Where the first PSB in `bytes` starts.
pub fn find_psb(bytes: &[u8]) -> Option<usize> {
    let mut start = first_psb_pattern(bytes)?;
    // The packet before can end in the same pattern, but the one after cannot start with it.
    while bytes[start + PSB.len()..].starts_with(&PSB[..2]) {
        start += 2;
    }
    Some(start)
}

/// Where a PSB starts within the first `size` bytes, which then only look like a packet: it was cut
/// short. No run of whole packets holds a PSB's bytes.
#[inline]
pub(crate) fn cut_by_psb(bytes: &[u8], size: usize) -> Option<usize> {
    let goes_on = matches!(bytes.get(size - 1..=size), Some([0x02, 0x82] | [0x82, 0x02]));
    let near = &bytes[..bytes.len().min(size + PSB.len() + 2)];
    goes_on.then(|| find_psb(near)).flatten().filter(|start| (1..size).contains(start))
}

/// How many bytes certainly come before the first PSB, and whether it certainly starts there.
/// More bytes may follow these.
pub(crate) fn skip_to_psb(bytes: &[u8]) -> (usize, bool) {
    match find_psb(bytes) {
        Some(start) => (start, bytes.len() >= start + PSB.len() + 2),
        None => {
            let begun = (1..PSB.len()).rfind(|&size| bytes.ends_with(&PSB[..size]));
            (bytes.len() - begun.unwrap_or(0), false)
        }
    }
}
