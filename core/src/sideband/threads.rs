//! Each tid's process and name over time.

use std::sync::Arc;

use auxtrace_flow::Thread;
use foldhash::HashMap;

use super::history::NO_PROCESS;

/// One thread's use of a tid.
pub(super) struct Lifetime {
    /// When the tid's previous thread exited. Trace time lags, so from then on it is this one's.
    since: u64,
    exited: Option<u64>,
    pub pid: u32,
    /// Its index in the history.
    pub process: u32,
    names: Vec<(u64, Arc<[u8]>)>,
}

impl Lifetime {
    pub fn name(&self) -> Option<Arc<[u8]>> {
        self.names.last().map(|(_, name)| name.clone())
    }

    pub fn rename(&mut self, moment: u64, name: Arc<[u8]>) {
        // The leader's tid lives on when another thread execs.
        self.exited = None;
        self.names.push((moment, name));
    }

    pub fn exit(&mut self, moment: u64) {
        self.exited = Some(moment);
    }
}

/// It must be told of everything in the order of moments.
#[derive(Default)]
pub(super) struct ThreadTable(HashMap<u32, Vec<Lifetime>>);

impl ThreadTable {
    pub fn len(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    /// The latest thread with this tid.
    pub fn current(&mut self, tid: u32) -> Option<&mut Lifetime> {
        self.0.get_mut(&tid)?.last_mut()
    }

    pub fn begin(&mut self, moment: u64, tid: u32, pid: u32, process: u32) -> &mut Lifetime {
        let lives = self.0.entry(tid).or_insert_with(|| Vec::with_capacity(1));
        let since = lives.last().map_or(0, |last| last.exited.unwrap_or(moment));
        lives.push(Lifetime { since, exited: None, pid, process, names: Vec::new() });
        lives.last_mut().expect("one was just added")
    }

    /// The thread that has `tid` at a moment, its process, and when another gets the tid.
    pub fn at(&self, tid: Option<u32>, moment: u64) -> (Thread, u32, u64) {
        let mut thread = Thread::UNKNOWN;
        thread.tid = tid.map_or(thread.tid, u32::cast_signed);
        let Some(lives) = tid.and_then(|tid| self.0.get(&tid)) else {
            return (thread, NO_PROCESS, u64::MAX);
        };
        let next = lives.partition_point(|life| life.since <= moment);
        let life = &lives[next - 1];
        thread.pid = life.pid.cast_signed();
        (thread, life.process, lives.get(next).map_or(u64::MAX, |life| life.since))
    }

    /// When the thread that has `tid` at a moment exits.
    pub fn exit(&self, tid: u32, moment: u64) -> Option<u64> {
        let lives = self.0.get(&tid)?;
        lives[lives.partition_point(|life| life.since <= moment) - 1].exited
    }

    /// The last name that a thread of `process` had before `end`, or else its first.
    pub fn name(&self, tid: u32, process: u32, end: u64) -> Option<&[u8]> {
        let names = &self.0.get(&tid)?.iter().rfind(|life| life.process == process)?.names;
        let index = names.partition_point(|(moment, _)| *moment < end).saturating_sub(1);
        names.get(index).map(|(_, name)| &**name)
    }
}
