//! The one place where the pipeline knows the protocols.

use auxtrace_flow::{
    Context, Cue, Decoder, Lister, Rules, Scheduler, Scope, Tape, Time, Track, Walker, Workspace,
};

use crate::capture::{Capture, Run, Unit};

#[derive(Clone, PartialEq)]
pub enum AnyDecoder {
    Etm(auxtrace_etm::Decoder),
    Pt(auxtrace_pt::Decoder),
}

macro_rules! each {
    ($any:expr, $decoder:ident => $body:expr) => {
        match $any {
            AnyDecoder::Etm($decoder) => $body,
            AnyDecoder::Pt($decoder) => $body,
        }
    };
}

impl AnyDecoder {
    pub fn new(unit: &Unit) -> Self {
        match unit {
            Unit::Etm(config) => Self::Etm(auxtrace_etm::Decoder::new(config)),
            Unit::Pt(config) => Self::Pt(auxtrace_pt::Decoder::new(config)),
        }
    }
}

pub fn lister(unit: &Unit) -> Box<dyn Lister> {
    match unit {
        Unit::Etm(config) => Box::new(auxtrace_etm::Lister::new(config)),
        Unit::Pt(config) => Box::new(auxtrace_pt::Lister::new(config)),
    }
}

impl Decoder for AnyDecoder {
    fn rules(&self) -> Rules {
        each!(self, decoder => decoder.rules())
    }

    fn decode(&mut self, bytes: &[u8], start: usize, walker: &mut Walker) -> usize {
        each!(self, decoder => decoder.decode(bytes, start, walker))
    }

    fn finish(&mut self, rest: &[u8], walker: &mut Walker) {
        each!(self, decoder => decoder.finish(rest, walker));
    }

    fn find_sync(&self, bytes: &[u8]) -> Option<usize> {
        each!(self, decoder => decoder.find_sync(bytes))
    }

    fn guess(&self) -> Self {
        let mut guess = self.clone();
        each!(&mut guess, decoder => *decoder = decoder.guess());
        guess
    }

    fn is_settled(&self) -> bool {
        each!(self, decoder => decoder.is_settled())
    }

    fn first_time(&self, bytes: &[u8]) -> Option<u64> {
        each!(self, decoder => decoder.first_time(bytes))
    }
}

/// One source in one run.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub capture: &'a Capture,
    pub run: &'a Run,
    pub source: usize,
}

impl Scheduler for Site<'_> {
    fn scope(&self, context: &Context, time: Time) -> Scope {
        self.capture.system.scope(self.run.id, self.source, context, time)
    }

    fn scope_after(&self, cue: Cue, context: &Context, time: Time) -> Scope {
        self.capture.system.scope_after(cue, self.run.id, self.source, context, time)
    }
}

/// All that is known at one point of a source's trace. Equal states decode alike from there on.
#[derive(Clone, PartialEq)]
pub struct State {
    pub decoder: AnyDecoder,
    pub track: Track,
}

impl State {
    /// At the start of a run.
    pub fn fresh(site: Site) -> Self {
        Self::with(AnyDecoder::new(&site.capture.sources[site.source].unit), site)
    }

    pub fn with(decoder: AnyDecoder, site: Site) -> Self {
        Self { decoder, track: Track::new(&site) }
    }

    /// Lets `walk` move on from `start` to the position that it returns, appending to `tape`.
    pub fn walk(
        &mut self,
        site: Site,
        start: usize,
        workspace: &mut Workspace,
        tape: &mut Tape,
        walk: impl FnOnce(&mut AnyDecoder, &mut Walker) -> usize,
    ) -> usize {
        let (track, rules) = (std::mem::take(&mut self.track), self.decoder.rules());
        let mut walker = Walker::new(track, rules, start, &site, workspace, std::mem::take(tape));
        let reached = walk(&mut self.decoder, &mut walker);
        (self.track, *tape) = walker.suspend(reached);
        reached
    }

    /// Decodes `bytes[start..]`, as far as they hold whole packets.
    pub fn decode(
        &mut self,
        site: Site,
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
