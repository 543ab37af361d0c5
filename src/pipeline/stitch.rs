//! Joins decoded chunks, so that the result is that of one decoder reading every byte in order.
//!
//! Each source's decoder goes on from the chunk before up to the seam that a worker chose. If it
//! arrives in the state that the worker assumed, it adopts the worker's tape and final state.
//! Otherwise it decodes the rest of the chunk itself.

use std::collections::BTreeMap;

use auxtrace_etm::frames::FRAME;
use auxtrace_flow::{Decoder, Reason, Tape, Workspace};

use super::ahead::{Body, Decoded, Shared};
use super::chunk::Chunk;
use super::lane::{Lane, Stray};
use super::merge::{Merge, Timeline};
use super::pool::{Pooled, lock};
use super::protocol::{Site, State};
use super::report::{GapId, Ledger};
use crate::capture::{Framing, Loss, Owner, Run};

/// One source, in the run that is being stitched.
struct Strand {
    state: State,
    /// The start of a packet that the last chunk ended in, and the file offset of each byte.
    rest: Vec<u8>,
    rest_offsets: Vec<u64>,
    /// The file offset after the last byte.
    end: u64,
    gap: Option<GapId>,
    timeline: Timeline,
}

#[derive(Default)]
struct Buffer {
    stream: usize,
    strands: BTreeMap<usize, Strand>,
    strays: BTreeMap<Option<u8>, GapId>,
    id: Option<u8>,
    /// The time of the latest flow that has ended.
    time: Option<u64>,
    /// Whether nothing has been decoded since trace was last lost.
    just_lost: bool,
}

pub struct Stitcher<'s, 'a> {
    shared: &'s Shared<'a>,
    buffers: Vec<Buffer>,
    pub ledger: Ledger<'a>,
    pub merge: Merge,
}

impl<'s, 'a> Stitcher<'s, 'a> {
    pub fn new(shared: &'s Shared<'a>, merge: Merge) -> Self {
        let buffers =
            (0..shared.capture.streams.len()).map(|stream| Buffer { stream, ..Buffer::default() });
        Self { shared, buffers: buffers.collect(), ledger: Ledger::new(shared.capture), merge }
    }

    pub fn stitch(&mut self, mut decoded: Decoded<'a>, workspace: &mut Workspace) {
        let stream = decoded.chunk.stream;
        let mut buffer = std::mem::take(&mut self.buffers[stream]);
        if decoded.entry_id != buffer.id {
            decoded = self.shared.decode_under(buffer.id, decoded.chunk, workspace);
        }
        let (chunk, run) = (&decoded.chunk, decoded.chunk.run);
        self.ledger.report.trace_bytes += chunk.len as u64;
        if let Some(loss) = run.lost_before.filter(|_| chunk.is_first) {
            self.note_loss(run, loss, &mut buffer, workspace);
        }
        for (part, bodies) in decoded.parts {
            self.ledger.report.other_bytes += part.other_bytes as u64;
            for stray in &part.strays {
                self.note_stray(chunk, stray, &mut buffer);
            }
            for (lane, body) in part.lanes.iter().zip(bodies) {
                let site = self.site(run, lane.source);
                let strand = buffer
                    .strands
                    .entry(lane.source)
                    .or_insert_with(|| Strand::new(site, stream, None));
                self.stitch_lane(site, chunk, lane, body, strand, workspace);
                buffer.just_lost = false;
            }
            if let Some(index) = part.barrier {
                self.end_strands(run, &mut buffer, workspace);
                let loss = Loss { cause: Reason::LostData.into(), offset: chunk.offset(index) };
                self.note_loss(run, loss, &mut buffer, workspace);
            }
        }
        buffer.id = decoded.exit_id;
        if chunk.is_last {
            self.end_run(chunk, &mut buffer, workspace);
        }
        *lock(&self.shared.ids[stream]) = buffer.id;
        self.buffers[stream] = buffer;
    }

