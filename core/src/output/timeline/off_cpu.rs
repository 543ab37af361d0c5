//! When each thread was off the CPU, by the kernel's records of context switches.

use std::ops::Range;

use foldhash::HashMap;

use crate::capture::{Sampled, Samples};

/// By thread id, in order of time.
#[derive(Default)]
pub struct OffCpu(HashMap<i32, Vec<Range<u64>>>);

impl OffCpu {
    pub fn of(samples: &Samples) -> Self {
        let (mut spans, mut left) = (Self::default(), HashMap::default());
        // Every CPU's idle thread has the id 0.
        for sample in samples.iter().filter(|sample| sample.thread.tid > 0) {
            let (Sampled::Switch(switch), Some(time)) = (sample.what, sample.time) else {
                continue;
            };
            // The selected records can begin and end while a thread is away.
            let tid = sample.thread.tid;
            let left_at = left.insert(tid, switch.out.then_some(time)).unwrap_or(Some(0));
            if let Some(start) = left_at.filter(|_| !switch.out) {
                spans.0.entry(tid).or_default().push(start..time);
            }
        }
        for (tid, start) in left {
            spans.0.entry(tid).or_default().extend(start.map(|start| start..u64::MAX));
        }
        spans
    }

    /// The parts of `times` in which a thread was off the CPU.
    pub fn within(&self, tid: i32, times: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let spans = self.0.get(&tid).map_or(&[][..], |it| it);
        spans[spans.partition_point(|it| it.end <= times.start)..]
            .iter()
            .take_while(move |it| it.start < times.end)
            .map(move |it| it.start.max(times.start)..it.end.min(times.end))
    }
}
