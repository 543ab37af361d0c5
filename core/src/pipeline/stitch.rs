//! Joins decoded chunks, so that the result is that of one decoder reading every byte in order.
//!
//! Each source's decoder goes on from the chunk before up to the seam that a worker chose. If it
//! arrives in the state that the worker assumed, it adopts the worker's tape and final state.
//! Otherwise it decodes the rest of the chunk itself.

use std::collections::BTreeMap;

use auxtrace_etm::frames::FRAME;
use auxtrace_flow::{Decoder, Reason, Tape, Workspace};
use foldhash::HashMap;

use super::chunk::Chunk;
use super::demux::{SourceBytes, Unclaimed, sources};
use super::merge::{Merge, SourceClock};
use super::pool::Pooled;
use super::report::{GapId, ReportBuilder};
use super::speculate::{DecodedChunk, Speculation, Workers};
use super::state::{DecoderState, SourceInRun};
use crate::capture::{Loss, Run};
use crate::parallel::lock;

/// One source, in the run that is being stitched.
#[derive(Clone)]
struct SourceState {
    decoding: DecoderState,
    /// The start of a packet that the last chunk ended in, and the file offset of each byte.
    rest: Vec<u8>,
    rest_offsets: Vec<u64>,
    /// The file offset after the last byte.
    end: u64,
    gap: Option<GapId>,
    clock: SourceClock,
}

/// All that one stream carries from a chunk to the next.
#[derive(Clone, Default)]
pub struct StreamState {
    stream: usize,
    sources: BTreeMap<usize, SourceState>,
    unclaimed: HashMap<Option<u8>, GapId>,
    id: Option<u8>,
    /// The time of the latest flow that has ended.
    time: Option<u64>,
    /// Whether nothing has been decoded since trace was last lost.
    just_lost: bool,
}

pub struct Stitcher<'s, 'a> {
    workers: &'s Workers<'a>,
    pub streams: Vec<StreamState>,
    pub reporting: ReportBuilder<'a>,
    pub merge: Merge,
}

impl<'s, 'a> Stitcher<'s, 'a> {
    pub fn new(workers: &'s Workers<'a>, merge: Merge) -> Self {
        let streams = (0..workers.capture.streams.len()).map(StreamState::new);
        Self {
            workers,
            streams: streams.collect(),
            reporting: ReportBuilder::new(workers.capture),
            merge,
        }
    }

    pub fn stitch(&mut self, mut decoded: DecodedChunk<'a>, workspace: &mut Workspace) {
        let stream = decoded.chunk.stream;
        let mut state = std::mem::take(&mut self.streams[stream]);
        if decoded.entry_id != state.id {
            decoded = self.workers.decode_under(state.id, decoded.chunk, workspace);
        }
        let (chunk, run) = (&decoded.chunk, decoded.chunk.run);
        self.merge.chunk = chunk.number;
        self.reporting.report.trace_bytes += chunk.len as u64;
        if let Some(loss) = run.lost_before.filter(|_| chunk.is_first) {
            self.note_loss(run, loss, &mut state, workspace);
        }
        for (contents, speculations) in decoded.demuxed {
            self.reporting.report.other_bytes += contents.other_bytes as u64;
            for unclaimed in &contents.unclaimed {
                self.note_unclaimed(chunk, unclaimed, &mut state);
            }
            for (trace, speculation) in contents.sources.iter().zip(speculations) {
                let site = self.site(run, trace.source);
                let source = state
                    .sources
                    .entry(trace.source)
                    .or_insert_with(|| SourceState::new(site, stream, None));
                self.stitch_source(site, chunk, trace, speculation, source, workspace);
                state.just_lost = false;
            }
            if let Some(index) = contents.barrier {
                self.end_sources(run, &mut state, workspace);
                let loss = Loss { cause: Reason::LostData.into(), offset: chunk.offset(index) };
                self.note_loss(run, loss, &mut state, workspace);
            }
        }
        state.id = decoded.exit_id;
        if chunk.is_last {
            self.end_run(chunk, &mut state, workspace);
        }
        *lock(&self.workers.ids[stream]) = state.id;
        self.streams[stream] = state;
    }

