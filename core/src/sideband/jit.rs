//! Places the code in jitdump files in time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use foldhash::HashSet;

use super::history::CodeHistory;
use super::layer::{Backing, CodeEntry};
use super::versions::MAX_CHANGES;
use super::{Recording, TooMany};
use crate::image::{Binary, file_name};

/// Code that a JIT compiler will have made by `moment`: a load in one of the dumps.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PendingLoad {
    moment: u64,
    dump: usize,
    load: usize,
}

/// A process's jitdump file.
struct MappedDump {
    process: u32,
    binary: Arc<Binary>,
    timed: bool,
}

/// Merges the loads of all dumps with the records, in the order of moments.
#[derive(Default)]
pub(super) struct Jit {
    dumps: Vec<MappedDump>,
    dumped: HashSet<(u32, *const Binary)>,
    pending: BinaryHeap<Reverse<PendingLoad>>,
}

impl Jit {
    /// A process mapped its dump at `now`.
    pub fn add_dump(
        &mut self,
        now: u64,
        process: u32,
        binary: Arc<Binary>,
        recording: &Recording,
    ) -> Result<(), TooMany> {
        let Some(jitdump) = binary.image().ok().and_then(|image| image.jit()) else {
            return Ok(());
        };
        if !self.dumped.insert((process, Arc::as_ptr(&binary))) {
            return Ok(());
        }
        // Each load will be a change, so the refusal need not wait until all are in memory.
        if self.pending.len() + jitdump.loads.len() > MAX_CHANGES as usize {
            return Err(TooMany::CHANGES);
        }
        // A JIT reads either the CPU's counter or CLOCK_MONOTONIC, which `perf record -k` selects.
        let Recording { has_times, own_clock, clock, .. } = *recording;
        let counter = clock.filter(|_| jitdump.counter_time && !own_clock);
        let timed = has_times && (counter.is_some() || own_clock && !jitdump.counter_time);
        for (load, it) in jitdump.loads.iter().enumerate() {
            let time = counter.map_or(it.time, |clock| clock.nanoseconds(it.time));
            let moment = if timed { time.max(now) } else { now };
            self.pending.push(Reverse(PendingLoad { moment, dump: self.dumps.len(), load }));
        }
        self.dumps.push(MappedDump { process, binary, timed });
        Ok(())
    }

    /// Adds to `history` all code that was made up to `now`.
    pub fn compile_until(&mut self, now: u64, history: &mut CodeHistory) -> Result<(), TooMany> {
        while self.pending.peek().is_some_and(|next| next.0.moment <= now)
            && let Some(Reverse(PendingLoad { moment, dump, load })) = self.pending.pop()
            && let MappedDump { process, binary, timed } = &self.dumps[dump]
            && let Some(jitdump) = binary.image().ok().and_then(|image| image.jit())
        {
            let load = jitdump.loads[load];
            let entry =
                CodeEntry::new(load.address, load.len, load.offset, Backing::File(binary.clone()));
            history.compile(*process, moment, entry, *timed)?;
        }
        Ok(())
    }
}

/// A JIT announces its dump by mapping a file called `jit-PID.dump`.
pub(super) fn is_jitdump(path: &str) -> bool {
    let name = file_name(path);
    name.starts_with("jit-") && name.ends_with(".dump")
}
