//! Whether anything ran while a trace unit was off.

use foldhash::HashMap;

use super::Lane;
use super::log::{Log, Note};

pub(crate) struct Untraced(HashMap<Lane, Moments>);

#[derive(Default)]
struct Moments {
    /// When the unit is known to have been on.
    tracing: Vec<u64>,
    /// With whether a thread runs from then on.
    switches: Vec<(u64, bool)>,
}

impl Log {
    pub fn untraced(&self) -> Untraced {
        let mut lanes: HashMap<Lane, Moments> = HashMap::default();
        for &(moment, ref note) in &self.notes {
            let (cpu, tid) = match *note {
                Note::Start { cpu, thread } => (cpu, Some(thread.tid)),
                Note::Drain { cpu, tid } => (cpu, tid),
                Note::Switch { cpu, from, to } => {
                    let left = from.map(|it| (Lane::Thread(it.tid), false));
                    let came = to.map(|it| (Lane::Thread(it.tid), true));
                    for (lane, runs) in
                        left.into_iter().chain(came).chain([(Lane::Cpu(cpu), to.is_some())])
                    {
                        lanes.entry(lane).or_default().switches.push((moment, runs));
                    }
                    continue;
                }
                _ => continue,
            };
            for lane in cpu.map(Lane::Cpu).into_iter().chain(tid.map(Lane::Thread)) {
                lanes.entry(lane).or_default().tracing.push(moment);
            }
        }
        for Moments { tracing, switches } in lanes.values_mut() {
            tracing.sort_unstable();
            switches.sort_by_key(|(moment, _)| *moment);
        }
        Untraced(lanes)
    }
}

impl Untraced {
    /// Whether a thread may have run between `stop`, when the unit went off, and its next start.
    /// Only switches can show that none did. If it never starts again, they must show that one did.
    pub fn after(&self, lane: Lane, stop: u64) -> bool {
        let Some(Moments { tracing, switches }) = self.0.get(&lane) else {
            return false;
        };
        let restart = tracing.get(tracing.partition_point(|&moment| moment <= stop));
        let (before, after) = switches.split_at(switches.partition_point(|it| it.0 <= stop));
        let ran_on = restart.is_some() && before.last().is_none_or(|&(_, runs)| runs);
        let mut meanwhile = after.iter().take_while(|it| restart.is_none_or(|&at| it.0 < at));
        ran_on || meanwhile.any(|&(_, runs)| runs)
    }
}