    fn site<'r>(&self, run: &'r Run, source: usize) -> SourceInRun<'r>
    where
        'a: 'r,
    {
        SourceInRun { capture: self.workers.capture, run, source }
    }

    fn stitch_source(
        &mut self,
        site: SourceInRun,
        chunk: &Chunk,
        trace: &SourceBytes,
        speculation: Option<Speculation>,
        source: &mut SourceState,
        workspace: &mut Workspace,
    ) {
        let (bytes, carried) = (trace.bytes(), source.rest.len());
        let rest_offsets = std::mem::take(&mut source.rest_offsets);
        // Positions count from the start of the bytes that were carried over.
        let offset = |position: usize| match position.checked_sub(carried) {
            Some(position) => chunk.offset(trace.index(position)),
            None => rest_offsets[position],
        };
        let mut head = std::mem::take(&mut source.rest);
        let mut reached = 0;
        let mut advance = |stitcher: &mut Self, source: &mut SourceState, horizon: usize| {
            if carried + horizon > head.len() {
                head.extend_from_slice(&bytes[head.len() - carried..horizon]);
                let mut tape = stitcher.workers.tape(head.len() - reached);
                reached = source.decoding.decode(site, &head, reached, workspace, &mut tape);
                stitcher.adopt(site.source, source, tape, offset);
            }
            reached
        };
        let fits = speculation.filter(|speculation| {
            advance(self, source, speculation.horizon) == carried + speculation.seam
                && source.decoding == speculation.entry
        });
        let reached = match fits {
            Some(speculation) => {
                source.decoding = speculation.exit;
                self.adopt(site.source, source, speculation.tape, |position| {
                    offset(carried + position)
                });
                source.rest = bytes[speculation.reached..].to_vec();
                carried + speculation.reached
            }
            None => {
                self.reporting.report.serial_bytes += bytes.len() as u64;
                let reached = advance(self, source, bytes.len());
                source.rest = head[reached..].to_vec();
                reached
            }
        };
        source.rest_offsets = (reached..carried + bytes.len()).map(offset).collect();
        source.end =
            (carried + bytes.len()).checked_sub(1).map_or(source.end, |last| offset(last) + 1);
        self.reporting.report.decoded_bytes += bytes.len() as u64;
        *lock(&self.workers.guesses[site.source]) = source.decoding.decoder.guess();
    }

    /// Books a tape's gaps, and passes its flow on.
    fn adopt(
        &mut self,
        index: usize,
        source: &mut SourceState,
        tape: Pooled<Tape>,
        offset: impl Fn(usize) -> u64,
    ) {
        for gap in &tape.gaps {
            let id = source.gap.filter(|_| gap.continued).unwrap_or_else(|| {
                self.reporting.open(
                    gap.cause,
                    offset(gap.bytes.start),
                    Some((index, gap.scope)),
                    None,
                )
            });
            self.reporting.extend(id, gap.bytes.len());
            source.gap = Some(id);
        }
        self.merge.add(&mut source.clock, tape);
    }

    fn end_run(&mut self, chunk: &Chunk, state: &mut StreamState, workspace: &mut Workspace) {
        self.end_sources(chunk.run, state, workspace);
        let torn = if chunk.run.is_framed() { chunk.len % FRAME } else { 0 };
        if torn != 0 {
            let id = self.reporting.open(
                Reason::Truncated.into(),
                chunk.offset(chunk.len - torn),
                None,
                None,
            );
            self.reporting.report.decoded_bytes += torn as u64;
            self.reporting.extend(id, torn);
        }
        if let Some(loss) = chunk.run.lost_after {
            state.just_lost = false;
            self.note_loss(chunk.run, loss, state, workspace);
        }
        *state = StreamState { stream: state.stream, time: state.time, ..StreamState::default() };
    }

    fn end_sources(&mut self, run: &Run, state: &mut StreamState, workspace: &mut Workspace) {
        let mut clocks = Vec::new();
        for (index, mut source) in std::mem::take(&mut state.sources) {
            let (site, mut tape) = (self.site(run, index), self.workers.tape(0));
            let (rest, offsets) = (std::mem::take(&mut source.rest), source.rest_offsets.clone());
            source.decoding.walk(site, 0, workspace, &mut tape, |decoder, walker| {
                walker.end(|walker| decoder.finish(&rest, walker));
                rest.len()
            });
            let end = source.end;
            self.adopt(index, &mut source, tape, |position| *offsets.get(position).unwrap_or(&end));
            clocks.push(source.clock);
        }
        let reached = clocks.iter().filter_map(|clock| self.merge.reached(clock));
        state.time = reached.max().or(state.time);
        clocks.iter_mut().for_each(|clock| self.merge.close(clock, state.time));
    }

    fn note_unclaimed(&mut self, chunk: &Chunk, unclaimed: &Unclaimed, state: &mut StreamState) {
        let reason = if unclaimed.id.is_some() { Reason::UnknownSource } else { Reason::NoSync };
        let open = || {
            self.reporting.open(reason.into(), chunk.offset(unclaimed.index), None, unclaimed.id)
        };
        let id = *state.unclaimed.entry(unclaimed.id).or_insert_with(open);
        self.reporting.report.decoded_bytes += unclaimed.bytes as u64;
        self.reporting.extend(id, unclaimed.bytes);
    }

    /// Trace is missing. The gap goes on a tape like any other, so that outputs see it.
    fn note_loss(
        &mut self,
        run: &Run,
        loss: Loss,
        state: &mut StreamState,
        workspace: &mut Workspace,
    ) {
        if std::mem::replace(&mut state.just_lost, true) {
            return;
        }
        let Loss { cause, offset } = loss;
        let Some(index) = sources(run).next() else {
            self.reporting.open(cause, offset, None, None);
            return;
        };
        let (site, mut tape) = (self.site(run, index), self.workers.tape(0));
        let mut source = SourceState::new(site, state.stream, state.time);
        source.decoding.walk(site, 0, workspace, &mut tape, |_, walker| {
            walker.lose(cause, 0);
            0
        });
        self.adopt(index, &mut source, tape, |_| offset);
        self.merge.close(&mut source.clock, None);
    }
}

