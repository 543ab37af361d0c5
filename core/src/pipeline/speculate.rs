//! Decodes a chunk without waiting for the one before, by guessing how that one ends.

use std::sync::Mutex;

use auxtrace_etm::frames::Unpacked;
use auxtrace_flow::{Decoder, Tape, Workspace};

use super::chunk::Chunk;
use super::demux::{self, Demuxed, SourceBytes};
use super::pool::{PerThread, Pool, Pooled};
use super::state::{DecoderState, SourceInRun};
use crate::capture::Capture;
use crate::parallel::lock;
use crate::protocol::AnyDecoder;

/// How often a guess is asked whether it has settled, in bytes.
const WARM_UP_STRIDE: usize = 64;
/// Less trace than this gets a tape of its own size, not a large one from the pool.
const SMALL: usize = 16 << 10;

/// What the workers and the stitcher share.
pub struct Workers<'a> {
    pub capture: &'a Capture,
    /// For each source, the decoder that guesses start from. Only speed depends on these.
    pub guesses: Vec<Mutex<AnyDecoder>>,
    /// For each stream, the trace id last seen in force.
    pub ids: Vec<Mutex<Option<u8>>>,
    workspaces: PerThread<Workspace<'a>>,
    tapes: Pool<Tape>,
    unpacked: Pool<Unpacked>,
}

/// A chunk, decoded on the assumption that the trace id in force was `entry_id`.
pub struct DecodedChunk<'a> {
    pub chunk: Chunk<'a>,
    pub entry_id: Option<u8>,
    pub exit_id: Option<u8>,
    /// What lies between barriers, with a speculation for each source that has a sync point there.
    pub demuxed: Vec<(Demuxed<'a>, Vec<Option<Speculation>>)>,
}

/// One source's bytes, decoded from the seam on.
pub struct Speculation {
    pub seam: usize,
    /// How far the decoder could see when it stopped at the seam.
    pub horizon: usize,
    /// The state that was assumed at the seam.
    pub entry: DecoderState,
    pub exit: DecoderState,
    pub reached: usize,
    pub tape: Pooled<Tape>,
}

impl<'a> Workers<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let guesses = capture.sources.iter().map(|source| source.unit.decoder().into());
        Self {
            capture,
            guesses: guesses.collect(),
            ids: capture.streams.iter().map(|_| Mutex::default()).collect(),
            workspaces: PerThread::default(),
            tapes: Pool::default(),
            unpacked: Pool::default(),
        }
    }

    pub fn with_workspace<T>(&self, work: impl FnOnce(&mut Workspace<'a>) -> T) -> T {
        self.workspaces.with(|| Workspace::new(&*self.capture.system), work)
    }

    /// An empty tape for this much trace.
    pub fn tape(&self, bytes: usize) -> Pooled<Tape> {
        let mut tape = if bytes < SMALL { Pooled::default() } else { self.tapes.take() };
        tape.clear();
        tape
    }

    pub fn decode(&self, chunk: Chunk<'a>, workspace: &mut Workspace) -> DecodedChunk<'a> {
        let guess = || demux::id_before(&chunk).or_else(|| *lock(&self.ids[chunk.stream]));
        let id = if chunk.is_first || !chunk.run.is_framed() { None } else { guess() };
        self.decode_under(id, chunk, workspace)
    }

    pub fn decode_under(
        &self,
        entry_id: Option<u8>,
        chunk: Chunk<'a>,
        workspace: &mut Workspace,
    ) -> DecodedChunk<'a> {
        let mut exit_id = entry_id;
        let demuxed = demux::split(&chunk, &mut exit_id, &self.unpacked).into_iter().enumerate();
        let demuxed = demuxed.map(|(index, contents)| {
            let is_fresh = chunk.is_first || index != 0;
            let speculations = contents.sources.iter().map(|trace| {
                let site =
                    SourceInRun { capture: self.capture, run: chunk.run, source: trace.source };
                self.decode_source(site, trace, is_fresh, workspace)
            });
            let speculations = speculations.collect();
            (contents, speculations)
        });
        DecodedChunk { demuxed: demuxed.collect(), chunk, entry_id, exit_id }
    }

    fn decode_source(
        &self,
        site: SourceInRun,
        trace: &SourceBytes,
        is_fresh: bool,
        workspace: &mut Workspace,
    ) -> Option<Speculation> {
        let bytes = trace.bytes();
        let mut tape = self.tape(bytes.len());
        let (entry, seam, horizon) = match is_fresh {
            true => (DecoderState::fresh(site), 0, 0),
            false => self.warm_up(site, bytes, workspace, &mut tape)?,
        };
        let mut exit = entry.clone();
        let reached = exit.decode(site, bytes, seam, workspace, &mut tape);
        Some(Speculation { seam, horizon, entry, exit, reached, tape })
    }

    /// Decodes from the first sync point until the state no longer shows where it started.
    fn warm_up(
        &self,
        site: SourceInRun,
        bytes: &[u8],
        workspace: &mut Workspace,
        scratch: &mut Tape,
    ) -> Option<(DecoderState, usize, usize)> {
        let mut state = DecoderState::with(lock(&self.guesses[site.source]).clone(), site);
        let mut seam = state.decoder.find_sync(bytes)?;
        for horizon in (seam + WARM_UP_STRIDE..=bytes.len()).step_by(WARM_UP_STRIDE) {
            seam = state.decode(site, &bytes[..horizon], seam, workspace, scratch);
            scratch.clear();
            if state.decoder.is_settled() && !state.walker_state.is_lost() {
                return Some((state, seam, horizon));
            }
        }
        None
    }
}
