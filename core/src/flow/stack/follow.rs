//! Decodes a capture for a reader of its call stacks.

use std::io::Write;
use std::sync::Mutex;

use super::{Changes, Stacks};
use crate::capture::Capture;
use crate::flow::{self, Error, Options, Output, Reader, Report, Stretch};
use crate::parallel::lock;

/// Keeps a batch's changes to some megabytes.
const BATCH_INSTRUCTIONS: u64 = 1 << 20;

impl Stacks {
    /// Follows the whole flow. The part before the time that was asked for is followed too, since
    /// only so are the callers known.
    ///
    /// `prepare` and `render` are as in [`Output`]. In a last batch with no flow, every thread ends.
    pub(crate) fn decode<P: Send>(
        &mut self,
        (capture, options): (&Capture, &Options),
        prepare: impl FnMut(&mut Self, Changes, &[Stretch]) -> P + Send,
        render: impl Fn(P, &mut Vec<u8>) + Sync,
        (out, progress): (&mut (dyn Write + Send), &(dyn Fn(u64) + Sync)),
    ) -> Result<Report, Error> {
        self.start = options.time.as_ref().map_or(0, |time| *time.start());
        let options = Options { keeps_early: true, ..options.clone() };
        let output = StackOutput { capture, in_order: Mutex::new((self, prepare)), render };
        let report = flow::run(capture, &options, &output, out, progress)?.report;
        let ((stacks, prepare), mut last) = (&mut *lock(&output.in_order), Vec::new());
        let changes = stacks.finish();
        (output.render)(prepare(stacks, changes, &[]), &mut last);
        out.write_all(&last)?;
        Ok(stacks.correct(report))
    }
}

struct StackOutput<'a, F, R> {
    capture: &'a Capture,
    in_order: Mutex<(&'a mut Stacks, F)>,
    render: R,
}

impl<P: Send, F, R> Output for StackOutput<'_, F, R>
where
    F: FnMut(&mut Stacks, Changes, &[Stretch]) -> P + Send,
    R: Fn(P, &mut Vec<u8>) + Sync,
{
    type Carry = ();
    type Prelude = P;
    type Tally = ();

    fn batch_instructions(&self) -> u64 {
        lock(&self.in_order).0.batch_instructions.unwrap_or(BATCH_INSTRUCTIONS)
    }

    fn prepare(&self, (): &mut (), batch: &[Stretch], code: &mut Reader) -> P {
        let (stacks, prepare) = &mut *lock(&self.in_order);
        let changes = stacks.follow(&*self.capture.system, batch, code);
        prepare(stacks, changes, batch)
    }

    fn render(&self, prelude: P, _: &[Stretch], _: &mut Reader, (): &mut (), out: &mut Vec<u8>) {
        (self.render)(prelude, out);
    }
}
