//! Which thread was on each CPU, and when tracing started and stopped.

use auxtrace_flow::{SliceId, SwitchHint};
use foldhash::HashMap;

use crate::perfdata::Thread;

// These are in nanoseconds.
/// How far the trace's time may be from that of the records.
const SKEW: u64 = 2_000;
/// Where no record says when a switch was over: how long it usually takes, and at most.
const USUAL_SWITCH: u64 = 10_000;
const LONGEST_SWITCH: u64 = 1_000_000;

/// What a buffer follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum BufferId {
    Cpu(u32),
    Thread(u32),
}

impl BufferId {
    /// Those that a record with this CPU and thread may be about.
    pub(super) fn each(cpu: Option<u32>, tid: Option<u32>) -> impl Iterator<Item = Self> {
        cpu.map(Self::Cpu).into_iter().chain(tid.map(Self::Thread))
    }
}

/// The moments from `start` to `end`, both included.
#[derive(Clone, Copy)]
pub(crate) struct Interval {
    pub start: u64,
    pub end: u64,
}

/// A thread's time on a CPU, which lasts until another's.
struct TimeSlice {
    /// When the thread before it left. Trace time lags, so from then on it is this one's.
    since: u64,
    arrived: u64,
    /// When it was first seen running after the switch to it, which came between `since` and then.
    running: Option<u64>,
    thread: Thread,
    /// The first of the slices up to this one that are all of its process.
    process_since: usize,
}

impl TimeSlice {
    /// Until then, its switch may well be yet to come.
    fn doubtful_until(&self) -> u64 {
        self.running.unwrap_or(self.since.saturating_add(USUAL_SWITCH))
    }

    /// By then, flow that has not come to its switch has missed it.
    fn due(&self) -> u64 {
        let (moment, slack) = self.running.map_or((self.since, LONGEST_SWITCH), |it| (it, SKEW));
        moment.saturating_add(slack)
    }
}

/// Who is on a CPU.
pub(super) struct OnCpu {
    pub tid: u32,
    /// A moment that the flow has reached, though its own time may lag.
    pub since: u64,
    /// When that may change.
    pub until: u64,
    pub slice: SliceId,
}

#[derive(Default)]
struct CpuSlices {
    slices: Vec<TimeSlice>,
    vacated: Option<u64>,
}

#[derive(Default)]
struct Sessions {
    starts: Vec<u64>,
    drains: Vec<u64>,
}

/// The one process that ran in an interval.
#[derive(Clone, Copy)]
pub(super) struct SoleProcess {
    pub tid: u32,
    /// Whether none of its other threads did.
    pub alone: bool,
}

/// It must be told of everything in the order of moments.
#[derive(Default)]
pub(super) struct CpuSchedule {
    cpus: HashMap<u32, CpuSlices>,
    sessions: HashMap<BufferId, Sessions>,
}

impl CpuSchedule {
    pub fn arrive(&mut self, cpu: u32, moment: u64, thread: Thread) {
        let CpuSlices { slices, vacated } = self.cpus.entry(cpu).or_default();
        let since = vacated.take().unwrap_or(moment);
        let process_since = match slices.last_mut() {
            Some(last) if last.thread.tid == thread.tid => {
                return last.running = last.running.or(Some(moment));
            }
            Some(last) if last.thread.pid == thread.pid => last.process_since,
            _ => slices.len(),
        };
        let running = Some(moment).filter(|&moment| moment != since);
        slices.push(TimeSlice { since, arrived: moment, running, thread, process_since });
    }

    pub fn leave(&mut self, cpu: u32, moment: u64, thread: Thread) {
        // A thread that was there before the recording began is only ever seen to leave. One that
        // has exited leaves under no id.
        if self.cpus.get(&cpu).is_none_or(|cpu| cpu.slices.is_empty()) {
            self.arrive(cpu, moment, thread);
        }
        self.cpus.entry(cpu).or_default().vacated = Some(moment);
    }

    /// Tracing started.
    pub fn start(&mut self, cpu: Option<u32>, moment: u64, thread: Thread) {
        if let Some(cpu) = cpu {
            self.arrive(cpu, moment, thread);
        }
        for buffer_id in BufferId::each(cpu, Some(thread.tid)) {
            self.sessions.entry(buffer_id).or_default().starts.push(moment);
        }
    }

    /// All trace so far was moved to the buffer.
    pub fn drain(&mut self, cpu: Option<u32>, moment: u64, tid: Option<u32>) {
        for buffer_id in BufferId::each(cpu, tid) {
            self.sessions.entry(buffer_id).or_default().drains.push(moment);
        }
    }

