//! Follows packets through the code.

mod ahead;
mod branches;
mod divisions;
mod events;
mod fast_path;
mod horizon;
mod machine;
mod resume;
mod stops;
mod sync;
mod transfers;
mod untraced;

use std::ops::Range;

use auxtrace_flow::{Cause, Isa, Outcomes, Reason, Rules, Walker};

use crate::packet::cut_by_psb;
use crate::{Clock, Config, Errata, Ip, Packet, Parser, find_psb};
use horizon::within_horizon;
use machine::GuestTracker;
pub use machine::{gives_mode, is_within_guest};
use resume::Doubt;
use sync::{Phase, Tentative};
use transfers::Binding;

/// A packet is decoded only when this many bytes from its start are at hand, so that looking
/// ahead sees the same wherever the stream was cut.
const WINDOW: usize = 32;

type PacketBytes = [u8; WINDOW];

/// Decodes one stream of Intel PT.
// It leaves the last 31 bytes or so of each slice for next time, or up to a horizon of them.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoder {
    config: Config,
    errata: Errata,
    parser: Parser,
    clock: Clock,
    machines: GuestTracker,
    phase: Phase,
    last_ip: u64,
    isa: Isa,
    in_transaction: bool,
    flow: FlowState,
}

/// What the packets since the last PSB have left open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct FlowState {
    tracing: Tracing,
    /// Outcomes that wait behind a deferred TIP.
    outcomes: Outcomes,
    /// What the next FUP means.
    binding: Binding,
    /// From a MODE.Exec that waits for its address.
    next_isa: Option<Isa>,
    /// The type and vector of the CFE that the next FUP is for.
    control_event: Option<(u8, u8)>,
    /// Why the flow was last lost. Calls from before then are not on the return stack.
    lost: Option<Cause>,
    doubt: Doubt,
    /// Where execution stopped, until the PWRX for it comes.
    halted_at: Option<u64>,
}

/// Whether the processor is tracing branches. If so, the flow may still be lost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Tracing {
    #[default]
    Off,
    On,
    /// On by a FUP that errata can produce when it is off. The next branch packet settles it.
    Doubtful,
    /// An interrupt or abort has had its FUP, and waits for its TIP or TIP.PGD.
    Interrupted,
    /// The packet after OVF will tell.
    Overflowed,
}

impl Tracing {
    fn is_on(self) -> bool {
        matches!(self, Tracing::On | Tracing::Doubtful)
    }
}

/// A packet that cannot come where it does.
struct OutOfOrder;

/// The walker, and where in its slice the packet at hand lies.
struct PacketContext<'c, 'w, 'a> {
    walker: &'c mut Walker<'w, 'a>,
    packet: Range<usize>,
    /// The bytes after the packet, as far as its window or the horizon goes.
    ahead: &'c [u8],
}

impl Decoder {
    /// At the start of a stream that was traced with these settings.
    pub fn new(config: &Config) -> Self {
        let errata = config.errata();
        Self {
            config: config.clone(),
            errata,
            parser: Parser::new(errata),
            clock: Clock::new(config),
            machines: GuestTracker::default(),
            phase: Phase::Seeking,
            last_ip: 0,
            isa: Isa::X86_64,
            in_transaction: false,
            flow: FlowState::default(),
        }
    }

    /// Decodes the packet at `start`, and gives the position after it; nothing if that takes more
    /// bytes. If the trace stops at `end`, a window of padding follows it.
    fn step(
        &mut self,
        bytes: &[u8],
        start: usize,
        end: Option<usize>,
        walker: &mut Walker,
    ) -> Option<usize> {
        let window: &PacketBytes = bytes[start..].first_chunk()?;
        let mut parser = self.parser;
        let parsed = parser.parse(window).ok();
        let size = parsed.map_or(1, |(_, size)| size);
        let at = &mut PacketContext { walker, packet: start..start + size, ahead: &window[size..] };
        if let Some(kept) = cut_by_psb(window, size) {
            self.damage(at);
            return Some(start + kept);
        }
        let last = end.unwrap_or(bytes.len());
        match parsed {
            _ if at.packet.end > last => {
                self.lose(Reason::Truncated.into(), at);
                return end;
            }
            Some((packet, _)) => {
                if self.looks_ahead(packet) {
                    at.ahead = within_horizon(&bytes[at.packet.end..last], end.is_some())?;
                }
                self.parser = parser;
                self.packet(packet, at);
            }
            None => self.damage(at),
        }
        Some(at.packet.end)
    }

