//! Which thread was on each CPU, and when tracing started and stopped.

use foldhash::HashMap;

use crate::perfdata::Thread;

/// What a buffer follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Lane {
    Cpu(u32),
    Thread(u32),
}

/// The moments from `start` to `end`, both included.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub start: u64,
    pub end: u64,
}

/// A thread's stay on a CPU, which lasts until another's.
struct Turn {
    /// When the thread before it left. Trace time lags, so from then on it is this one's.
    since: u64,
    arrived: u64,
    thread: Thread,
    /// The first of the turns up to this one that are all of its process.
    process_since: usize,
}

#[derive(Default)]
struct Cpu {
    turns: Vec<Turn>,
    vacated: Option<u64>,
}

#[derive(Default)]
struct Sessions {
    starts: Vec<u64>,
    drains: Vec<u64>,
}

/// The one process that ran in a window.
#[derive(Clone, Copy)]
pub(super) struct Only {
    pub tid: u32,
    /// Whether none of its other threads did.
    pub alone: bool,
}

/// It must be told of everything in the order of moments.
#[derive(Default)]
pub(super) struct Schedule {
    cpus: HashMap<u32, Cpu>,
    sessions: HashMap<Lane, Sessions>,
}

impl Schedule {
    pub fn arrive(&mut self, cpu: u32, moment: u64, thread: Thread) {
        let Cpu { turns, vacated } = self.cpus.entry(cpu).or_default();
        let since = vacated.take().unwrap_or(moment);
        let process_since = match turns.last() {
            Some(last) if last.thread.tid == thread.tid => return,
            Some(last) if last.thread.pid == thread.pid => last.process_since,
            _ => turns.len(),
        };
        turns.push(Turn { since, arrived: moment, thread, process_since });
    }

    pub fn leave(&mut self, cpu: u32, moment: u64, thread: Thread) {
        // A thread that was there before the recording began is only ever seen to leave. One that
        // has exited leaves under no id.
        if self.cpus.get(&cpu).is_none_or(|cpu| cpu.turns.is_empty()) {
            self.arrive(cpu, moment, thread);
        }
        self.cpus.entry(cpu).or_default().vacated = Some(moment);
    }

    /// Tracing started.
    pub fn start(&mut self, cpu: Option<u32>, moment: u64, thread: Thread) {
        if let Some(cpu) = cpu {
            self.arrive(cpu, moment, thread);
        }
        for lane in lanes(cpu, Some(thread.tid)) {
            self.sessions.entry(lane).or_default().starts.push(moment);
        }
    }

    /// All trace so far was moved to the buffer.
    pub fn drain(&mut self, cpu: Option<u32>, moment: u64, tid: Option<u32>) {
        for lane in lanes(cpu, tid) {
            self.sessions.entry(lane).or_default().drains.push(moment);
        }
    }

    /// The tid on `cpu` at a moment, and when the next takes over.
    pub fn at(&self, cpu: u32, moment: u64) -> Option<(u32, u64)> {
        let turns = &self.cpus.get(&cpu)?.turns;
        let next = turns.partition_point(|turn| turn.since <= moment).max(1);
        let until = turns.get(next).map_or(u64::MAX, |turn| turn.since);
        Some((turns.get(next - 1)?.thread.tid, until))
    }

    /// Who ran on `cpu` in a window, if it was one process.
    pub fn only(&self, cpu: u32, window: Window) -> Option<Only> {
        let turns = &self.cpus.get(&cpu)?.turns;
        let index = |moment| turns.partition_point(|turn| turn.arrived <= moment).saturating_sub(1);
        let (first, last) = (index(window.start), index(window.end));
        let turn = turns.get(last).filter(|turn| turn.process_since <= first)?;
        Some(Only { tid: turn.thread.tid, alone: first == last })
    }

    /// The part of a run's window in which `lane` was tracing. CPUs that share a sink write to
    /// each other's runs, so this differs for each source in a run.
    pub fn narrow(&self, lane: Lane, window: Window) -> Window {
        let Some(Sessions { starts, drains }) = self.sessions.get(&lane) else {
            return window;
        };
        let drained = drains[..drains.partition_point(|&drain| drain < window.end)].last();
        let earliest = window.start.max(drained.copied().unwrap_or(0));
        let started = starts.get(starts.partition_point(|&start| start < earliest));
        let start = started.copied().filter(|&start| start <= window.end).unwrap_or(earliest);
        Window { start, ..window }
    }
}

fn lanes(cpu: Option<u32>, tid: Option<u32>) -> impl Iterator<Item = Lane> {
    cpu.map(Lane::Cpu).into_iter().chain(tid.map(Lane::Thread))
}
