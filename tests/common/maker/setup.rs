//! The machine and the recording, and the header that describes them.

use auxtrace::internals::perfdata::{
    Attr, AuxtraceInfo, CsEtmCpu, CsEtmInfo, CsEtmRegisters, Etm4Registers, Features, HwId,
    IntelPtInfo, RecordedEvent, TimeConv, attr_flag, feature, sample_type,
};
use auxtrace_synth::{Arch, etm, pt};

use super::Samples;

pub const TRACE_EVENT: u64 = 1;
pub const SIDEBAND_EVENT: u64 = 2;
const PMU_TYPE: u32 = 8;
/// With more CPUs than this, trace ids of `0x10 + 2 * cpu` run out.
const FIXED_IDS: u32 = 48;

// Masks over Intel PT's `attr.config`.
const PT_BRANCH: u64 = 1 | 1 << 13;
const PT_CYC: u64 = 1 << 1;
const PT_MTC: u64 = 1 << 9;
const PT_TSC: u64 = 1 << 10;
const PT_NORETCOMP: u64 = 1 << 11;
const PT_MTC_PERIOD: u64 = 0xf << 14;

/// The trace's clock ticks at 2 GHz.
pub const CLOCK: TimeConv = TimeConv {
    shift: 10,
    mult: 512,
    zero: 5_000_000,
    cycles: 0,
    mask: 0,
    cap_user_time_zero: true,
    cap_user_time_short: false,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// Each CPU has a sink of its own, with frames.
    Own,
    /// All CPUs write frames to one sink. The last of them to stop gets the trace.
    Shared,
    /// Each CPU writes bare ETE.
    Trbe,
}

#[derive(Clone, Debug)]
pub enum Unit {
    Etm(etm::Options, Sink),
    /// With no filter.
    Pt(pt::Options),
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub unit: Unit,
    pub cpus: u32,
    /// A buffer for each CPU, with time; or else one for each thread, without.
    pub per_cpu: bool,
    /// The buffers are drained, as AUXTRACE records, when they hold this many bytes in all.
    pub drain_at: usize,
    /// Whether the sideband event's samples are laid out unlike the trace event's.
    pub mixed_layouts: bool,
    /// Whether the kernel is traced too. Its mapping is for the caller to add.
    pub kernel: bool,
    /// Whether a counter and a tracepoint are recorded too.
    pub samples: Option<Samples>,
    pub seed: u64,
}

impl Setup {
    /// As `perf record --per-thread`, on four CPUs.
    pub fn per_thread(unit: Unit) -> Self {
        Self {
            unit,
            cpus: 4,
            per_cpu: false,
            drain_at: 1 << 17,
            mixed_layouts: false,
            kernel: false,
            samples: None,
            seed: 0,
        }
    }

    /// As perf records by default. It turns timestamps on.
    pub fn per_cpu(mut unit: Unit, cpus: u32) -> Self {
        match &mut unit {
            Unit::Etm(options, _) => options.timestamps = true,
            Unit::Pt(options) => options.timing = options.timing.max(pt::Timing::Tsc),
        }
        Self { cpus, per_cpu: true, ..Self::per_thread(unit) }
    }

    pub(super) fn trace_id(&self, cpu: u32) -> u8 {
        match self.cpus {
            ..=FIXED_IDS => 0x10 + 2 * cpu as u8,
            _ => 1 + (cpu % 0x6f) as u8,
        }
    }

    /// The record that tells a CPU's trace id, where the header cannot.
    pub(super) fn hw_id(&self, cpu: u32) -> Option<HwId> {
        let sink = match self.unit {
            Unit::Etm(_, Sink::Own) => cpu,
            Unit::Etm(_, Sink::Shared) => 0,
            _ => return None,
        };
        (self.cpus > FIXED_IDS).then(|| HwId::coresight(self.trace_id(cpu), Some(0x1000 + sink)))
    }