impl StreamState {
    /// At the start of a run.
    pub fn new(stream: usize) -> Self {
        Self { stream, ..Self::default() }
    }

    /// Gaps that are open will count as new ones, in another report.
    pub fn forget_gaps(&mut self) {
        self.unclaimed.clear();
        self.sources.values_mut().for_each(|source| source.gap = None);
    }

    /// The bytes that are yet to be decoded, with the next chunk.
    pub fn carried_bytes(&self) -> u64 {
        self.sources.values().map(|source| source.rest.len() as u64).sum()
    }

    /// Whether no flow waits for a timestamp.
    pub fn is_dated(&self) -> bool {
        self.sources.values().all(|source| source.clock.is_dated())
    }

    /// Whether every source is following the flow, and has learnt what its packets carry forward.
    pub fn is_settled(&self) -> bool {
        let mut states = self.sources.values().map(|source| &source.decoding);
        states.all(|state| state.decoder.is_settled() && !state.walker_state.is_lost())
    }

    /// The time of the source that is furthest behind.
    pub fn time(&self) -> Option<u64> {
        self.sources.values().map(|source| source.clock.time()).min().unwrap_or(self.time)
    }
}

impl SourceState {
    fn new(site: SourceInRun, stream: usize, time: Option<u64>) -> Self {
        let (rest, rest_offsets) = Default::default();
        let clock = SourceClock::new(site.source, stream, time);
        Self { decoding: DecoderState::fresh(site), rest, rest_offsets, end: 0, gap: None, clock }
    }
}
