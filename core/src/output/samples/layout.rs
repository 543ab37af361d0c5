//! The events of the output file, and how a sample of each is written.
//!
//! All events share one sample layout, which AutoFDO needs. No record has a `sample_id` trailer, so
//! perf keeps the file's order: it is the true one even where the trace has no time.

use crate::capture::{Capture, KernelSpace};
use crate::flow::Stretch;
use crate::perfdata::sample_type::{
    ADDR, BRANCH_STACK, CALLCHAIN, CPU, ID, IP, PERIOD, RAW, TID, TIME,
};
use crate::perfdata::{
    Attr, BranchEntry, Features, NONE, PerfReader, RecordedEvent, SampleId, SampleRecord,
};
use crate::perfdata::{attr_flag::EXCLUDE_KERNEL, branch_sample_type, feature, misc};

/// What a sample counts. The value is the event's id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Counter {
    Instructions = 1,
    Branches = 2,
    Transactions,
    Ptwrite,
    Mwait,
    Pwre,
    Exstop,
    Pwrx,
    Cbr,
}

impl Counter {
    /// The event's name, type and config.
    fn event(self) -> (&'static str, u32, u64) {
        // PERF_TYPE_*, with PERF_COUNT_HW_* and PERF_SYNTH_INTEL_*.
        const HARDWARE: u32 = 0;
        const SYNTH: u32 = 1 << 31;
        match self {
            Self::Instructions => ("instructions", HARDWARE, 1),
            Self::Branches => ("branches", HARDWARE, 4),
            Self::Transactions => ("transactions", HARDWARE, 1),
            Self::Ptwrite => ("ptwrite", SYNTH, 0),
            Self::Mwait => ("mwait", SYNTH, 1),
            Self::Pwre => ("pwre", SYNTH, 2),
            Self::Exstop => ("exstop", SYNTH, 3),
            Self::Pwrx => ("pwrx", SYNTH, 4),
            Self::Cbr => ("cbr", SYNTH, 5),
        }
    }
}

/// Whose a sample is, and when and where it was taken.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub id: SampleId,
    in_guest: bool,
}

pub struct SampleLayout<'a> {
    pub capture: &'a Capture,
    pub events: Vec<RecordedEvent>,
    /// Of branch stacks.
    pub depth: usize,
    /// Of call chains.
    pub chain_depth: usize,
    pub kernel: KernelSpace,
}

impl<'a> SampleLayout<'a> {
    /// Each counter comes with its period.
    pub fn new(capture: &'a Capture, counters: &[(Counter, u64)], depth: usize) -> Self {
        let flag = |set: bool, bits: u64| if set { bits } else { 0 };
        let each_branch = counters.contains(&(Counter::Branches, 1));
        let sample_type = IP
            | TID
            | ID
            | CPU
            | PERIOD
            | flag(capture.has_timestamps(), TIME)
            | flag(counters.iter().any(|it| it.0.event().1 != 0), RAW)
            | flag(each_branch, ADDR)
            | flag(depth != 0, BRANCH_STACK);
        // Unless told that the kernel was left out, `perf report` warns that its map is missing.
        let is_user = |event: &RecordedEvent| event.attr.has_flag(EXCLUDE_KERNEL);
        let is_user_only = input(capture).is_some_and(|input| input.events().iter().all(is_user));
        let event = |&(counter, sample_period): &(Counter, u64)| {
            let (name, kind, config) = counter.event();
            let branch_sample_type = flag(depth != 0, branch_sample_type::ANY);
            let attr = Attr {
                kind,
                config,
                sample_period,
                sample_type,
                branch_sample_type,
                flags: flag(is_user_only, EXCLUDE_KERNEL),
                ..Attr::default()
            };
            RecordedEvent { attr, ids: vec![counter as u64], name: name.into() }
        };
        let events = counters.iter().map(event).collect();
        Self { capture, events, depth, chain_depth: 0, kernel: capture.kernel_space() }
    }

    /// Gives the samples call chains, unless their depth is 0.
    pub fn with_chains(mut self, chain_depth: usize) -> Self {
        for event in self.events.iter_mut().filter(|_| chain_depth != 0) {
            event.attr.sample_type |= CALLCHAIN;
        }
        Self { chain_depth, ..self }
    }

    pub fn attr(&self) -> &Attr {
        &self.events[0].attr
    }

    /// The most bytes that one sample takes.
    pub fn sample_bytes(&self) -> u64 {
        72 + (self.depth * size_of::<BranchEntry>() + self.chain_depth * 8) as u64
    }

    pub fn stamp(&self, stretch: &Stretch, ticks: Option<u64>) -> Stamp {
        let id = SampleId {
            pid: stretch.thread.pid.cast_unsigned(),
            tid: stretch.thread.tid.cast_unsigned(),
            time: ticks.map_or(0, |ticks| self.capture.system.nanoseconds(ticks)),
            cpu: self.capture.sources[stretch.source].cpu.unwrap_or(NONE),
            id: 0,
        };
        Stamp { id, in_guest: !stretch.space.is_host() }
    }

    /// perf looks for a sample only among the mappings of its own mode, so both go by this.
    #[inline]
    pub fn is_kernel(&self, address: u64) -> bool {
        self.kernel.contains(address)
    }

    /// Appends a sample, once its counter, stamp and mode are filled in.
    #[inline]
    pub fn write(&self, counter: Counter, stamp: Stamp, sample: SampleRecord, out: &mut Vec<u8>) {
        let id = SampleId { id: counter as u64, ..stamp.id };
        let cpumode =
            if stamp.in_guest { misc::GUEST_KERNEL } else { cpumode(self.is_kernel(sample.ip)) };
        SampleRecord { id, cpumode, ..sample }.encode(self.attr(), out);
    }

    /// What the capture says of the machine that it came from. Where it does not name the
    /// architecture, that depends on whether any 64-bit code ran.
    pub fn features(&self, ran_64_bit: bool) -> Features<'static> {
        use feature::{ARCH, CMDLINE, CPUDESC, CPUID, HOSTNAME, NRCPUS, OSRELEASE};
        let (sources, mut features) = (&self.capture.sources, Features::default());
        if let Some(architecture) = self.capture.architecture(ran_64_bit) {
            features.set_string(ARCH, architecture);
        }
        let cpus =
            sources.iter().filter_map(|source| source.cpu).max().unwrap_or(0).saturating_add(1);
        features.set_cpu_counts(cpus, cpus);
        let input = input(self.capture);
        for kept in [HOSTNAME, OSRELEASE, ARCH, NRCPUS, CPUDESC, CPUID, CMDLINE] {
            if let Some(bytes) = input.as_ref().and_then(|input| input.features().get(kept)) {
                features.set(kept, bytes.to_vec());
            }
        }
        features
    }
}

fn input(capture: &Capture) -> Option<PerfReader<'_>> {
    PerfReader::new(capture.system.perf_data().first()?).ok()
}

pub fn cpumode(kernel: bool) -> u16 {
    if kernel { misc::KERNEL } else { misc::USER }
}
