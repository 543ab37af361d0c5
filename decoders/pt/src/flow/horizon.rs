//! Looks at later packets, for those that mean little alone.

use super::Decoder;
use crate::Packet;
use crate::packet::{PSB, first_psb_pattern};

/// How many bytes after a packet are looked at, unless a PSB comes sooner.
const HORIZON: usize = 128;

/// The part of `later` that may be looked at, which is the same wherever the stream was cut.
/// Nothing if that takes more bytes.
pub(super) fn within_horizon(later: &[u8], is_all: bool) -> Option<&[u8]> {
    let seen = &later[..later.len().min(HORIZON + PSB.len())];
    // Stopping at a PSB keeps a decoder from waiting just short of a seam.
    let whole = (is_all || seen.len() == HORIZON + PSB.len()).then_some(seen.len().min(HORIZON));
    Some(&seen[..first_psb_pattern(seen).or(whole)?])
}

impl Decoder {
    /// Whether `packet` needs the bytes up to the horizon.
    pub(super) fn looks_ahead(&self, packet: Packet) -> bool {
        use Packet::*;
        match packet {
            Tip(_) => !self.flow.doubt.skipped.is_empty(),
            Ptw { fup, .. } | Exstop { fup } | Trig { fup, .. } => fup,
            ModeTsx { .. } => self.config.no_branches,
            Mwait { .. } | Pwre { .. } | Cfe { .. } | Evd { .. } => true,
            _ => false,
        }
    }

    /// The packets that `bytes` start with, apart from padding and timing.
    pub(super) fn packets_in<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = Packet> + use<'a> {
        use Packet::*;
        let all = self.all_packets_in(bytes);
        all.filter(|it| !matches!(it, Pad | Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_)))
    }

    pub(super) fn all_packets_in<'a>(
        &self,
        mut bytes: &'a [u8],
    ) -> impl Iterator<Item = Packet> + use<'a> {
        let mut parser = self.parser;
        std::iter::from_fn(move || {
            let (packet, size) = parser.parse(bytes).ok()?;
            bytes = &bytes[size..];
            Some(packet)
        })
    }
}