    pub(super) fn events(&self) -> Vec<RecordedEvent> {
        use attr_flag::*;
        use sample_type::*;
        let only_if = |wanted: bool, bits: u64| if wanted { bits } else { 0 };
        let (name, config) = match self.unit {
            Unit::Etm(options, _) => (
                "cs_etm//u",
                only_if(options.cycle_counts != etm::CycleCounts::Off, 1 << 12)
                    | only_if(options.thread_id != etm::ThreadId::None, 1 << 14)
                    | only_if(options.timestamps, 1 << 28)
                    | only_if(options.return_stack > 0, 1 << 29),
            ),
            Unit::Pt(ref options) => (
                "intel_pt//u",
                PT_BRANCH
                    | only_if(options.timing >= pt::Timing::Tsc, PT_TSC)
                    | only_if(options.timing >= pt::Timing::Mtc, PT_MTC)
                    | only_if(options.timing >= pt::Timing::Cyc, PT_CYC)
                    | only_if(!options.return_compression, PT_NORETCOMP)
                    | u64::from(pt::MTC_PERIOD) << PT_MTC_PERIOD.trailing_zeros(),
            ),
        };
        let trace = Attr {
            kind: PMU_TYPE,
            config,
            sample_period: 1,
            sample_type: IP | TID | IDENTIFIER | only_if(self.per_cpu, TIME | CPU),
            flags: only_if(!self.kernel, EXCLUDE_KERNEL)
                | EXCLUDE_HV
                | SAMPLE_ID_ALL
                | only_if(self.per_cpu, INHERIT),
            ..Attr::default()
        };
        let (software, dummy) = (1, 9);
        let tracking =
            MMAP | MMAP2 | COMM | COMM_EXEC | TASK | only_if(self.per_cpu, CONTEXT_SWITCH);
        let sideband = Attr {
            kind: software,
            config: dummy,
            sample_type: trace.sample_type | only_if(self.mixed_layouts, STREAM_ID | PERIOD | ADDR),
            flags: trace.flags | tracking,
            ..trace
        };
        let event = |attr, id, name: &str| RecordedEvent { attr, ids: vec![id], name: name.into() };
        let mut events =
            vec![event(trace, TRACE_EVENT, name), event(sideband, SIDEBAND_EVENT, "dummy:u")];
        events.extend(self.samples.iter().flat_map(|samples| samples.events(trace)));
        events
    }

    pub(super) fn auxtrace_info(&self) -> AuxtraceInfo {
        match self.unit {
            Unit::Etm(options, _) => AuxtraceInfo::CsEtm(self.cs_etm_info(options)),
            Unit::Pt(_) => AuxtraceInfo::IntelPt(self.intel_pt_info()),
        }
    }

    fn intel_pt_info(&self) -> IntelPtInfo {
        let switch_records = 2;
        IntelPtInfo {
            pmu_type: PMU_TYPE,
            time_shift: CLOCK.shift,
            time_mult: CLOCK.mult,
            time_zero: CLOCK.zero,
            cap_user_time_zero: true,
            tsc_bit: PT_TSC,
            noretcomp_bit: PT_NORETCOMP,
            have_sched_switch: if self.per_cpu { switch_records } else { 0 },
            per_cpu_mmaps: self.per_cpu,
            mtc_bit: PT_MTC,
            mtc_freq_bits: PT_MTC_PERIOD,
            tsc_ctc_numerator: pt::TSC_PER_CTC.into(),
            tsc_ctc_denominator: 1,
            cyc_bit: PT_CYC,
            max_non_turbo_ratio: pt::CORE_RATIO.into(),
            ..IntelPtInfo::default()
        }
    }

    fn cs_etm_info(&self, options: etm::Options) -> CsEtmInfo {
        let registers = options.registers();
        let cpu = |cpu| CsEtmCpu {
            cpu,
            registers: CsEtmRegisters::Etm4(Etm4Registers {
                trcconfigr: registers.trcconfigr,
                trctraceidr: (0x10 + 2 * cpu) & 0x7f,
                trcidr0: registers.trcidr0,
                trcidr1: registers.trcidr1,
                trcidr2: registers.trcidr2,
                trcidr8: registers.trcidr8,
                trcauthstatus: 0xcc,
                trcdevarch: options.ete.then_some(registers.trcdevarch),
                ts_source: self.per_cpu.then_some(1),
            }),
        };
        CsEtmInfo {
            version: if self.cpus > FIXED_IDS { 2 } else { 1 },
            pmu_type: PMU_TYPE,
            snapshot: false,
            cpus: (0..self.cpus).map(cpu).collect(),
        }
    }

    pub(super) fn features(&self) -> Features<'static> {
        let mut features = Features::default();
        let (arch, pmu) = match self.unit.arch() {
            Arch::A64 => ("aarch64", "cs_etm"),
            Arch::X86_64 => ("x86_64", "intel_pt"),
        };
        features.set_string(feature::HOSTNAME, "emulated");
        features.set_string(feature::ARCH, arch);
        features.set_cpu_counts(self.cpus, self.cpus);
        features.set_pmu_mappings(&[(1, "software"), (PMU_TYPE, pmu)]);
        if self.samples.is_some() {
            features.set(feature::TRACING_DATA, Samples::tracing_data());
        }
        features
    }
}

impl Unit {
    /// A plain ETMv4 on each CPU, with a sink of its own.
    pub fn etm() -> Self {
        Unit::Etm(etm::Options::default(), Sink::Own)
    }

    /// As perf sets it up.
    pub fn pt() -> Self {
        Unit::Pt(pt::Options::default())
    }

    pub fn arch(&self) -> Arch {
        match self {
            Unit::Etm(..) => Arch::A64,
            Unit::Pt(_) => Arch::X86_64,
        }
    }
}
