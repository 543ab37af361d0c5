//! The tight loop, for every protocol: a look-up for a few packets, or a copy for a repeat.

use std::hint::select_unpredictable;

use super::{Walker, Workspace};
use crate::memo::PlanKey;
use crate::plan::Planner;
use crate::repeats::Progress;
use crate::returns::ReturnStack;
use crate::routine::lookahead;
use crate::{Ending, History, Outcomes, Routine, Step};

impl Walker<'_, '_> {
    /// Decodes from `position` for as long as the packets are routine and the code bears them out.
    /// Gives the position that it reached, and the outcomes that it did not use of the packet before
    /// there. The general path finds out what stopped it.
    #[inline]
    pub fn fast_path<R: Routine>(
        &mut self,
        bytes: &[u8],
        position: usize,
        history: &mut History,
    ) -> (usize, Outcomes) {
        let Some(address) = self.address() else { return (position, Outcomes::NONE) };
        let (mut progress, first) =
            (Progress { position, address, history: *history }, self.tape.steps.len());
        let unused = match self.rules.has_return_stack() {
            true => self.run::<R, true>(bytes, &mut progress),
            false => self.run::<R, false>(bytes, &mut progress),
        };
        if self.tape.steps.len() != first {
            self.workspace.repeats.interrupt(&mut self.tape.steps);
        }
        self.set_address(progress.address);
        *history = progress.history;
        give_back::<R>(bytes, progress.position, unused)
    }

    #[inline(never)]
    fn run<R: Routine, const STACK: bool>(
        &mut self,
        bytes: &[u8],
        progress: &mut Progress,
    ) -> Outcomes {
        let (space, isa) = (self.track.scope.space, self.track.isa);
        let Workspace { ref reader, ref mut memo, ref mut repeats, thread_switch } =
            *self.workspace;
        let planner = Planner { reader, space, isa, rules: self.rules, thread_switch };
        memo.serve(&planner);
        let (tape, returns) = (&mut self.tape, &mut self.track.returns);
        let (Progress { mut position, mut address, mut history }, mut outcomes) =
            (*progress, Outcomes::NONE);
        'bursts: while let Some(ahead) = lookahead(bytes, position)
            && let Some(burst) = R::burst(ahead)
        {
            (outcomes, position) = (burst.outcomes, position + burst.size);
            let path = loop {
                let key = match R::LONG_BURSTS {
                    true => PlanKey::new(outcomes, R::STRIDE, burst.onward),
                    false => PlanKey::only(outcomes),
                };
                let Some(slot) = memo.get(address, key, &planner) else { break 'bursts };
                let (Step { mut next, path, .. }, left) =
                    (slot.step, outcomes.skip(slot.used.into()));
                match slot.ending {
                    Ending::Known => {}
                    Ending::CompressedReturn if STACK => {}
                    ending if ending.needs_target() & left.is_empty() => break path,
                    _ => break 'bursts,
                }
                if STACK {
                    next = select_unpredictable(slot.ending == Ending::Known, next, returns.top());
                    if next == ReturnStack::EMPTY {
                        break 'bursts;
                    }
                    returns.follow(address, path);
                }
                let is_last = left.is_empty() & !burst.onward;
                let path = path.routine(usize::from(is_last) * burst.size);
                tape.steps.push(Step { start: address, next, path });
                (address, outcomes) = (next, left);
                if is_last {
                    continue 'bursts;
                }
            };
            let Some((target, size)) = R::target(ahead, &burst, &history) else { break };
            if STACK {
                returns.follow(address, path);
            }
            tape.steps.push(Step { start: address, next: target, path: path.routine(size) });
            (position, address, outcomes) = (position - burst.size + size, target, Outcomes::NONE);
            history =
                if R::HISTORY == 1 { [target, 0, 0] } else { [target, history[0], history[1]] };
            if repeats.is_seeking(position) {
                *progress = Progress { position, address, history };
                repeats.follow::<R, STACK>(space, planner.mode(), bytes, progress, tape, returns);
                Progress { position, address, history } = *progress;
            }
        }
        *progress = Progress { position, address, history };
        outcomes
    }
}

/// Moves back over the packets that are wholly unused, so that a fault is put down to the right one.
#[inline]
fn give_back<R: Routine>(
    bytes: &[u8],
    mut position: usize,
    mut unused: Outcomes,
) -> (usize, Outcomes) {
    while !unused.is_empty()
        && let Some(kept) = unused.len().checked_sub(R::outcomes(bytes[position - 1]).len())
    {
        (position, unused) = (position - 1, unused.take(kept));
    }
    (position, unused)
}
