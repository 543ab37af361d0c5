//! The CoreSight formatter, which puts several sources' bytes into frames of 16.

use std::collections::VecDeque;

const PADDING: (u8, u8) = (0, 0);
const FSYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];

/// One source's trace as whole frames, with its id only in the first.
pub fn frames(id: u8, trace: &[u8]) -> Vec<u8> {
    let mut formatter = Formatter::new(None);
    formatter.write(id, trace);
    formatter.take()
}

pub struct Formatter {
    repeat_id_every: Option<usize>,
    /// Ids and bytes that wait for a frame.
    queue: VecDeque<(u8, u8)>,
    id: Option<u8>,
    frames: Vec<u8>,
}

impl Formatter {
    /// A formatter that repeats the current id every so many frames, or never.
    pub fn new(repeat_id_every: Option<usize>) -> Self {
        Self { repeat_id_every, queue: VecDeque::new(), id: None, frames: Vec::new() }
    }

    pub fn write(&mut self, id: u8, trace: &[u8]) {
        for &byte in trace {
            self.queue.push_back((id, byte));
            if self.queue.len() == 16 {
                self.frame();
            }
        }
    }

    /// Writes the sources in turns of 1 to `longest` bytes, in random order.
    pub fn interleave(&mut self, sources: &[(u8, &[u8])], longest: usize, seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut sources = sources.to_vec();
        while !sources.is_empty() {
            let index = rng.usize(..sources.len());
            let (id, rest) = &mut sources[index];
            let turn;
            (turn, *rest) = rest.split_at(rng.usize(1..=longest).min(rest.len()));
            self.write(*id, turn);
            if rest.is_empty() {
                sources.swap_remove(index);
            }
        }
    }

    /// Ends the frame, and writes what Linux puts where trace was lost.
    pub fn barrier(&mut self) {
        self.flush();
        self.frames.extend(FSYNC.repeat(4));
    }

    /// Pads the last frame and takes them all.
    pub fn take(&mut self) -> Vec<u8> {
        self.flush();
        std::mem::take(&mut self.frames)
    }

    fn flush(&mut self) {
        while !self.queue.is_empty() {
            self.frame();
        }
        self.id = None;
    }

    fn frame(&mut self) {
        let number = self.frames.len() / 16;
        if self.repeat_id_every.is_some_and(|period| number.is_multiple_of(period)) {
            self.id = None;
        }
        let mut frame = [0; 16];
        for pair in 0..8 {
            let id_at = |index| self.queue.get(index).unwrap_or(&PADDING).0;
            let (id, following) = (id_at(0), id_at(1));
            let (even, flag) = if self.id != Some(id) {
                self.id = Some(id);
                (id << 1 | 1, 0)
            } else if following != id && pair < 7 {
                // Only an even byte can be an id, so it goes ahead of the old source's last byte.
                self.id = Some(following);
                (following << 1 | 1, 1)
            } else {
                let byte = self.pop();
                (byte & !1, byte & 1)
            };
            frame[2 * pair] = even;
            frame[15] |= flag << pair;
            if pair < 7 {
                frame[2 * pair + 1] = self.pop();
            }
        }
        self.frames.extend(frame);
    }

    fn pop(&mut self) -> u8 {
        self.queue.pop_front().unwrap_or(PADDING).1
    }
}
