//! Divides a TNT's outcomes between the code before a TIP and the code after it.
//!
//! A TIP can be deferred, so where the code before it is missing, any number of the last outcomes
//! may be its target's. Each division is followed through the later packets, without running it.

use auxtrace_flow::{Block, Kind, Outcomes, Walker};

use super::ahead::{BlocksAhead, find_in, is_mov_to_cr3, leads_to};
use super::{Decoder, PacketContext};
use crate::{Erratum, Packet};

/// What the flow does at an instruction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Decision {
    Outcome(bool),
    Tip,
    /// It gets there, and is followed no further.
    End,
}

/// One way to divide the outcomes, and where it leads.
pub(super) struct Division {
    /// The outcomes that it gives to the TIP's target.
    pub given: Outcomes,
    /// Each with its instruction's address.
    pub decisions: Vec<(u64, Decision)>,
    /// For each later TNT that it used up: how many decisions it had made by then, and its address.
    pub after_tnts: Vec<Option<(usize, u64)>>,
    /// Nothing once it is out of sight, where no packet can contradict it.
    address: Option<u64>,
    outcomes: Outcomes,
    returns: Vec<u64>,
    compresses: bool,
}

/// The packets rule a division out.
struct Contradicted;

impl Decoder {
    /// The divisions that the later packets allow. The first gives `target` the fewest outcomes.
    pub(super) fn divisions(&self, target: u64, at: &mut PacketContext) -> Vec<Division> {
        let (skipped, walker) = (self.flow.doubt.skipped, &mut *at.walker);
        let divide = |kept| {
            let given = skipped.skip(kept);
            let mut division = Division {
                given,
                decisions: Vec::new(),
                after_tnts: Vec::new(),
                address: Some(target),
                outcomes: given,
                returns: Vec::new(),
                compresses: !self.config.no_return_compression,
            };
            division.spend(walker).ok().map(|()| division)
        };
        let mut all: Vec<_> = (0..=skipped.len()).rev().filter_map(divide).collect();
        let mut last_ip = self.last_ip;
        // Under BDM64 a wrong packet could rule out the true division.
        for packet in self.packets_in(at.ahead).take_while(|_| !self.doubts_branches()) {
            if all.len() < 2 || all.iter().all(|it| it.address.is_none()) {
                break;
            }
            let address = match packet {
                Packet::Tip(ip) | Packet::Fup(ip) | Packet::TipPgd(ip) => ip.resolve(last_ip),
                _ => None,
            };
            last_ip = address.unwrap_or(last_ip);
            match (packet, address) {
                (Packet::Tnt(Outcomes::NONE), _) => {}
                (Packet::Tnt(outcomes), _) => all.retain_mut(|it| it.tnt(outcomes, walker).is_ok()),
                (Packet::Tip(_), Some(to)) => all.retain_mut(|it| it.tip(to, walker).is_ok()),
                (Packet::Fup(_), Some(at)) => all.retain_mut(|it| it.fup(at, walker).is_ok()),
                (Packet::TipPgd(_), target) => {
                    let is_filtered = !self.config.filters.is_empty();
                    let hides_target = is_filtered || self.errata.has(Erratum::Skl014);
                    all.retain_mut(|it| it.disable(target, hides_target, walker).is_ok());
                }
                _ => break,
            }
        }
        all
    }
}

impl Division {
    fn tnt(&mut self, outcomes: Outcomes, walker: &mut Walker) -> Result<(), Contradicted> {
        self.settle()?;
        self.outcomes = outcomes;
        self.spend(walker)?;
        let address = self.address.filter(|_| self.outcomes.is_empty());
        self.after_tnts.push(address.map(|address| (self.decisions.len(), address)));
        Ok(())
    }

    fn tip(&mut self, target: u64, walker: &mut Walker) -> Result<(), Contradicted> {
        let Some((start, block)) = self.next_branch(walker) else {
            return Ok(());
        };
        match block.kind() {
            _ if block.is_conditional() => return Err(Contradicted),
            Kind::IndirectCall => self.returns.push(block.end(start)),
            Kind::Return => _ = self.returns.pop(),
            _ => {}
        }
        self.decisions.push((block.last(start), Decision::Tip));
        // A far transfer may lead into another address space.
        self.address = (!block.kind().is_far()).then_some(target);
        self.spend(walker)
    }

    fn fup(&mut self, address: u64, walker: &mut Walker) -> Result<(), Contradicted> {
        self.settle()?;
        match self.address.take().and_then(|here| leads_to(walker, here, address)) {
            Some(true) => self.decisions.push((address, Decision::End)),
            Some(false) => return Err(Contradicted),
            None => {}
        }
        Ok(())
    }

    /// TIP.PGD. If it `hides_target`, a direct branch may have stopped tracing without one.
    fn disable(
        &mut self,
        target: Option<u64>,
        hides_target: bool,
        walker: &mut Walker,
    ) -> Result<(), Contradicted> {
        self.settle()?;
        let Some(mut ahead) = self.address.take().map(BlocksAhead::new) else {
            return Ok(());
        };
        while let Some(found) = ahead.next(walker) {
            let Ok((start, block)) = found else { return Ok(()) };
            let is_direct = block.kind().is_direct();
            let stops = match target {
                Some(to) => to == block.end(start) || to == block.target(start, walker.isa()),
                None if is_direct && hides_target => true,
                None => find_in(walker, start, block, is_mov_to_cr3).is_some(),
            };
            if stops || block.kind().is_indirect() {
                return Ok(());
            }
        }
        Err(Contradicted)
    }

    /// A packet has come that no deferred TIP can follow.
    fn settle(&self) -> Result<(), Contradicted> {
        (self.address.is_none() || self.outcomes.is_empty()).then_some(()).ok_or(Contradicted)
    }

    /// Uses the outcomes, up to any branch that waits for its TIP.
    fn spend(&mut self, walker: &mut Walker) -> Result<(), Contradicted> {
        while !self.outcomes.is_empty()
            && let Some((start, block)) = self.next_branch(walker)
            && (block.is_conditional() || block.kind() == Kind::Return)
        {
            let taken = self.outcomes.pop() == Some(true);
            self.address = match (block.is_conditional(), taken) {
                (true, true) => Some(block.target(start, walker.isa())),
                (true, false) => Some(block.end(start)),
                (false, true) if self.compresses => self.returns.pop(),
                (false, _) => return Err(Contradicted),
            };
            self.decisions.push((block.last(start), Decision::Outcome(taken)));
        }
        Ok(())
    }

    /// Goes on to the next block that needs trace, if the code is there.
    fn next_branch(&mut self, walker: &mut Walker) -> Option<(u64, Block)> {
        let mut ahead = BlocksAhead::new(self.address.take()?);
        loop {
            match ahead.next(walker)? {
                Ok((start, block)) if walker.needs_trace(block) => {
                    self.address = Some(start);
                    return Some((start, block));
                }
                Ok((start, block)) => {
                    let (end, target) = (block.end(start), block.target(start, walker.isa()));
                    self.returns.extend((block.kind().is_call() && target != end).then_some(end));
                }
                Err(cause) => self.decisions.extend(cause.address.map(|at| (at, Decision::End))),
            }
        }
    }
}
