//! Holds packets back until the trace commits them.
//!
//! *P0 elements* are what commits and cancels count: atoms, exceptions and a few more. The packets
//! between them wait their turn too, so that the order is kept.

use std::collections::VecDeque;

use auxtrace_flow::Outcomes;

use super::features::UnitFeatures;
use super::packet::Packet;
use crate::Profile;

/// The most packets that can wait. The deepest speculation in real cores is 255 elements.
const LIMIT: usize = 4096;

/// The trace resolves elements that it never gave, or holds back more than [`LIMIT`].
pub struct Inconsistent;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Speculation {
    /// P0 elements from before decoding began. They are older than all in the queue.
    unseen: u32,
    /// Each packet with its number of P0 elements, oldest first.
    queue: VecDeque<(Packet, u32)>,
    /// The number of P0 elements, unseen ones included.
    depth: u32,
    /// How many of those are committed, and only wait to be taken out.
    committed: u32,
    /// It counts up to the last committed element, so it overtakes those after that.
    cycle_count: Option<Packet>,
}

impl Speculation {
    pub fn after(unseen: u32) -> Result<Self, Inconsistent> {
        if unseen as usize > LIMIT {
            return Err(Inconsistent);
        }
        Ok(Self { unseen, depth: unseen, ..Self::default() })
    }

    /// Whether all that is uncommitted was seen.
    pub fn is_complete(&self) -> bool {
        self.unseen == 0
    }

    /// Whether a packet need not wait, as is usual on a core that does not speculate.
    #[inline]
    pub fn lets_through(&self, packet: &Packet, features: &UnitFeatures) -> bool {
        use Packet::{Commit, CycleCount, Resolve};
        let resolves =
            matches!(packet, Commit(_) | CycleCount { commit: 1.., .. } | Resolve { .. });
        features.max_speculation == 0 && self.depth == 0 && self.queue.is_empty() && !resolves
    }

    /// Adds a packet, and applies what it says of those before it.
    pub fn push(&mut self, packet: Packet, features: &UnitFeatures) -> Result<(), Inconsistent> {
        match packet {
            Packet::Commit(count) => self.committed = count,
            Packet::CycleCount { commit, .. } => {
                self.committed = commit;
                self.cycle_count = Some(packet);
            }
            Packet::Resolve { atoms, cancel, mispredict } => {
                if !atoms.is_empty() {
                    self.enqueue(Packet::Atoms(atoms), features);
                }
                self.cancel(cancel)?;
                if mispredict {
                    self.mispredict()?;
                }
            }
            _ => self.enqueue(packet, features),
        }
        if self.committed > self.depth || self.queue.len() > LIMIT {
            return Err(Inconsistent);
        }
        Ok(())
    }

    /// The oldest packet, if nothing can undo it any more.
    pub fn pop(&mut self) -> Option<Packet> {
        let skipped = self.unseen.min(self.committed);
        self.unseen -= skipped;
        self.spend(skipped);
        if self.committed == 0 && self.cycle_count.is_some() {
            return self.cycle_count.take();
        }
        let (packet, elements) = self.queue.front_mut().filter(|_| self.unseen == 0)?;
        if *elements <= self.committed {
            let (packet, elements) = self.queue.pop_front()?;
            self.spend(elements);
            return Some(packet);
        }
        let (Packet::Atoms(atoms), count @ 1..) = (packet, self.committed) else {
            return None;
        };
        let oldest = atoms.take(count);
        *atoms = atoms.skip(count);
        *elements -= count;
        self.spend(count);
        Some(Packet::Atoms(oldest))
    }

    /// Drops all that is uncommitted, and gives the packets that hold whatever ran.
    pub fn discard(&mut self) -> impl Iterator<Item = Packet> + use<> {
        std::mem::take(self).queue.into_iter().map(|(packet, _)| packet).filter(survives)
    }

    fn spend(&mut self, count: u32) {
        self.committed -= count;
        self.depth -= count;
    }

    fn enqueue(&mut self, packet: Packet, features: &UnitFeatures) {
        let elements = match packet {
            Packet::Atoms(atoms) => atoms.len(),
            Packet::Exception { .. } | Packet::Q { .. } | Packet::SourceAddress(_) => 1,
            Packet::FunctionReturn => 1,
            Packet::ExceptionReturn => u32::from(features.profile != Profile::A),
            Packet::TransactionStart => u32::from(features.transaction_is_p0),
            _ => 0,
        };
        self.depth += elements;
        // Going over the greatest depth commits the oldest elements, before any cancel that shares
        // the packet.
        self.committed = self.depth.saturating_sub(features.max_speculation);
        self.queue.push_back((packet, elements));
    }

    fn cancel(&mut self, mut count: u32) -> Result<(), Inconsistent> {
        self.depth = self.depth.checked_sub(count).ok_or(Inconsistent)?;
        let mut index = self.queue.len();
        while count != 0 && index != 0 {
            index -= 1;
            match &mut self.queue[index] {
                (Packet::Atoms(atoms), elements) if *elements > count => {
                    *elements -= std::mem::take(&mut count);
                    *atoms = atoms.take(*elements);
                }
                (packet, _) if survives(packet) => {}
                (_, elements) => {
                    count -= *elements;
                    self.queue.remove(index);
                }
            }
        }
        self.unseen -= count;
        Ok(())
    }

    /// Flips the newest atom. Addresses after it were on the wrong path.
    fn mispredict(&mut self) -> Result<(), Inconsistent> {
        for index in (0..self.queue.len()).rev() {
            match &mut self.queue[index].0 {
                Packet::Atoms(atoms) => {
                    *atoms = Outcomes::from_stopped(atoms.stopped() ^ 1 << (atoms.len() - 1));
                    return Ok(());
                }
                packet @ &mut Packet::Address(_, context) => *packet = Packet::Context(context),
                _ => {}
            }
        }
        if self.unseen == 0 { Err(Inconsistent) } else { Ok(()) }
    }
}

/// Whether a packet holds even if the instructions around it turn out not to have run.
fn survives(packet: &Packet) -> bool {
    matches!(
        packet,
        Packet::TraceInfo { .. }
            | Packet::Timestamp { .. }
            | Packet::Event(_)
            | Packet::Instrumentation { .. }
    )
}
