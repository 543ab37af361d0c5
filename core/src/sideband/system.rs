//! What decoding and the outputs ask of the traced machine, whatever kind of capture describes it.

use std::ops::Range;
use std::sync::Arc;

use auxtrace_flow::{Context, Memory, Scope, Space, SwitchHint, Thread, Time};

use crate::file::Bytes;
use crate::image::{Binary, Location};

/// Code that a process had mapped.
#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    /// The file offset of the first address.
    pub offset: u64,
    pub binary: Arc<Binary>,
    /// Whether it is the kernel's, and so in every process.
    pub kernel: bool,
}

impl Mapping {
    /// Whether the code at `address`, which lies in `mapping` or in none, is the kernel's.
    pub fn is_kernel(mapping: Option<&Self>, address: u64) -> bool {
        mapping.map_or(KernelSpace::UPPER_HALF.contains(address), |it| it.kernel)
    }

    pub fn locate(self, address: u64) -> Location {
        let offset = address.wrapping_sub(self.addresses.start).wrapping_add(self.offset);
        Location::new(self.binary, offset)
    }
}

/// The addresses that are taken for the kernel's where no record of a mapping says whose they are.
#[derive(Clone, Copy)]
pub struct KernelSpace {
    /// A 32-bit kernel lies from here up to 4 GiB.
    low_start: u64,
}

impl Default for KernelSpace {
    fn default() -> Self {
        Self::UPPER_HALF
    }
}

impl KernelSpace {
    /// That of every 64-bit kernel.
    pub const UPPER_HALF: Self = Self::starting_at(1 << 63);

    pub const fn starting_at(low_start: u64) -> Self {
        Self { low_start }
    }

    #[inline]
    pub fn contains(self, address: u64) -> bool {
        address >> 63 != 0 || (self.low_start..1 << 32).contains(&address)
    }
}

impl Location {
    pub(crate) fn of(system: &dyn System, space: Space, address: u64) -> Self {
        system.mapping(space, address).map_or(Self::NOWHERE, |mapping| mapping.locate(address))
    }

    /// Within the call that returns to an address, if that is known.
    pub(crate) fn of_call(system: &dyn System, space: Space, return_to: Option<u64>) -> Self {
        return_to.map_or(Self::NOWHERE, |address| Self::of(system, space, address.wrapping_sub(1)))
    }
}

/// A process that never runs, and holds mappings that many inherit.
#[derive(Clone, Copy)]
pub struct Template {
    /// Its own, and below 2²¹: the version of its last mapping.
    pub number: u32,
    pub(super) process: u32,
}

/// A process, for a reader of perf.data: a copy of a template, with more mappings.
pub struct Fork {
    pub template: Option<Template>,
    pub mappings: Vec<Mapping>,
}

/// The traced machine: who ran where and when, and what was mapped.
pub trait System: Memory + Send {
    /// [`Scheduler::scope`](auxtrace_flow::Scheduler::scope), for one source in the run with this
    /// id. It is called at every sync point and system call, so it must be quick.
    fn scope(&self, run: usize, source: usize, context: &Context, time: Time) -> Scope;

    /// [`Scheduler::scope_after`](auxtrace_flow::Scheduler::scope_after), likewise.
    fn scope_after(
        &self,
        _hint: SwitchHint,
        run: usize,
        source: usize,
        context: &Context,
        time: Time,
    ) -> Scope {
        self.scope(run, source, context, time)
    }

    /// The ids of all the threads that a source can have run in the runs with these ids, if that is
    /// known without decoding them.
    fn tids(&self, _source: usize, _runs: &[usize]) -> Option<Vec<i32>> {
        None
    }

    /// What is mapped at an address, whether or not its file was found.
    fn mapping(&self, space: Space, address: u64) -> Option<Mapping>;

    /// Like [`mapping`](Self::mapping), but where the code was read from a copy of the running
    /// kernel, it is that of vmlinux, if that is found.
    fn linked_mapping(&self, space: Space, address: u64) -> Option<Mapping> {
        self.mapping(space, address)
    }

    /// What a reader of perf.data that knows of a process as it was in `known`, or not at all, must
    /// be told, in order, to find the code of `space`. The kernel's come with a `known` of `None`.
    fn mappings_since(&self, known: Option<Space>, space: Space) -> Vec<Mapping>;

    /// Takes the place of [`mappings_since`](Self::mappings_since) for a process that is new to the
    /// reader and has inherited much.
    fn fork(&self, _known: Option<Space>, _space: Space) -> Option<Fork> {
        None
    }

    /// A template that a [`Fork`] names. One that is a copy of none has the kernel's mappings too.
    fn template(&self, _template: Template) -> Option<Fork> {
        None
    }

    /// Every binary that the trace may need; the traced program first.
    fn binaries(&self) -> Vec<Arc<Binary>>;

    /// A thread's name while it ran in `space`.
    fn name(&self, _thread: Thread, _space: Space) -> Option<&[u8]> {
        None
    }

    /// When the thread that had these ids at `time` exited, if that is known on the trace's clock.
    fn exit_time(&self, _thread: Thread, _time: u64) -> Option<u64> {
        None
    }

    /// Whether the thread that had these ids at a tick of the trace's clock, or else last, exited.
    fn has_exited(&self, _thread: Thread, _ticks: Option<u64>) -> bool {
        false
    }

    /// The name of the clock that the trace's time converts to, if it does.
    fn clock(&self) -> Option<&str> {
        None
    }

    /// The trace's time on that clock. Without such a clock, the ticks as they are.
    fn nanoseconds(&self, ticks: u64) -> u64 {
        ticks
    }

    /// The code of a thread at a time on the records' clock, as for one of its samples.
    fn space_of(&self, _thread: Thread, _time: Option<u64>) -> Space {
        Space::default()
    }

    /// The perf.data file that this was read from, if any, and then its `data.N` parts. They hold
    /// the samples of other events, and the features.
    fn perf_data(&self) -> &[Bytes] {
        &[]
    }
}
