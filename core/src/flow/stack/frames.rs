//! Call stacks, as the library's users see them.

use std::sync::Arc;

use auxtrace_flow::Thread;
use foldhash::HashMap;

use super::{Change, Function, FunctionId, OpenFrame, Stacks};
use crate::flow::{Reader, Stretch};

/// A function that is running, or that waits for a callee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    function: Arc<Function>,
    return_address: Option<u64>,
}

impl Frame {
    /// Its symbol, demangled and safe to print. Without one it is `libc.so.6+0x27a40` if its start
    /// is known, or else `[libc.so.6]`.
    pub fn function(&self) -> &str {
        &self.function.name
    }

    /// Its binary's file name, safe to print.
    pub fn binary(&self) -> &str {
        &self.function.binary
    }

    /// Where the flow goes on after it, unless it was entered before the trace began. For a handler,
    /// that is the instruction that it interrupted.
    pub fn return_address(&self) -> Option<u64> {
        self.return_address
    }
}

/// A frame begins or ends. A tail call ends one and begins the next.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FrameChange {
    /// Whose stack it is on.
    pub thread: Thread,
    /// The [number](crate::Flow::numbers) of the thread's next instruction.
    pub number: u64,
    /// Whether it begins.
    pub is_call: bool,
    /// How many callers it is known to have by then.
    pub depth: usize,
    /// The frame.
    pub frame: Frame,
}

/// Follows the call stacks of one capture's threads, from batch to batch.
///
/// ```
/// let capture = auxtrace::Opener::new().symfs("testdata/pt").open("testdata/pt/perf.data")?;
/// let (mut cursor, mut stacks) = (capture.decoder().cursor()?, auxtrace::CallStacks::default());
/// let mut calls = 0;
/// while let Some(batch) = cursor.next_batch()? {
///     stacks.follow(batch.stretches(), &mut batch.reader(), |change| {
///         calls += u32::from(change.is_call && change.frame.function() == "main");
///     });
/// }
/// assert_eq!(calls, 1);
/// # Ok::<(), auxtrace::Error>(())
/// ```
#[derive(Default)]
pub struct CallStacks {
    stacks: Stacks,
    frames: Frames,
}

impl CallStacks {
    /// Moves on past `batch`, which must follow the last, and calls `visit` for each call and return.
    /// A gap that can hide calls ends every frame.
    pub fn follow(
        &mut self,
        batch: &[Stretch],
        reader: &mut Reader,
        mut visit: impl FnMut(FrameChange),
    ) {
        let changes = self.stacks.follow(reader.system(), batch, reader);
        let before = changes.before.iter().map(|(at, frames)| (at.slot, frames.clone()));
        let mut open: HashMap<_, _> = before.collect();
        changes.for_each(|at, change| {
            let open = open.entry(at.slot).or_default();
            let (frame, is_call) = match change {
                Change::Enter { function, return_to, entry, .. } => (
                    Some(OpenFrame { function, return_to, entry, scope: Default::default() }),
                    true,
                ),
                Change::Leave { .. } => (open.pop(), false),
                _ => return,
            };
            let (thread, number, depth) = (self.stacks.thread(at.slot), at.position, open.len());
            open.extend(frame.filter(|_| is_call));
            if let Some(frame) = frame.map(|it| self.frames.of(&it, &self.stacks)) {
                visit(FrameChange { thread, number, is_call, depth, frame });
            }
        });
    }
}

/// Makes [`Frame`]s, without a lock for each.
#[derive(Default)]
pub(super) struct Frames(HashMap<FunctionId, Arc<Function>>);

impl Frames {
    pub fn of(&mut self, frame: &OpenFrame, stacks: &Stacks) -> Frame {
        let function =
            self.0.entry(frame.function).or_insert_with(|| stacks.function(frame.function));
        Frame { function: function.clone(), return_address: frame.return_to }
    }
}
