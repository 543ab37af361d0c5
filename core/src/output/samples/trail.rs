//! A thread's branch stack, rebuilt only when somebody looks at it.

use auxtrace_flow::{Branch, Space, Step};

use crate::flow::Reader;
use crate::perfdata::BranchEntry;

/// A trail between batches.
#[derive(Clone, Default)]
pub struct Saved {
    /// Newest first.
    pub branches: Vec<BranchEntry>,
    next: Option<u64>,
}

/// The last branches that a thread took.
pub struct Trail<'p> {
    depth: usize,
    /// Fills from the back, so that the stack is one slice with the newest first.
    buffer: Vec<BranchEntry>,
    newest: usize,
    len: usize,
    /// Where the flow must go on for the stack to hold.
    next: Option<u64>,
    /// Steps that have run, but are not in the stack yet.
    backlog: Vec<(Space, &'p [Step])>,
}

impl<'p> Trail<'p> {
    pub fn new(depth: usize, saved: &Saved) -> Self {
        let len = saved.branches.len();
        let mut buffer = vec![BranchEntry::default(); 2 * depth + 1 - len];
        let newest = buffer.len();
        buffer.extend_from_slice(&saved.branches);
        Self { depth, buffer, newest, len, next: saved.next, backlog: Vec::new() }
    }

    pub fn save(mut self, code: &mut Reader) -> Saved {
        self.catch_up(code);
        Saved { branches: self.branches().to_vec(), next: self.next }
    }

    /// Newest first. It leaves out what was deferred since the last [`catch_up`](Self::catch_up).
    #[inline]
    pub fn branches(&self) -> &[BranchEntry] {
        &self.buffer[self.newest..][..self.len]
    }

    /// Flow is missing here.
    pub fn cut(&mut self) {
        self.backlog.clear();
        (self.len, self.next) = (0, None);
    }

    /// Whether `step` follows on from the one before, so that the stack carries on.
    #[inline]
    pub fn continues(&self, step: &Step) -> bool {
        self.next == Some(step.start)
    }

    /// `step` runs. Its branches are for the caller to [`push`](Self::push).
    #[inline]
    pub fn enter(&mut self, step: &Step) {
        if !self.continues(step) {
            self.len = 0;
        }
        self.next = Some(step.next);
    }

    #[inline]
    pub fn push(&mut self, branch: Branch) {
        if self.newest == 0 {
            self.newest = self.buffer.len() - self.len;
            self.buffer.copy_within(..self.len, self.newest);
        }
        self.newest -= 1;
        self.buffer[self.newest] = BranchEntry::new(branch.from, branch.to);
        self.len = self.depth.min(self.len + 1);
    }

    /// `steps` run, but nobody needs the stack yet.
    #[inline]
    pub fn defer(&mut self, space: Space, steps: &'p [Step]) {
        if self.depth != 0 && !steps.is_empty() {
            self.backlog.push((space, steps));
        }
    }

    /// Replays as little of what was deferred as fills the stack.
    #[inline]
    pub fn catch_up(&mut self, code: &mut Reader) {
        if !self.backlog.is_empty() {
            self.replay_backlog(code);
        }
    }

    fn replay_backlog(&mut self, code: &mut Reader) {
        let (mut backlog, mut branches) = (std::mem::take(&mut self.backlog), 0);
        let first = backlog.iter_mut().rposition(|(_, steps)| {
            let enough = steps.iter().rposition(|step| {
                branches += usize::from(step.branches());
                branches >= self.depth
            });
            *steps = &steps[enough.unwrap_or(0)..];
            enough.is_some()
        });
        for &(space, steps) in &backlog[first.unwrap_or(0)..] {
            for step in steps {
                self.enter(step);
                code.branches(space, step).iter().for_each(|&branch| self.push(branch));
            }
        }
        backlog.clear();
        self.backlog = backlog;
    }
}