    /// Whoever was ever on `cpu`, if any record says.
    pub fn tids(&self, cpu: u32) -> Option<impl Iterator<Item = u32>> {
        Some(self.cpus.get(&cpu)?.slices.iter().map(|slice| slice.thread.tid))
    }

    /// Who is on `cpu` at a moment, by the records alone.
    pub fn at(&self, cpu: u32, moment: u64) -> Option<OnCpu> {
        let slices = &self.cpus.get(&cpu)?.slices;
        let index = index_at(slices, moment);
        let until = slices.get(index + 1).map_or(u64::MAX, |slice| slice.since);
        Some(OnCpu {
            tid: slices.get(index)?.thread.tid,
            since: moment,
            until,
            slice: SliceId::default(),
        })
    }

    /// The same, but idle unless the records show a thread to be past its switch.
    pub fn surely_at(&self, cpu: u32, moment: u64) -> Option<OnCpu> {
        let (slices, on_cpu) = (&self.cpus.get(&cpu)?.slices, self.at(cpu, moment)?);
        let index = index_at(slices, moment);
        // The first slice may come from the start of tracing, with no switch recorded at all.
        let running = slices[index].running.filter(|_| index != 0).unwrap_or(u64::MAX);
        let idle = || OnCpu { tid: 0, until: on_cpu.until.min(running), ..on_cpu };
        Some(if moment < running { idle() } else { on_cpu })
    }

    /// Who is on `cpu`, by the switches that the flow has come to. The records give the order of
    /// the threads, and their times only put right a count that has gone wrong.
    pub fn after(&self, hint: SwitchHint, cpu: u32, moment: u64) -> Option<OnCpu> {
        let slices = &self.cpus.get(&cpu)?.slices;
        let recorded = index_at(slices, moment);
        let (by_time, counted) = (slices.get(recorded)?, hint.slice.index as usize);
        let (index, is_early) = if hint.is_switch {
            (recorded.max(counted + usize::from(!hint.slice.is_early)), false)
        } else if counted >= recorded {
            (counted, hint.slice.is_early)
        } else if hint.is_unseen {
            (recorded, true)
        } else {
            (recorded - usize::from(moment < by_time.due()), false)
        };
        let latest = if hint.is_timestamp { moment.saturating_add(SKEW) } else { u64::MAX };
        let index = index.min(index_at(slices, latest));
        let TimeSlice { thread, since, .. } = slices[index];
        let is_early = is_early && moment < slices[index].doubtful_until();

        let next = slices.get(recorded + 1).map_or(u64::MAX, |slice| slice.since);
        let ends = [by_time.doubtful_until(), by_time.due()].into_iter();
        let until = match index > recorded {
            // The flow is ahead of its time, which the next timestamp must bear out.
            true => 0,
            false => ends.filter(|&end| end > moment).fold(next, u64::min),
        };
        let slice = SliceId { index: index.try_into().ok()?, is_early };
        Some(OnCpu { tid: thread.tid, since: since.max(moment), until, slice })
    }

    /// Who ran on `cpu` in an interval, if it was one process.
    pub fn only(&self, cpu: u32, interval: Interval) -> Option<SoleProcess> {
        let slices = &self.cpus.get(&cpu)?.slices;
        let index =
            |moment| slices.partition_point(|slice| slice.arrived <= moment).saturating_sub(1);
        let (first, last) = (index(interval.start), index(interval.end));
        let slice = slices.get(last).filter(|slice| slice.process_since <= first)?;
        Some(SoleProcess { tid: slice.thread.tid, alone: first == last })
    }

    /// The part of a run's interval in which `buffer_id` was tracing. CPUs that share a sink write to
    /// each other's runs, so this differs for each source in a run.
    pub fn narrow(&self, buffer_id: BufferId, interval: Interval) -> Interval {
        let Some(Sessions { starts, drains }) = self.sessions.get(&buffer_id) else {
            return interval;
        };
        let drained = drains[..drains.partition_point(|&drain| drain < interval.end)].last();
        let earliest = interval.start.max(drained.copied().unwrap_or(0));
        let started = starts.get(starts.partition_point(|&start| start < earliest));
        let start = started.copied().filter(|&start| start <= interval.end).unwrap_or(earliest);
        Interval { start, ..interval }
    }
}

/// The last slice that has begun at a moment, or else the first.
fn index_at(slices: &[TimeSlice], moment: u64) -> usize {
    slices.partition_point(|slice| slice.since <= moment).saturating_sub(1)
}
