//! Decodes a chunk without waiting for the one before, by guessing how that one ends.

use std::sync::Mutex;

use auxtrace_etm::frames::Unpacked;
use auxtrace_flow::{Decoder, Tape, Workspace};

use super::chunk::Chunk;
use super::lane::{self, Lane, Part};
use super::pool::{Pool, Pooled, lock};
use super::protocol::{Site, State};
use crate::capture::Capture;
use crate::protocol::AnyDecoder;

/// How often a guess is asked whether it has settled, in bytes.
const WARM_UP_STRIDE: usize = 64;
/// Less trace than this gets a tape of its own size, not a large one from the pool.
const SMALL: usize = 16 << 10;

/// What the workers and the stitcher share.
pub struct Shared<'a> {
    pub capture: &'a Capture,
    /// For each source, the decoder that guesses start from. Only speed depends on these.
    pub guesses: Vec<Mutex<AnyDecoder>>,
    /// For each stream, the trace id last seen in force.
    pub ids: Vec<Mutex<Option<u8>>>,
    tapes: Pool<Tape>,
    unpacked: Pool<Unpacked>,
}

/// A chunk, decoded on the assumption that the trace id in force was `entry_id`.
pub struct Decoded<'a> {
    pub chunk: Chunk<'a>,
    pub entry_id: Option<u8>,
    pub exit_id: Option<u8>,
    /// Each part, with a body for each of its lanes that has a sync point.
    pub parts: Vec<(Part<'a>, Vec<Option<Body>>)>,
}

/// A lane from its seam on.
pub struct Body {
    pub seam: usize,
    /// How far the decoder could see when it stopped at the seam.
    pub horizon: usize,
    /// The state that was assumed at the seam.
    pub entry: State,
    pub exit: State,
    pub reached: usize,
    pub tape: Pooled<Tape>,
}

impl<'a> Shared<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        let guesses = capture.sources.iter().map(|source| source.unit.decoder().into());
        Self {
            capture,
            guesses: guesses.collect(),
            ids: capture.streams.iter().map(|_| Mutex::default()).collect(),
            tapes: Pool::default(),
            unpacked: Pool::default(),
        }
    }

    /// An empty tape for this much trace.
    pub fn tape(&self, bytes: usize) -> Pooled<Tape> {
        let mut tape = if bytes < SMALL { Pooled::default() } else { self.tapes.take() };
        tape.clear();
        tape
    }

    pub fn decode(&self, chunk: Chunk<'a>, workspace: &mut Workspace) -> Decoded<'a> {
        let guess = || lane::id_before(&chunk).or_else(|| *lock(&self.ids[chunk.stream]));
        let id = if chunk.is_first || !chunk.run.is_framed() { None } else { guess() };
        self.decode_under(id, chunk, workspace)
    }

    pub fn decode_under(
        &self,
        entry_id: Option<u8>,
        chunk: Chunk<'a>,
        workspace: &mut Workspace,
    ) -> Decoded<'a> {
        let mut exit_id = entry_id;
        let parts = lane::split(&chunk, &mut exit_id, &self.unpacked).into_iter().enumerate();
        let parts = parts.map(|(index, part)| {
            let is_fresh = chunk.is_first || index != 0;
            let bodies = part.lanes.iter().map(|lane| {
                let site = Site { capture: self.capture, run: chunk.run, source: lane.source };
                self.decode_lane(site, lane, is_fresh, workspace)
            });
            let bodies = bodies.collect();
            (part, bodies)
        });
        Decoded { parts: parts.collect(), chunk, entry_id, exit_id }
    }

    fn decode_lane(
        &self,
        site: Site,
        lane: &Lane,
        is_fresh: bool,
        workspace: &mut Workspace,
    ) -> Option<Body> {
        let bytes = lane.bytes();
        let mut tape = self.tape(bytes.len());
        let (entry, seam, horizon) = match is_fresh {
            true => (State::fresh(site), 0, 0),
            false => self.warm_up(site, bytes, workspace, &mut tape)?,
        };
        let mut exit = entry.clone();
        let reached = exit.decode(site, bytes, seam, workspace, &mut tape);
        Some(Body { seam, horizon, entry, exit, reached, tape })
    }

    /// Decodes from the first sync point until the state no longer shows where it started.
    fn warm_up(
        &self,
        site: Site,
        bytes: &[u8],
        workspace: &mut Workspace,
        scratch: &mut Tape,
    ) -> Option<(State, usize, usize)> {
        let mut state = State::with(lock(&self.guesses[site.source]).clone(), site);
        let mut seam = state.decoder.find_sync(bytes)?;
        for horizon in (seam + WARM_UP_STRIDE..=bytes.len()).step_by(WARM_UP_STRIDE) {
            seam = state.decode(site, &bytes[..horizon], seam, workspace, scratch);
            scratch.clear();
            if state.decoder.is_settled() && !state.track.is_lost() {
                return Some((state, seam, horizon));
            }
        }
        None
    }
}
