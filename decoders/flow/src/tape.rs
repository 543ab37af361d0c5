//! What decoding produces.

use std::ops::Range;

use crate::{Event, Gap, Scope, Step, Time};

/// Decoded flow, compact and the same for every protocol.
#[derive(Debug, Default)]
pub struct Tape {
    pub steps: Vec<Step>,
    /// Each event, with the index of the step that it comes before.
    pub events: Vec<(usize, Event)>,
    /// They cover the steps and the events, in order.
    pub segments: Vec<Segment>,
    pub gaps: Vec<Gap>,
}

impl Tape {
    /// Empties the tape, but keeps its memory.
    pub fn clear(&mut self) {
        self.steps.clear();
        self.events.clear();
        self.segments.clear();
        self.gaps.clear();
    }
}

/// A part of a tape in which one thread ran in one space, with no gap and no pause.
#[derive(Clone, Debug)]
pub struct Segment {
    pub opening: Opening,
    pub scope: Scope,
    /// At the segment's start.
    pub time: Time,
    pub steps: Range<usize>,
    pub events: Range<usize>,
    pub instructions: u64,
    pub branches: u64,
}

/// Why a segment begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// Only because a new walker took over: it is the rest of the segment before.
    Continued,
    /// A sync point, the first time after a pause, or a change of space.
    Sync,
    /// Tracing started again, or another thread runs.
    Resumed,
    /// A gap began, or the stream ended in mid-flow.
    Gap,
}