    fn site<'r>(&self, run: &'r Run, source: usize) -> Site<'r>
    where
        'a: 'r,
    {
        Site { capture: self.shared.capture, run, source }
    }

    fn stitch_lane(
        &mut self,
        site: Site,
        chunk: &Chunk,
        lane: &Lane,
        body: Option<Body>,
        strand: &mut Strand,
        workspace: &mut Workspace,
    ) {
        let (bytes, carried) = (lane.bytes(), strand.rest.len());
        let rest_offsets = std::mem::take(&mut strand.rest_offsets);
        // Positions count from the start of the bytes that were carried over.
        let offset = |position: usize| match position.checked_sub(carried) {
            Some(position) => chunk.offset(lane.index(position)),
            None => rest_offsets[position],
        };
        let mut head = std::mem::take(&mut strand.rest);
        let mut reached = 0;
        let mut advance = |stitcher: &mut Self, strand: &mut Strand, horizon: usize| {
            if carried + horizon > head.len() {
                head.extend_from_slice(&bytes[head.len() - carried..horizon]);
                let mut tape = stitcher.shared.tape(head.len() - reached);
                reached = strand.state.decode(site, &head, reached, workspace, &mut tape);
                stitcher.adopt(site.source, strand, tape, offset);
            }
            reached
        };
        let fits = body.filter(|body| {
            advance(self, strand, body.horizon) == carried + body.seam && strand.state == body.entry
        });
        let reached = match fits {
            Some(body) => {
                strand.state = body.exit;
                self.adopt(site.source, strand, body.tape, |position| offset(carried + position));
                strand.rest = bytes[body.reached..].to_vec();
                carried + body.reached
            }
            None => {
                self.ledger.report.serial_bytes += bytes.len() as u64;
                let reached = advance(self, strand, bytes.len());
                strand.rest = head[reached..].to_vec();
                reached
            }
        };
        strand.rest_offsets = (reached..carried + bytes.len()).map(offset).collect();
        strand.end =
            (carried + bytes.len()).checked_sub(1).map_or(strand.end, |last| offset(last) + 1);
        self.ledger.report.decoded_bytes += bytes.len() as u64;
        *lock(&self.shared.guesses[site.source]) = strand.state.decoder.guess();
    }

    /// Books a tape's gaps, and passes its flow on.
    fn adopt(
        &mut self,
        source: usize,
        strand: &mut Strand,
        tape: Pooled<Tape>,
        offset: impl Fn(usize) -> u64,
    ) {
        for gap in &tape.gaps {
            let id = strand.gap.filter(|_| gap.continued).unwrap_or_else(|| {
                self.ledger.open(
                    gap.cause,
                    offset(gap.bytes.start),
                    Some((source, gap.scope)),
                    None,
                )
            });
            self.ledger.extend(id, gap.bytes.len());
            strand.gap = Some(id);
        }
        self.merge.add(&mut strand.timeline, tape);
    }

    fn end_run(&mut self, chunk: &Chunk, buffer: &mut Buffer, workspace: &mut Workspace) {
        self.end_strands(chunk.run, buffer, workspace);
        let torn = if chunk.run.is_framed() { chunk.len % FRAME } else { 0 };
        if torn != 0 {
            let id = self.ledger.open(
                Reason::Truncated.into(),
                chunk.offset(chunk.len - torn),
                None,
                None,
            );
            self.ledger.report.decoded_bytes += torn as u64;
            self.ledger.extend(id, torn);
        }
        if let Some(loss) = chunk.run.lost_after {
            buffer.just_lost = false;
            self.note_loss(chunk.run, loss, buffer, workspace);
        }
        *buffer = Buffer { stream: buffer.stream, time: buffer.time, ..Buffer::default() };
    }

    fn end_strands(&mut self, run: &Run, buffer: &mut Buffer, workspace: &mut Workspace) {
        let mut timelines = Vec::new();
        for (source, mut strand) in std::mem::take(&mut buffer.strands) {
            let (site, mut tape) = (self.site(run, source), self.shared.tape(0));
            let (rest, offsets) = (std::mem::take(&mut strand.rest), strand.rest_offsets.clone());
            strand.state.walk(site, 0, workspace, &mut tape, |decoder, walker| {
                walker.end(|walker| decoder.finish(&rest, walker));
                rest.len()
            });
            let end = strand.end;
            self.adopt(source, &mut strand, tape, |position| {
                *offsets.get(position).unwrap_or(&end)
            });
            timelines.push(strand.timeline);
        }
        let reached = timelines.iter().filter_map(|timeline| self.merge.reached(timeline));
        buffer.time = reached.max().or(buffer.time);
        timelines.iter_mut().for_each(|timeline| self.merge.close(timeline, buffer.time));
    }

    fn note_stray(&mut self, chunk: &Chunk, stray: &Stray, buffer: &mut Buffer) {
        let reason = if stray.id.is_some() { Reason::UnknownSource } else { Reason::NoSync };
        let open = || self.ledger.open(reason.into(), chunk.offset(stray.index), None, stray.id);
        let id = *buffer.strays.entry(stray.id).or_insert_with(open);
        self.ledger.report.decoded_bytes += stray.bytes as u64;
        self.ledger.extend(id, stray.bytes);
    }

    /// Trace is missing. The gap goes on a tape like any other, so that outputs see it.
    fn note_loss(&mut self, run: &Run, loss: Loss, buffer: &mut Buffer, workspace: &mut Workspace) {
        if std::mem::replace(&mut buffer.just_lost, true) {
            return;
        }
        let Loss { cause, offset } = loss;
        let Some(source) = any_source(run) else {
            self.ledger.open(cause, offset, None, None);
            return;
        };
        let (site, mut tape) = (self.site(run, source), self.shared.tape(0));
        let mut strand = Strand::new(site, buffer.stream, buffer.time);
        strand.state.walk(site, 0, workspace, &mut tape, |_, walker| {
            walker.lose(cause, 0);
            0
        });
        self.adopt(source, &mut strand, tape, |_| offset);
        self.merge.close(&mut strand.timeline, None);
    }
}

impl Strand {
    fn new(site: Site, stream: usize, time: Option<u64>) -> Self {
        let (rest, rest_offsets) = Default::default();
        let timeline = Timeline::new(site.source, stream, time);
        Self { state: State::fresh(site), rest, rest_offsets, end: 0, gap: None, timeline }
    }
}

fn any_source(run: &Run) -> Option<usize> {
    match &run.framing {
        Framing::Bare(source) => Some(*source),
        Framing::Frames(owners) => owners.iter().find_map(|owner| match owner {
            Owner::Source(source) => Some(*source),
            _ => None,
        }),
    }
}