    fn packet(&mut self, packet: Packet, at: &mut PacketContext) {
        let done = match (packet, self.phase) {
            (Packet::Pad, _) => Ok(()),
            (Packet::Psb, _) => {
                self.psb(at);
                Ok(())
            }
            (_, Phase::Seeking) => Err(OutOfOrder),
            (_, Phase::Status { fup }) => self.status(packet, fup, at),
            (_, Phase::Synced) => self.ordinary(packet, at),
            (_, Phase::Damaged(suspect)) => self.sift(packet, suspect, at),
        };
        if done.is_err() {
            self.damage(at);
            // It may be that the packets before it are missing, and that this one is sound.
            if self.sift(packet, Tentative::new(self), at).is_err() {
                self.damage(at);
            }
        }
    }

    /// A packet outside PSB+.
    fn ordinary(&mut self, packet: Packet, at: &mut PacketContext) -> Result<(), OutOfOrder> {
        self.keep_time(packet, at.walker);
        match packet {
            Packet::Tnt(outcomes) => self.tnt(outcomes, at)?,
            Packet::Tip(ip) => {
                let target = self.address(ip, at).ok_or(OutOfOrder)?;
                self.tip(target, at)?;
            }
            Packet::Fup(ip) => {
                let address = self.address(ip, at);
                self.fup(address, at)?;
            }
            Packet::TipPge(ip) => {
                let address = self.address(ip, at).ok_or(OutOfOrder)?;
                self.enable(address, at)?;
            }
            Packet::TipPgd(ip) => {
                let target = self.address(ip, at);
                self.disable(target, at)?;
            }
            Packet::Ovf => self.overflow(at),
            Packet::PsbEnd => return Err(OutOfOrder),
            _ => self.event(packet, at),
        }
        Ok(())
    }

    /// Expands an IP, which becomes the last one.
    fn address(&mut self, ip: Ip, at: &mut PacketContext) -> Option<u64> {
        let mut address = ip.resolve(self.last_ip)?;
        // perf keeps the last IP across an overflow, and libipt zeroes it. The code tells which.
        if self.flow.tracing == Tracing::Overflowed && at.walker.block(address).is_err() {
            let from_zero = ip.resolve(0).filter(|&ip| at.walker.block(ip).is_ok());
            address = from_zero.unwrap_or(address);
        }
        self.last_ip = address;
        Some(address)
    }

    /// The flow cannot be followed, from the packet at hand on.
    #[cold]
    fn lose(&mut self, cause: Cause, at: &mut PacketContext) {
        at.walker.lose(cause, at.packet.start);
        self.flow.doubt.lose(cause.reason, std::mem::take(&mut self.flow.outcomes));
        self.flow.lost = Some(cause);
        // The packet is part of the gap, even if it also ends it.
        at.packet.start = at.packet.end;
    }
}

impl auxtrace_flow::Decoder for Decoder {
    fn rules(&self) -> Rules {
        Rules::Intel { return_stack: !self.config.no_return_compression }
    }

    fn decode(&mut self, bytes: &[u8], start: usize, walker: &mut Walker) -> usize {
        let mut position = start;
        while walker.find_thread(self, bytes, position, false) {
            position = match self.phase {
                Phase::Seeking => self.seek(bytes, position, walker),
                _ => self.fast_path(bytes, position, walker),
            };
            match self.step(bytes, position, None, walker) {
                Some(next) => position = next,
                None => break,
            }
        }
        position
    }

    fn finish(&mut self, rest: &[u8], walker: &mut Walker) {
        let padded = [rest, &[0; WINDOW]].concat();
        let mut position = 0;
        if self.phase == Phase::Seeking {
            position = self.seek(&padded, 0, walker);
        }
        while position < rest.len()
            && walker.find_thread(self, &padded, position, true)
            && let Some(next) = self.step(&padded, position, Some(rest.len()), walker)
        {
            position = next;
        }
        if !self.flow.outcomes.is_empty() {
            walker.lose(Reason::Truncated, rest.len());
        }
    }

    fn find_sync(&self, bytes: &[u8]) -> Option<usize> {
        find_psb(bytes)
    }

    fn guess(&self) -> Self {
        // A PSB+ says nothing of the mode while tracing is off.
        Self { isa: self.isa, ..Self::new(&self.config) }
    }

    fn is_settled(&self) -> bool {
        self.phase == Phase::Synced && (self.clock.now().is_some() || !self.config.tsc)
    }

    fn first_time(&self, bytes: &[u8]) -> Option<u64> {
        machine::first_host_time(bytes, &self.config)
    }
}
