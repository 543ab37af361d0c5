//! Programs loop, so most trace repeats trace that came shortly before. The same bytes from the same
//! state take the same steps, and copying those is several times as quick as looking each one up.
//!
//! Repeats are found as LZ77 finds them, by a hash of what comes next. That is only a hint: the state
//! and the bytes are compared whole, and so is each address that comes off the return stack.

use std::hint::select_unpredictable;

use crate::returns::ReturnStack;
use crate::routine::{History, LOOKAHEAD, Routine, lookahead, word_at};
use crate::tape::Copied;
use crate::{MIXER, Space, Step, Tape};

const SLOT_BITS: u32 = 12;
/// A slot holds an index of so many bits, and above it more of the hash.
const INDEX_BITS: u32 = 20;

/// The most that is compared at a time, since other packets may end a repeat far sooner.
const MAX_BYTES: usize = 1024;

/// In look-ups saved: what an anchor costs, and a repeat; and the most that counts, either way.
const ANCHOR_COST: isize = 1;
const REPEAT_COST: isize = 6;
const MAX_CREDIT: isize = 1024;
/// Where repeats have not paid, none is sought for so many bytes.
const PAUSE: usize = 64 << 10;

/// Where the fast path is in the trace and in the code.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub position: usize,
    pub address: u64,
    pub history: History,
}

/// A place that a repeat can be copied from. It is just after a target.
struct Anchor {
    space: Space,
    mode: u64,
    history: History,
    /// Indices into the trace and the tape.
    position: usize,
    step: usize,
}

/// The anchors in one walker's trace.
pub(crate) struct Repeats {
    /// By hash, the latest anchor. It may be from an earlier walker, and is checked like any other.
    slots: Box<[u32; 1 << SLOT_BITS]>,
    anchors: Vec<Anchor>,
    /// How many look-ups seeking has lately saved, and where it is next tried.
    credit: isize,
    seek_from: usize,
}

impl Repeats {
    pub fn new() -> Self {
        Self { slots: Box::new([0; _]), anchors: Vec::new(), credit: 0, seek_from: 0 }
    }

    /// For a new walker.
    pub fn clear(&mut self) {
        self.anchors.clear();
        (self.credit, self.seek_from) = (0, 0);
    }

    /// Other packets come between the last of `steps` and the next, so no repeat may go on from it.
    #[inline]
    pub fn interrupt(&mut self, steps: &mut [Step]) {
        self.anchors.pop_if(|anchor| anchor.step == steps.len());
        steps.last_mut().into_iter().for_each(|last| last.path = last.path.plain());
    }

    #[inline(always)]
    pub fn is_seeking(&self, position: usize) -> bool {
        position >= self.seek_from
    }

    /// Just after a target: copies repeats for as long as one follows another.
    #[inline(never)]
    pub fn follow<R: Routine, const STACK: bool>(
        &mut self,
        space: Space,
        mode: u64,
        bytes: &[u8],
        progress: &mut Progress,
        Tape { steps, copies, .. }: &mut Tape,
        returns: &mut ReturnStack,
    ) {
        while let Some(ahead) = lookahead(bytes, progress.position) {
            let Progress { position, history: history @ [a, b, c], .. } = *progress;
            let mixed =
                (word_at(ahead, 0) ^ a ^ b << 8 ^ c << 16).wrapping_mul(MIXER) ^ word_at(ahead, 8);
            let earlier = self.replace((mixed.wrapping_mul(MIXER) >> u32::BITS) as u32);
            self.anchors.push(Anchor { space, mode, history, position, step: steps.len() });
            self.credit -= ANCHOR_COST;
            let is_alike = |it: &&Anchor| {
                let [x, y, z] = it.history;
                (a ^ x) | (b ^ y) | (c ^ z) | (space.0 ^ it.space.0) | (mode ^ it.mode) == 0
            };
            let Some(anchor) = earlier.map(|index| &self.anchors[index]).filter(is_alike) else {
                break;
            };
            let end = (bytes.len() - LOOKAHEAD).min(position + MAX_BYTES);
            let same = common_prefix(&bytes[anchor.position..position], &bytes[position..end]);
            let (count, size) = up_to_last_target(&steps[anchor.step..], same.saturating_sub(1));
            let repeat = anchor.step..anchor.step + count;
            if count == 0 || STACK && !returns.follow_again(&steps[repeat.clone()]) {
                self.credit -= REPEAT_COST + count as isize / 4;
                break;
            }
            self.credit = MAX_CREDIT.min(self.credit + count as isize - REPEAT_COST);
            let targets = steps[repeat.clone()].iter().rev().filter(|it| it.path.needs_address());
            let mut newest_first = targets.map(|step| step.next).chain(history);
            for address in &mut progress.history[..R::HISTORY] {
                *address = newest_first.next().unwrap_or(0);
            }
            (progress.position, progress.address) = (position + size, progress.history[0]);
            copies.push(Copied { steps: steps.len()..steps.len() + count, from: repeat.start });
            steps.extend_from_within(repeat);
        }
        if self.credit < -MAX_CREDIT {
            (self.credit, self.seek_from) = (0, progress.position + PAUSE);
        }
    }

    /// Gives the slot of `hash` to the next anchor, and gives an earlier one with that hash.
    #[inline(always)]
    fn replace(&mut self, hash: u32) -> Option<usize> {
        let mask = (1 << INDEX_BITS) - 1;
        let own = hash << INDEX_BITS | self.anchors.len() as u32 & mask;
        let slot =
            std::mem::replace(&mut self.slots[(hash >> (u32::BITS - SLOT_BITS)) as usize], own);
        Some((slot & mask) as usize)
            .filter(|&index| slot ^ own <= mask && index < self.anchors.len())
    }
}

/// How many of `steps` lead to the last target within so many `bytes` of trace, and how many bytes
/// that takes. Steps after it have looked at bytes beyond their end.
#[inline(always)]
fn up_to_last_target(steps: &[Step], bytes: usize) -> (usize, usize) {
    let (mut found, mut reached) = ((0, 0), 0);
    for (count, step) in (1..).zip(steps) {
        reached += step.path.trace_bytes() as u64;
        if reached > bytes as u64 {
            break;
        }
        found = select_unpredictable(step.path.needs_address(), (count, reached as usize), found);
    }
    found
}

#[inline(always)]
fn common_prefix(first: &[u8], second: &[u8]) -> usize {
    let mut same = 0;
    for (&first, &second) in first.as_chunks().0.iter().zip(second.as_chunks().0) {
        let differences = u64::from_le_bytes(first) ^ u64::from_le_bytes(second);
        if differences != 0 {
            return same + differences.trailing_zeros() as usize / 8;
        }
        same += 8;
    }
    same
}
