//! A decoder's state, and the trace that it belongs to.

use auxtrace_flow::{
    Context, Decoder, Scheduler, Scope, SwitchHint, Tape, Time, Walker, WalkerState, Workspace,
};

use crate::capture::{Capture, Run};
use crate::protocol::AnyDecoder;

/// One source in one run.
#[derive(Clone, Copy)]
pub struct SourceInRun<'a> {
    pub capture: &'a Capture,
    pub run: &'a Run,
    pub source: usize,
}

impl Scheduler for SourceInRun<'_> {
    fn scope(&self, context: &Context, time: Time) -> Scope {
        self.capture.system.scope(self.run.id, self.source, context, time)
    }

    fn scope_after(&self, hint: SwitchHint, context: &Context, time: Time) -> Scope {
        self.capture.system.scope_after(hint, self.run.id, self.source, context, time)
    }
}

/// All that is known at one point of a source's trace. Equal states decode alike from there on.
#[derive(Clone, PartialEq)]
pub struct DecoderState {
    pub decoder: AnyDecoder,
    pub walker_state: WalkerState,
}

impl DecoderState {
    /// At the start of a run.
    pub fn fresh(site: SourceInRun) -> Self {
        Self::with(site.capture.sources[site.source].unit.decoder(), site)
    }

    pub fn with(decoder: AnyDecoder, site: SourceInRun) -> Self {
        Self { decoder, walker_state: WalkerState::new(&site) }
    }

    /// Lets `walk` move on from `start` to the position that it returns, appending to `tape`.
    pub fn walk(
        &mut self,
        site: SourceInRun,
        start: usize,
        workspace: &mut Workspace,
        tape: &mut Tape,
        walk: impl FnOnce(&mut AnyDecoder, &mut Walker) -> usize,
    ) -> usize {
        let (walker_state, rules) = (std::mem::take(&mut self.walker_state), self.decoder.rules());
        let mut walker =
            Walker::new(walker_state, rules, start, &site, workspace, std::mem::take(tape));
        let reached = walk(&mut self.decoder, &mut walker);
        (self.walker_state, *tape) = walker.suspend(reached);
        reached
    }

    /// Decodes `bytes[start..]`, as far as they hold whole packets.
    pub fn decode(
        &mut self,
        site: SourceInRun,
        bytes: &[u8],
        start: usize,
        workspace: &mut Workspace,
        tape: &mut Tape,
    ) -> usize {
        self.walk(site, start, workspace, tape, |decoder, walker| {
            decoder.decode(bytes, start, walker)
        })
    }
}
