//! What one ring has said so far, from which follows whether its trace unit must be restarted.
//!
//! When trace is lost to a full ring, the kernel may leave the event in any of three states:
//!
//! - off, which ENABLE mends;
//! - on, with the hardware stopped by its interrupt, which takes DISABLE and then ENABLE;
//! - due to be switched off when its thread next leaves the CPU, of which no record tells.

use std::ops::Range;

use crate::perfdata::{Aux, Record, SampleId};

#[derive(Clone, Default)]
pub struct RingState {
    /// Whose the newest record is, and when it was written.
    pub latest: SampleId,
    /// The sum of its LOST records.
    pub lost: u64,
    last_run: Option<Aux>,
    /// Whether the unit may have stopped since it was last restarted.
    pub is_stalled: bool,
    /// Whether it ever stopped.
    has_stopped: bool,
    /// Whether the AUX area was ever half full.
    was_crowded: bool,
    /// Whether it was when it last held anything.
    is_crowded: bool,
}

impl RingState {
    /// Notes the trace that is `waiting` in an AUX area of `size`, which is 0 if it cannot fill.
    /// Gives the position below which the area certainly had room.
    pub fn see_trace(&mut self, waiting: &Range<u64>, size: u64) -> u64 {
        if !waiting.is_empty() {
            self.is_crowded = waiting.end - waiting.start >= size / 2;
        }
        self.was_crowded |= self.is_crowded;
        match size {
            0 => u64::MAX,
            _ if self.was_crowded => 0,
            _ => waiting.start + size / 2,
        }
    }

    pub fn see_record(&mut self, record: &Record) {
        match *record {
            Record::Aux(aux) => {
                self.last_run = Some(aux);
                self.stall_if(aux.has(Aux::TRUNCATED));
            }
            Record::Lost { count, .. } => {
                self.lost += count;
                // The record of a loss of trace may be among them.
                self.stall_if(self.is_crowded);
            }
            _ => {}
        }
    }

    pub fn stall_if(&mut self, condition: bool) {
        self.is_stalled |= condition;
        self.has_stopped |= condition;
    }

    pub fn may_be_off(&self) -> bool {
        self.has_stopped || self.was_crowded
    }

    /// The record of the hole that a restart leaves at `head`, unless the kernel has written one.
    pub fn unrecorded_loss(&self, head: u64) -> Option<Aux> {
        let last = self.last_run.unwrap_or_default();
        let flags = Aux::TRUNCATED | last.flags & Aux::CORESIGHT_RAW;
        (!last.has(Aux::TRUNCATED) || last.offset + last.size < head).then_some(Aux {
            offset: head,
            size: 0,
            flags,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(offset: u64, size: u64, flags: u64) -> Record<'static> {
        Record::Aux(Aux { offset, size, flags: flags | Aux::CORESIGHT_RAW })
    }

    #[test]
    fn only_a_loss_calls_for_a_restart_and_a_restart_that_cuts_trace_is_recorded() {
        let mut history = RingState::default();
        history.see_record(&run(0, 64, Aux::COLLISION));
        history.see_record(&Record::Lost { id: 1, count: 2 });
        assert!(!history.is_stalled && !history.may_be_off());

        history.see_record(&run(64, 32, Aux::TRUNCATED));
        assert!(history.is_stalled && history.unrecorded_loss(96).is_none());
        // Another thread has traced since.
        history.see_record(&run(96, 16, 0));
        assert_eq!(
            history.unrecorded_loss(112).map(Record::Aux),
            Some(run(112, 0, Aux::TRUNCATED))
        );

        history.is_stalled = false;
        history.see_trace(&(112..4000), 4096);
        history.see_trace(&(4000..4000), 4096);
        history.see_record(&Record::Lost { id: 1, count: 3 });
        assert!(history.is_stalled && history.lost == 5);
    }
}
