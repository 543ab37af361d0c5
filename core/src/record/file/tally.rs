//! Counts what was saved and lost, and says what to change.

use bytesize::ByteSize;

use crate::perfdata::{Aux, Record, kind};
use crate::record::buffers::RingBuffers;
use crate::record::plan::{EventPlan, EventRole};
use crate::record::{Mode, Report, Warning};

const THROTTLE: u32 = perf_event_open_sys::bindings::PERF_RECORD_THROTTLE;
const LARGEST_RECORD: usize = u16::MAX as usize;

#[derive(Default)]
pub struct RecordCounts {
    pub report: Report,
    /// The most bytes of records that waited in a ring.
    pub fullest: usize,
    runs: u64,
    /// Runs that ended at once, though there was room.
    refused: u64,
    incomplete: u64,
    throttled: u64,
    /// Samples that were lost though their ring had room.
    dropped: u64,
    /// Whether the trace unit was ever started.
    started: bool,
}

impl RecordCounts {
    /// Counts a record.
    ///
    /// Below the position `crowded_from` the ring had room, so a run that is cut before its first
    /// byte was refused by the sink.
    pub fn count(&mut self, record: &Record, crowded_from: u64) {
        match *record {
            Record::Aux(aux) => {
                let is_refusal = aux.size == 0 && aux.offset < crowded_from;
                self.runs += 1;
                self.incomplete +=
                    u64::from(aux.has(Aux::PARTIAL | Aux::COLLISION) && !aux.has(Aux::OVERWRITE));
                match aux.has(Aux::TRUNCATED) {
                    true if is_refusal => self.refused += 1,
                    true => self.report.overflows += 1,
                    false => {}
                }
            }
            Record::ItraceStart(_) => self.started = true,
            Record::Lost { count, .. } => self.report.lost_records += count,
            Record::Other { kind: THROTTLE, .. } => self.throttled += 1,
            Record::Other { kind: kind::LOST_SAMPLES, body, .. } => {
                self.dropped += body.first_chunk().copied().map_or(0, u64::from_ne_bytes);
            }
            _ => {}
        }
    }

    /// Reports every loss. The events are off. Says whether the losses that only the descriptors
    /// count are of samples that were dropped, rather than of records that found a ring full.
    pub fn conclude(
        &mut self,
        plan: &EventPlan,
        buffers: &RingBuffers,
        warn: &mut dyn FnMut(Warning),
    ) -> bool {
        let [records, trace] =
            [buffers.sizes.records, buffers.sizes.trace].map(|it| ByteSize(it as u64));
        if self.report.overflows > 0 {
            warn(Warning::Overflowed {
                overflows: self.report.overflows,
                runs: self.runs,
                size: trace,
            });
        }

        // A LOST record appears only once there is room again, so the descriptors know best.
        let mut losses = Vec::new();
        for (event, descriptors) in plan.events.iter().zip(&buffers.events) {
            let what = match event.role {
                EventRole::Samples => format!("samples of {}", event.name),
                EventRole::Trace => "records that say where trace starts and ends".into(),
                EventRole::Sideband => "records of mappings, threads or context switches".into(),
            };
            if event.attr.pinned() != 0 && descriptors.iter().any(|it| it.has_failed()) {
                warn(Warning::Unpinned(event.name.clone()));
            }
            losses.push((descriptors.iter().filter_map(|it| it.lost()).sum::<u64>(), what));
        }
        let known: u64 = losses.iter().map(|(count, _)| count).sum();
        losses.push((self.report.lost_records.saturating_sub(known), "records".into()));
        // Some kernels also count samples that they dropped for other reasons.
        let had_room =
            self.report.lost_records == 0 && self.fullest + LARGEST_RECORD < buffers.sizes.records;
        if had_room {
            self.dropped += known;
        } else {
            self.report.lost_records = self.report.lost_records.max(known);
            for (count, what) in losses.into_iter().filter(|(count, _)| *count > 0) {
                warn(Warning::Lost { count, what, size: records });
            }
        }
        self.report.lost_records += self.dropped;

        let refused = if self.report.trace_bytes > 0 { self.refused } else { 0 };
        for (count, warning) in [
            (refused, Warning::SinkBusy as fn(u64) -> Warning),
            (self.incomplete, Warning::Incomplete),
            (self.dropped, Warning::Dropped),
            (self.throttled, Warning::Throttled),
        ] {
            if count > 0 {
                warn(warning(count));
            }
        }
        had_room
    }

    /// Why a trace unit gave nothing, the likeliest cause first.
    pub fn why_no_trace(&self, plan: &EventPlan) -> Vec<String> {
        let (trace, unit) = (plan.trace_event(), plan.unit.as_ref());
        let sink = unit.and_then(|unit| unit.sink());
        if self.refused > 0 {
            let holder = sink.unwrap_or("the trace unit".into());
            return vec![format!(
                "{holder} is busy: another recorder, or a session started through sysfs, holds it. \
                 End that, or choose another sink"
            )];
        } else if self.report.overflows > 0 {
            return vec![
                "the buffer was too small to take any: choose a larger one with `-m ,SIZE`".into(),
            ];
        } else if matches!(plan.mode, Mode::Samples { .. }) && self.report.samples == 0 {
            return vec!["no sample was taken: sample more often, with -c or -F".into()];
        } else if !self.started && self.runs == 0 {
            return vec!["the target never ran on a traced CPU while the recording lasted".into()];
        }
        let mut causes = Vec::new();
        if trace.is_some_and(|trace| trace.attr.aux_action != 0) {
            causes.push("it started paused, and no event with `aux-action=resume` occurred".into());
        }
        if let Some(filter) = trace.and_then(|trace| trace.filter.as_ref()) {
            causes.push(format!("no code ran within `{filter}`: try without the filter"));
        }
        causes.push(match trace.is_some_and(|trace| trace.attr.exclude_user() != 0) {
            true => "only the kernel was traced, and it did not run: add the `u` modifier".into(),
            false => "the target did not run at a traced level, or is a set-user-ID program".into(),
        });
        causes.extend(match sink {
            Some(sink) => vec![
                format!("{sink} is not connected to the CPUs that ran: choose another with @SINK"),
                "the firmware forbids trace (see mgmt/trcauthstatus), or powers the units down"
                    .into(),
            ],
            None => vec![
                "the CPU cannot trace while KVM is in use, or a hypervisor hides the trace".into(),
            ],
        });
        causes
    }
}
