//! Thread switches, where the trace names no threads: the flow shows them, and the scheduler knows
//! who comes next.

use super::{SwitchCertainty, Walker};
use crate::{Decoder, Event, Step, SwitchHint, Tape, Time};

/// How much trace is read ahead after a loss. A switch and a timestamp take far less.
const LOOK_AHEAD: usize = 2048;

impl Walker<'_, '_> {
    /// The next step is the first of the kernel's thread switch.
    pub(super) fn switch_threads(&mut self) {
        // A guest's kernel can lie at the host's addresses.
        if self.track.scope.space.is_host() {
            self.reschedule_on(SwitchHint { is_switch: true, ..self.hint() }, None);
        }
    }

    /// Hands the steps from the thread switch on to the next thread, if one since `first` is there.
    pub(super) fn switch_threads_since(&mut self, first: usize) {
        if let Some(index) = self.tape.steps[first..].iter().position(|it| self.is_switch(it)) {
            let rest = self.tape.steps.split_off(first + index);
            self.switch_threads();
            self.tape.steps.extend(rest);
        }
    }

    fn is_switch(&self, step: &Step) -> bool {
        Some(step.start) == self.workspace.thread_switch
    }

    /// Where the flow comes back after packets were lost, finds out whose it is. `decoder` is at
    /// `position`. False if that takes more `bytes`, and they are not the `last`.
    #[inline]
    pub fn find_thread(
        &mut self,
        decoder: &impl Decoder,
        bytes: &[u8],
        position: usize,
        last: bool,
    ) -> bool {
        if self.track.sight != SwitchCertainty::Lost || self.track.is_lost() {
            return true;
        }
        let end = position + LOOK_AHEAD;
        if end > bytes.len() && !last {
            return false;
        }
        self.look_ahead(decoder, &bytes[..end.min(bytes.len())], position);
        true
    }

    /// Decodes on to a timestamp that leaves no doubt of the time slice, and counts back from there.
    #[cold]
    fn look_ahead(&mut self, decoder: &impl Decoder, bytes: &[u8], position: usize) {
        self.track.sight = SwitchCertainty::Guessed;
        let (track, tape) = (self.track.clone(), Tape::default());
        let mut scout =
            Walker::new(track, self.rules, position, self.scheduler, self.workspace, tape);
        let reached = decoder.clone().decode(bytes, position, &mut scout);
        let (_, tape) = scout.suspend(reached);

        let is_loss = |event: &Event| matches!(event, Event::Gap(it) if it.reason.hides_threads());
        let mut events = tape.events.iter().take_while(|(_, event)| !is_loss(event));
        let found = events.find_map(|&(steps, event)| {
            let hint = SwitchHint { is_unseen: true, is_timestamp: true, ..SwitchHint::default() };
            let scope =
                self.scheduler.scope_after(hint, &self.track.context, Time::At(event.time()?));
            let switches = tape.steps[..steps].iter().filter(|it| self.is_switch(it)).count();
            scope.slice.before(switches)
        });
        if let Some(slice) = found {
            self.track.sight = SwitchCertainty::Clear;
            self.reschedule_on(SwitchHint { slice, ..SwitchHint::default() }, None);
        }
    }
}
