//! AUXTRACE_INFO for `intel_pt`.

use super::bytes::{Fields, Put};

/// How Intel PT was set up. The `_bit` and `_bits` fields are masks over the event's `config`.
/// Older recorders stop after `per_cpu_mmaps` or a later field; the rest then reads as zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IntelPtInfo {
    pub pmu_type: u32,
    pub time_shift: u64,
    pub time_mult: u64,
    pub time_zero: u64,
    pub cap_user_time_zero: bool,
    pub tsc_bit: u64,
    pub noretcomp_bit: u64,
    /// 0 none, 1 the `sched_switch` tracepoint, 2 SWITCH records, 3 SWITCH_CPU_WIDE records.
    pub have_sched_switch: u64,
    pub snapshot: bool,
    pub per_cpu_mmaps: bool,
    pub mtc_bit: u64,
    pub mtc_freq_bits: u64,
    pub tsc_ctc_numerator: u64,
    pub tsc_ctc_denominator: u64,
    pub cyc_bit: u64,
    pub max_non_turbo_ratio: u64,
    /// The address filters as the kernel was given them, or nothing.
    pub filter: String,
    pub cap_event_trace: bool,
}

impl IntelPtInfo {
    pub(super) fn parse(mut fields: Fields) -> Option<Self> {
        let [pmu_type, time_shift, time_mult, time_zero, cap_zero] = fields.get::<[u64; 5]>()?;
        let [tsc_bit, noretcomp_bit, have_sched_switch, snapshot, per_cpu] = fields.get()?;
        let mut word = || fields.get::<u64>().unwrap_or(0);
        let mut info = Self {
            pmu_type: pmu_type as u32,
            time_shift,
            time_mult,
            time_zero,
            cap_user_time_zero: cap_zero != 0,
            tsc_bit,
            noretcomp_bit,
            have_sched_switch,
            snapshot: snapshot != 0,
            per_cpu_mmaps: per_cpu != 0,
            mtc_bit: word(),
            mtc_freq_bits: word(),
            tsc_ctc_numerator: word(),
            tsc_ctc_denominator: word(),
            cyc_bit: word(),
            max_non_turbo_ratio: word(),
            ..Self::default()
        };
        let filter_len = word();
        if filter_len != 0 {
            info.filter = String::from_utf8_lossy(fields.bytes(filter_len)?).into_owned();
            fields.bytes(8 - filter_len % 8)?;
        }
        info.cap_event_trace = fields.get().is_some_and(|cap: u64| cap != 0);
        Some(info)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put([
            self.pmu_type.into(),
            self.time_shift,
            self.time_mult,
            self.time_zero,
            self.cap_user_time_zero.into(),
            self.tsc_bit,
            self.noretcomp_bit,
            self.have_sched_switch,
            self.snapshot.into(),
            self.per_cpu_mmaps.into(),
            self.mtc_bit,
            self.mtc_freq_bits,
            self.tsc_ctc_numerator,
            self.tsc_ctc_denominator,
            self.cyc_bit,
            self.max_non_turbo_ratio,
            self.filter.len() as u64,
        ]);
        if !self.filter.is_empty() {
            out.put_name(self.filter.as_bytes());
        }
        out.put(u64::from(self.cap_event_trace));
    }
}
