//! Decoded flow, as the library's users see it.

use std::cell::RefCell;
use std::ops::Range;

use auxtrace_flow::{Branch, Space, Step, Thread, Visit};

use crate::capture::Capture;
use crate::flow::{Reader, Stretch};
use crate::image::Location;

/// A stretch of one thread's flow, with no gap and no timestamp in it.
///
/// The flow may be cut into stretches between any two ranges, and a stretch may be empty.
pub struct Flow<'f, 'c> {
    capture: &'f Capture,
    stretch: &'f Stretch,
    steps: &'f [Step],
    ticks: Option<u64>,
    after_gap: bool,
    code: &'f RefCell<&'f mut Reader<'c>>,
}

/// Calls `visit` for each stretch in a batch.
pub(super) fn each_in(
    capture: &Capture,
    batch: &[Stretch],
    code: &mut Reader,
    mut visit: impl FnMut(&Flow),
) {
    let code = &RefCell::new(code);
    for stretch in batch {
        let mut after_gap = stretch.after_gap;
        // The next stretch does not repeat that there was a gap.
        let bare_gap = (after_gap && stretch.steps().is_empty()).then_some((stretch.time, 0..0));
        for (ticks, steps) in stretch.timed_steps().chain(bare_gap) {
            let (steps, after_gap) = (&stretch.steps()[steps], std::mem::take(&mut after_gap));
            visit(&Flow { capture, stretch, steps, ticks, after_gap, code });
        }
    }
}

impl Flow<'_, '_> {
    /// Each taken branch, oldest first. Exceptions, system calls and their returns are not branches.
    pub fn branches(&self) -> impl Iterator<Item = Branch> {
        self.spell(|code, space, step, branches| {
            branches.extend(code.branches(space, step));
        })
    }

    /// The addresses of each run of consecutive instructions, oldest first. A run ends at the latest
    /// with a branch, whether or not that is taken.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.visits().map(|visit| visit.start..visit.end)
    }

    /// The address of each instruction, oldest first.
    pub fn instructions(&self) -> impl Iterator<Item = u64> {
        let spell = |visit| self.code.borrow_mut().instructions(self.stretch.space, &visit);
        self.visits().flat_map(spell).map(|(address, _)| address)
    }

    /// What the thread had mapped at `address` while this ran.
    pub fn locate(&self, address: u64) -> Option<Location> {
        Some(self.capture.system.mapping(self.stretch.space, address)?.locate(address))
    }

    /// The thread that ran.
    pub fn thread(&self) -> Thread {
        self.stretch.thread
    }

    /// The CPU that it ran on, if the capture says.
    pub fn cpu(&self) -> Option<u32> {
        self.capture.sources[self.stretch.source].cpu
    }

    /// The CoreSight trace id of its source.
    pub fn trace_id(&self) -> Option<u8> {
        self.capture.sources[self.stretch.source].trace_id
    }

    /// The latest timestamp before it: in nanoseconds on the recording's clock or, if the capture
    /// has no such clock, in the trace's own ticks.
    pub fn time(&self) -> Option<u64> {
        self.ticks.map(|ticks| self.capture.system.nanoseconds(ticks))
    }

    /// Whether some of the thread's flow may be missing just before this stretch: lost in a gap that
    /// the [`Report`](crate::Report) lists, or left out by the decoder's selection.
    pub fn is_after_gap(&self) -> bool {
        self.after_gap
    }

    fn visits(&self) -> impl Iterator<Item = Visit> {
        self.spell(|code, space, step, visits| visits.extend(code.replay(space, step)))
    }

    /// The reader is borrowed for one step at a time, so that iterators can be nested.
    fn spell<T: Copy>(
        &self,
        fill: impl Fn(&mut Reader, Space, &Step, &mut Vec<T>),
    ) -> impl Iterator<Item = T> {
        let (mut steps, mut items, mut next) = (self.steps.iter(), Vec::new(), 0);
        std::iter::from_fn(move || {
            while next == items.len() {
                items.clear();
                next = 0;
                fill(&mut self.code.borrow_mut(), self.stretch.space, steps.next()?, &mut items);
            }
            next += 1;
            Some(items[next - 1])
        })
    }
}
