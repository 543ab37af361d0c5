//! A run, cut to size with no regard for what is in it.

use std::ops::Range;

use crate::capture::{Run, Span};

/// Part of one span.
#[derive(Clone)]
pub struct Slice<'a> {
    pub span: &'a Span,
    pub range: Range<usize>,
    /// Where it starts in its chunk.
    pub start: usize,
}

impl<'a> Slice<'a> {
    pub fn bytes(&self) -> &'a [u8] {
        &self.span.bytes[self.range.clone()]
    }
}

/// Consecutive bytes of one run.
#[derive(Clone)]
pub struct Chunk<'a> {
    pub stream: usize,
    pub run: &'a Run,
    pub slices: Vec<Slice<'a>>,
    pub len: usize,
    pub is_first: bool,
    pub is_last: bool,
}

impl Chunk<'_> {
    /// The file offset of the byte at `index`.
    pub fn offset(&self, index: usize) -> u64 {
        let before = &self.slices[..self.slices.partition_point(|slice| slice.start <= index)];
        before
            .last()
            .map_or(0, |slice| slice.span.origin.offset(slice.range.start + index - slice.start))
    }
}

/// A position in a run.
#[derive(Clone)]
pub struct Cursor<'a> {
    stream: usize,
    run: &'a Run,
    spans: &'a [Span],
    /// In the first of `spans`.
    within: usize,
    /// In the run.
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(stream: usize, run: &'a Run) -> Self {
        Self { stream, run, spans: &run.spans, within: 0, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// The next `size` bytes, or all that are left.
    pub fn take(&mut self, size: usize) -> Chunk<'a> {
        let (mut slices, mut len) = (Vec::new(), 0);
        while let [span, later @ ..] = self.spans
            && len < size
        {
            let range = self.within..span.bytes.len().min(self.within.saturating_add(size - len));
            (self.spans, self.within) =
                if range.end == span.bytes.len() { (later, 0) } else { (self.spans, range.end) };
            slices.push(Slice { span, range: range.clone(), start: len });
            len += range.len();
        }
        let (is_first, is_last) = (self.position == 0, self.spans.is_empty());
        self.position += len;
        Chunk { stream: self.stream, run: self.run, slices, len, is_first, is_last }
    }
}
