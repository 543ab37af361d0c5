//! Whether anything ran while a trace unit was off.

use foldhash::HashMap;

use super::BufferId;
use super::log::{LogEntry, RecordLog};

pub(crate) struct Untraced(HashMap<BufferId, UnitActivity>);

#[derive(Default)]
struct UnitActivity {
    /// When the unit is known to have been on.
    tracing: Vec<u64>,
    /// With whether a thread runs from then on.
    switches: Vec<(u64, bool)>,
}

impl RecordLog {
    pub fn untraced(&self) -> Untraced {
        let mut units: HashMap<BufferId, UnitActivity> = HashMap::default();
        for &(moment, ref entry) in &self.entries {
            let (cpu, tid) = match *entry {
                LogEntry::Start { cpu, thread } => (cpu, Some(thread.tid)),
                LogEntry::Drain { cpu, tid } => (cpu, tid),
                LogEntry::Switch { cpu, from, to } => {
                    let left = from.map(|it| (BufferId::Thread(it.tid), false));
                    let came = to.map(|it| (BufferId::Thread(it.tid), true));
                    for (buffer_id, runs) in
                        left.into_iter().chain(came).chain([(BufferId::Cpu(cpu), to.is_some())])
                    {
                        units.entry(buffer_id).or_default().switches.push((moment, runs));
                    }
                    continue;
                }
                _ => continue,
            };
            for buffer_id in BufferId::each(cpu, tid) {
                units.entry(buffer_id).or_default().tracing.push(moment);
            }
        }
        for UnitActivity { tracing, switches } in units.values_mut() {
            tracing.sort_unstable();
            switches.sort_by_key(|(moment, _)| *moment);
        }
        Untraced(units)
    }
}

impl Untraced {
    /// Whether a thread may have run between `stop`, when the unit went off, and its next start.
    /// Only switches can show that none did. If it never starts again, they must show that one did.
    pub fn after(&self, buffer_id: BufferId, stop: u64) -> bool {
        let Some(UnitActivity { tracing, switches }) = self.0.get(&buffer_id) else {
            return false;
        };
        let restart = tracing.get(tracing.partition_point(|&moment| moment <= stop));
        let (before, after) = switches.split_at(switches.partition_point(|it| it.0 <= stop));
        let ran_on = restart.is_some() && before.last().is_none_or(|&(_, runs)| runs);
        let mut meanwhile = after.iter().take_while(|it| restart.is_none_or(|&at| it.0 < at));
        ran_on || meanwhile.any(|&(_, runs)| runs)
    }
}
