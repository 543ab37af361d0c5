//! Runs a view of the call stacks over a capture.

use std::io::Write;

use super::stacks::Stacks;
use super::{BATCH_INSTRUCTIONS, Change, Log, Moment};
use crate::capture::Capture;
use crate::flow::{self, Error, Options, Output, Reader, Report, Stretch};

/// Consumes the changes to every thread's stack. Each thread's last is a [`Change::End`].
pub(crate) trait View: Sync {
    type State: Default + Send;
    /// Something to write.
    type Item: Send;

    /// Called for each change in order. It holds up all the workers, so it should do little.
    fn note(&self, state: &mut Self::State, at: Moment, change: Change, out: &mut Vec<Self::Item>);

    /// Called on any worker.
    fn write(&self, _item: &Self::Item, _out: &mut Vec<u8>) {}

    fn write_all(&self, items: &[Self::Item], out: &mut Vec<u8>) {
        items.iter().for_each(|item| self.write(item, out));
    }
}

pub(super) struct Followed<V: View> {
    pub report: Report,
    pub stacks: Stacks,
    pub state: V::State,
}

/// Decodes `capture` into `view`. The flow before the time that was asked for is followed too,
/// since only so are the callers known.
pub(super) fn follow<V: View>(
    capture: &Capture,
    options: &Options,
    earlier: Option<&Stacks>,
    view: &V,
    out: &mut (dyn Write + Send),
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Followed<V>, Error> {
    let start = options.time.as_ref().map_or(0, |time| *time.start());
    let (options, feed) =
        (Options { keeps_early: true, ..options.clone() }, Feed { capture, earlier, view, start });
    let finished = flow::run(capture, &options, &feed, out, progress)?;
    let ((mut stacks, mut state), mut last) = (finished.carry, Vec::new());
    let items = feed.items(&mut state, stacks.finish());
    view.write_all(&items, &mut last);
    out.write_all(&last)?;
    Ok(Followed { report: stacks.correct(finished.report), stacks, state })
}

struct Feed<'a, V> {
    capture: &'a Capture,
    earlier: Option<&'a Stacks>,
    view: &'a V,
    start: u64,
}

impl<V: View> Feed<'_, V> {
    /// The selected flow can begin at a timestamp before the time that was asked for.
    fn shown_from(&self, stretch: &Stretch) -> u64 {
        match stretch.time {
            _ if stretch.is_early => u64::MAX,
            Some(ticks) => self.start.min(self.capture.system.nanoseconds(ticks)),
            None => self.start,
        }
    }

    fn items(&self, state: &mut V::State, log: &Log) -> Vec<V::Item> {
        let mut items = Vec::new();
        log.iter().for_each(|&(at, change)| self.view.note(state, at, change, &mut items));
        items
    }
}

impl<V: View> Output for Feed<'_, V> {
    type Carry = (Stacks, V::State);
    type Prelude = Vec<V::Item>;
    type Tally = ();

    fn batch_instructions(&self) -> u64 {
        BATCH_INSTRUCTIONS
    }

    fn prepare(
        &self,
        (stacks, state): &mut Self::Carry,
        batch: &[Stretch],
        code: &mut Reader,
    ) -> Self::Prelude {
        let (system, mut items) = (&*self.capture.system, Vec::new());
        for stretches in batch.chunk_by(|a, b| self.shown_from(a) == self.shown_from(b)) {
            let start = self.shown_from(&stretches[0]);
            items.extend(
                self.items(state, stacks.follow(system, start, self.earlier, stretches, code)),
            );
        }
        items
    }

    fn render(
        &self,
        items: Self::Prelude,
        _: &[Stretch],
        _: &mut Reader,
        (): &mut (),
        out: &mut Vec<u8>,
    ) {
        self.view.write_all(&items, out);
    }
}

/// A thread's entry in a table by slot.
pub(crate) fn by_slot<T: Default>(table: &mut Vec<T>, slot: usize) -> &mut T {
    if table.len() <= slot {
        table.resize_with(slot + 1, T::default);
    }
    &mut table[slot]
}
