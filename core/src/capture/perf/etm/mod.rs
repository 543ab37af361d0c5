//! CoreSight trace, in which each AUX record is a run.

mod cutter;
mod units;

use super::AuxTrace;
use super::scan::Scan;
use crate::capture::Stream;
use crate::perfdata::{CsEtmInfo, CsEtmRegisters};
use crate::protocol::etm;
use crate::sideband::PerfClock;
use cutter::Cutter;
use units::TraceIds;

/// Timestamps are perf's counter only if every unit takes them from the virtual counter.
pub(super) fn clock(info: &CsEtmInfo, scan: &Scan) -> Option<PerfClock> {
    let converts = info.cpus.iter().all(|cpu| {
        matches!(cpu.registers, CsEtmRegisters::Etm4(it) if it.ts_source == Some(1))
            && etm::from_perf(cpu.registers).0.has_timestamps()
    });
    PerfClock::new(scan.time_conv.as_ref().filter(|_| converts)?)
}

pub(super) fn trace(info: &CsEtmInfo, scan: &Scan) -> AuxTrace {
    let mut trace = AuxTrace::default();
    if info.cpus.is_empty() {
        return trace;
    }
    let mut units = TraceIds::new(info, scan, &mut trace);
    for (&buffer_id, buffer) in &scan.buffers {
        let runs = Cutter::new(buffer_id, buffer, &mut units, &mut trace).runs(info, scan);
        trace.streams.extend((!runs.is_empty()).then_some(Stream { runs, ..Stream::default() }));
    }
    trace
}
