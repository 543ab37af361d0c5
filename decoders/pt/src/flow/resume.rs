//! Takes up lost flow at a TIP, and follows it for as long as it is certain.

use auxtrace_flow::{Cause, Outcomes, Reason, Walker};

use super::divisions::{Decision, Division};
use super::{Decoder, PacketContext};
use crate::Packet;

/// The outcomes in a full short TNT, and in a full long one.
const FULL_TNTS: [u32; 2] = [6, 47];

/// What stands between lost flow and resuming it. While the flow is certain, this is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Doubt {
    /// The last TNT's unused outcomes. Some may belong after the next TIP, if that was deferred.
    pub skipped: Outcomes,
    /// Whether that TNT had room for more, so that a later packet forced it out.
    was_forced: bool,
    /// Whether the code or the bytes were wrong, so that no TIP is trusted.
    misled: bool,
    /// While several divisions of the outcomes fit, the path that they share.
    shared: Option<CommonPath>,
    /// After this many more TNTs they are all at this address again.
    rejoins: Option<(u8, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct CommonPath {
    /// How many more outcomes and TIPs it uses.
    decisions: u16,
    /// How far it goes after the last of those.
    end: Option<u64>,
}

impl Doubt {
    pub fn misled() -> Self {
        Self { misled: true, ..Self::default() }
    }

    /// Whether the flow must go one decision at a time.
    pub fn is_open(&self) -> bool {
        self.shared.is_some()
    }

    /// The flow is lost, with these outcomes unused.
    pub fn lose(&mut self, reason: Reason, unused: Outcomes) {
        // Where the code was wrong, so may have been the way in which outcomes were spent on it.
        if matches!(reason, Reason::Mismatch | Reason::EndlessLoop) {
            *self = Self::misled();
        } else if self.shared.take().is_none() {
            *self = Self { skipped: unused, ..Self::default() };
        }
    }

    /// Outcomes have come that no code accounts for.
    pub fn skip(&mut self, outcomes: Outcomes) {
        if !self.misled {
            self.skipped = outcomes;
        }
    }

    /// An outcome or a TIP has been used.
    pub fn decide(&mut self) {
        self.shared.iter_mut().for_each(|shared| shared.decisions -= 1);
    }
}

impl Decoder {
    /// A TIP has come while the flow is lost.
    #[cold]
    pub(super) fn resume(&mut self, target: u64, at: &mut PacketContext) {
        let doubt = self.flow.doubt;
        if doubt.misled {
            return;
        }
        self.jump(target, at);
        if doubt.skipped.is_empty() || self.is_return(doubt, target, at) {
            return;
        }
        self.flow.doubt = Doubt { rejoins: None, ..doubt };
        if at.walker.address().is_none() {
            return;
        }
        match &self.divisions(target, at)[..] {
            [] => self.lose(Reason::Mismatch.at(target), at),
            [only] => (self.flow.outcomes, self.flow.doubt) = (only.given, Doubt::default()),
            [first, others @ ..] => {
                let decisions = others.iter().map(|other| agreed(first, other)).min().unwrap_or(0);
                let end = first.decisions.get(decisions).map(|&(address, _)| address);
                self.flow.outcomes = first.given;
                self.flow.doubt.shared = Some(CommonPath { decisions: decisions as u16, end });
                self.flow.doubt.rejoins = rejoining(first, others, decisions);
            }
        }
    }

    /// Whether the TIP at hand is a return's, which is never deferred. It is if it goes to the
    /// instruction after a call, and no other packet can have forced out the last TNT. The address
    /// alone does not tell: `longjmp` and unwinders jump to such places.
    fn is_return(&self, doubt: Doubt, target: u64, at: &mut PacketContext) -> bool {
        let is_call = |size| {
            let block = at.walker.block(target.wrapping_sub(size));
            block.is_ok_and(|block| block.kind().is_call() && block.size() == size)
        };
        // A CYC only comes with another packet, but an MTC or a CBR can force out a TNT.
        let is_own = |packet: &Packet| !matches!(packet, Packet::Pad | Packet::Cyc(_));
        doubt.was_forced
            && matches!(self.all_packets_in(at.ahead).find(is_own), Some(Packet::Tnt(_)))
            && (2..=8).any(is_call)
    }

    /// Ends the path that the divisions share, once it has no decision left.
    pub(super) fn end_shared_path(&self, here: u64, walker: &mut Walker) -> Result<(), Cause> {
        let Some(CommonPath { decisions: 0, end }) = self.flow.doubt.shared else {
            return Ok(());
        };
        let end = end.unwrap_or(here);
        walker.run_to(here, end)?;
        walker.block(end)?;
        Err(self.flow.lost.unwrap_or(Reason::UnknownPath.at(end)))
    }

    /// A TNT with these outcomes has been followed as far as it could be.
    pub(super) fn after_tnt(&mut self, outcomes: Outcomes, at: &mut PacketContext) {
        let doubt = &mut self.flow.doubt;
        doubt.was_forced = doubt.skipped == outcomes && !FULL_TNTS.contains(&outcomes.len());
        match doubt.rejoins.take() {
            Some((1, address)) => {
                at.packet.start = at.packet.end;
                self.jump(address, at);
            }
            later => doubt.rejoins = later.map(|(tnts, address)| (tnts - 1, address)),
        }
    }
}

/// How many decisions two divisions make alike.
fn agreed(one: &Division, other: &Division) -> usize {
    let pairs = one.decisions.iter().zip(&other.decisions);
    pairs.take_while(|(one, other)| one == other && one.1 != Decision::End).count()
}

/// The first TNT that leaves all divisions at one address, after they parted.
fn rejoining(first: &Division, others: &[Division], shared: usize) -> Option<(u8, u64)> {
    (1..=u8::MAX).zip(&first.after_tnts).find_map(|(tnts, after)| {
        let (_, address) = after.filter(|&(decisions, _)| decisions > shared)?;
        let is_there = |other: &Division| {
            other.after_tnts[usize::from(tnts - 1)].is_some_and(|after| after.1 == address)
        };
        others.iter().all(is_there).then_some((tnts, address))
    })
}
