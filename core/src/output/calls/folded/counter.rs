//! Counts instructions by call stack, on the workers.
//!
//! Trace that starts deep in the stack names the callers only as it returns to them. So counts go
//! in trees with open roots, which are put under their callers once the stack has restarted.

use std::io;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::contexts::ContextTree;
use crate::capture::Capture;
use crate::flow::stack::{
    Change, Changes, Detail, FunctionId, MAX_DEPTH, Names, ScopeId, Stacks, by_slot,
};
use crate::flow::{Error, Options, Report};
use crate::parallel::lock;

/// Marks a label as a [`ScopeId`]. The others are [`FunctionId`]s.
pub const SCOPE: u32 = 1 << 31;

/// Decodes `capture`, and gives trees that add up to its counts.
pub fn count(
    capture: &Capture,
    options: &Options,
    detail: Detail,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(Report, Names, Vec<ContextTree>), Error> {
    let (mut stacks, mut threads) = (Stacks::new(detail, 0), Vec::new());
    let total = Mutex::new(Total { merged: ContextTree::with_root(), largest: Vec::new() });
    let report = stacks.decode(
        (capture, options),
        |_, changes, _| UncountedBatch::new(changes, &mut threads),
        |batch, _| batch.count(detail, &total),
        (&mut io::sink(), progress),
    )?;
    let Total { merged, largest } = &mut *lock(&total);
    largest.push(std::mem::take(merged));
    Ok((report, stacks.names(), std::mem::take(largest)))
}

/// One thread's counts since its stack last restarted.
#[derive(Default)]
struct Unrooted {
    /// Those that it has surfaced in, innermost first.
    callers: Mutex<Vec<FunctionId>>,
    /// Each with the index of the worker that adds to it.
    trees: Mutex<Vec<(Option<usize>, OpenTree)>>,
}

#[derive(Default)]
struct OpenTree {
    tree: ContextTree,
    /// By the number of callers that were known: the node above the outermost frame.
    roots: Vec<u32>,
}

impl OpenTree {
    fn root(&mut self, callers: usize) -> u32 {
        while self.roots.len() <= callers {
            self.roots.push(self.tree.add_node());
        }
        self.roots[callers]
    }

    fn close(mut self, callers: &[FunctionId]) -> ContextTree {
        self.tree.root = self.root(callers.len());
        for (pair, caller) in self.roots.windows(2).zip(callers) {
            self.tree.attach(pair[1], caller.0, pair[0]);
        }
        self.tree
    }
}

struct Total {
    merged: ContextTree,
    /// The trees of the largest stack so far, which is often all that there is. Merging them would
    /// hold up the end, and readers do as well without.
    largest: Vec<ContextTree>,
}

impl Total {
    fn add(&mut self, mut trees: Vec<ContextTree>) {
        let size = |trees: &[ContextTree]| trees.iter().map(ContextTree::len).sum::<usize>();
        if size(&trees) > size(&self.largest) {
            std::mem::swap(&mut trees, &mut self.largest);
        }
        trees.iter().for_each(|tree| self.merged.merge(tree, |label| [label]));
    }
}

struct UncountedBatch {
    changes: Changes,
    /// For each of the stacks before it: its counts, and how many callers they have by then.
    before: Vec<(Arc<Unrooted>, usize)>,
    /// For each restart, the counts that it starts.
    restarts: Vec<Arc<Unrooted>>,
}

impl UncountedBatch {
    fn new(changes: Changes, threads: &mut Vec<Arc<Unrooted>>) -> Self {
        let before = changes.before.iter().map(|(at, _)| {
            let counts = by_slot(threads, at.slot);
            (counts.clone(), lock(&counts.callers).len())
        });
        let (before, mut restarts) = (before.collect(), Vec::new());
        for &(at, change) in &changes.log {
            match change {
                Change::Surface(function) => {
                    let mut callers = lock(&threads[at.slot].callers);
                    callers.push(function);
                    callers.truncate(MAX_DEPTH);
                }
                Change::Restart => {
                    threads[at.slot] = Arc::default();
                    restarts.push(threads[at.slot].clone());
                }
                _ => {}
            }
        }
        Self { changes, before, restarts }
    }

    fn count(self, detail: Detail, total: &Mutex<Total>) {
        let mut waiting = HashMap::default();
        for ((at, frames), (counts, callers)) in self.changes.before.iter().zip(self.before) {
            let mut counter = StackCounter::new(counts, callers, at.position);
            for frame in frames {
                counter.enter(frame.function);
                counter.move_to(frame.scope, detail);
            }
            waiting.insert(at.slot, counter);
        }
        let (mut slot, mut counter) = (usize::MAX, StackCounter::new(Arc::default(), 0, 0));
        let mut restarts = self.restarts.into_iter();
        self.changes.for_each(
            #[inline(always)]
            |at, change| {
                if at.slot != slot {
                    counter.swap(std::mem::replace(&mut slot, at.slot), at.slot, &mut waiting);
                }
                counter.run_to(at.position);
                match change {
                    Change::Enter { function, .. } => counter.enter(function),
                    Change::Leave { .. } => {
                        counter.top = counter.frames.pop().unwrap_or(counter.top)
                    }
                    Change::Scope(scope) => counter.move_to(scope, detail),
                    Change::Surface(_) => counter.surface(),
                    Change::Restart => counter.restart(restarts.next().unwrap_or_default(), total),
                    _ => {}
                }
            },
        );
        waiting.into_values().chain([counter]).for_each(|counter| counter.finish(total));
    }
}

/// One thread's place in a worker's tree.
struct StackCounter {
    counts: Arc<Unrooted>,
    own: OpenTree,
    callers: usize,
    /// The innermost frame's node, and that of its scope.
    top: (u32, u32),
    /// The same for its callers, from the root on.
    frames: Vec<(u32, u32)>,
    position: u64,
}

impl StackCounter {
    fn new(counts: Arc<Unrooted>, callers: usize, position: u64) -> Self {
        let mut trees = lock(&counts.trees);
        let index = trees.iter().position(|it| it.0 == rayon::current_thread_index());
        let mut own = index.map(|index| trees.swap_remove(index).1).unwrap_or_default();
        drop(trees);
        let root = own.root(callers);
        Self { counts, own, callers, top: (root, root), frames: Vec::new(), position }
    }

    #[cold]
    fn swap(&mut self, from: usize, to: usize, waiting: &mut HashMap<usize, Self>) {
        let next = waiting.remove(&to).expect("a batch has the stack of each of its threads");
        waiting.insert(from, std::mem::replace(self, next));
    }

    #[inline(always)]
    fn run_to(&mut self, position: u64) {
        // With no frame, the thread has not yet been shown.
        if !self.frames.is_empty() {
            self.own.tree.count(self.top.1, position - self.position);
        }
        self.position = position;
    }

    #[inline(always)]
    fn enter(&mut self, function: FunctionId) {
        let node = self.own.tree.child(self.top.1, function.0);
        self.frames.push(std::mem::replace(&mut self.top, (node, node)));
    }

    fn move_to(&mut self, scope: ScopeId, detail: Detail) {
        // A scope with lines has the frame's own function too, so it takes the frame's place.
        let parent = match self.frames.last() {
            Some(caller) if detail == Detail::Lines => caller.1,
            _ => self.top.0,
        };
        self.top.1 = match scope.0 {
            0 => self.top.0,
            scope => self.own.tree.child(parent, SCOPE | scope),
        };
    }

    #[cold]
    fn surface(&mut self) {
        self.callers = MAX_DEPTH.min(self.callers + 1);
        let root = self.own.root(self.callers);
        self.top = (root, root);
    }

    #[cold]
    fn restart(&mut self, counts: Arc<Unrooted>, total: &Mutex<Total>) {
        std::mem::replace(self, Self::new(counts, 0, self.position)).finish(total);
    }

    /// Whoever is last to use a stack's counts adds them to the total.
    fn finish(self, total: &Mutex<Total>) {
        if self.own.tree.len() > self.own.roots.len() {
            lock(&self.counts.trees).push((rayon::current_thread_index(), self.own));
        }
        if let Some(Unrooted { callers, trees }) = Arc::into_inner(self.counts) {
            let (callers, mut trees) = (lock(&callers), lock(&trees));
            lock(total).add(trees.drain(..).map(|(_, tree)| tree.close(&callers)).collect());
        }
    }
}
