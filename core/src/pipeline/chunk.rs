//! A run, cut to size with no regard for what is in it.

use std::ops::Range;

use crate::capture::{Capture, Run, Span};

/// Some of one span.
#[derive(Clone)]
pub struct SpanRange<'a> {
    pub span: &'a Span,
    pub range: Range<usize>,
    /// Where it starts in its chunk.
    pub start: usize,
}

impl<'a> SpanRange<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        &self.span.bytes[self.range.clone()]
    }
}

/// Consecutive bytes of one run.
#[derive(Clone)]
pub struct Chunk<'a> {
    pub stream: usize,
    /// Among the stream's chunks.
    pub number: usize,
    pub run: &'a Run,
    pub ranges: Vec<SpanRange<'a>>,
    pub len: usize,
    pub is_first: bool,
    pub is_last: bool,
}

impl Chunk<'_> {
    /// The file offset of the byte at `index`.
    pub fn offset(&self, index: usize) -> u64 {
        let before = &self.ranges[..self.ranges.partition_point(|range| range.start <= index)];
        before
            .last()
            .map_or(0, |range| range.span.origin.offset(range.range.start + index - range.start))
    }
}

/// A byte in one of a capture's runs.
#[derive(Clone, Copy, Default)]
pub struct RunPosition {
    pub stream: usize,
    pub run: usize,
    /// In the run.
    pub offset: usize,
    span: usize,
    /// In that span.
    within: usize,
}

impl RunPosition {
    pub fn start_of(stream: usize, run: usize) -> Self {
        Self { stream, run, ..Self::default() }
    }

    pub fn run<'a>(&self, capture: &'a Capture) -> &'a Run {
        &capture.streams[self.stream].runs[self.run]
    }

    /// Goes past the next `size` bytes of the run, or all that are left.
    pub fn take<'a>(&mut self, capture: &'a Capture, size: usize) -> Chunk<'a> {
        let (run, mut ranges, mut len) = (self.run(capture), Vec::new(), 0);
        while let Some(span) = run.spans.get(self.span).filter(|_| len < size) {
            let range = self.within..span.bytes.len().min(self.within.saturating_add(size - len));
            (self.span, self.within) = match range.end == span.bytes.len() {
                true => (self.span + 1, 0),
                false => (self.span, range.end),
            };
            ranges.push(SpanRange { span, range: range.clone(), start: len });
            len += range.len();
        }
        let (is_first, is_last) = (self.offset == 0, self.span == run.spans.len());
        self.offset += len;
        Chunk { stream: self.stream, number: 0, run, ranges, len, is_first, is_last }
    }
}
