//! Whose code the trace is in.

use crate::Space;

/// Arm's security states.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Security {
    #[default]
    NonSecure,
    Secure,
    Realm,
    Root,
}

/// Whether the traced system itself is running, or a virtual machine on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Machine {
    #[default]
    Host,
    Guest,
    /// Trace was lost while they took turns.
    Unknown,
}

impl Machine {
    /// The space of its code, unless it is the host, which has many.
    pub fn space(self) -> Option<Space> {
        match self {
            Machine::Host => None,
            Machine::Guest => Some(Space::GUEST),
            Machine::Unknown => Some(Space::UNKNOWN_MACHINE),
        }
    }
}

/// What the trace itself says about the running software. Intel PT gives only the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub context_id: Option<u32>,
    pub vmid: Option<u32>,
    /// Arm's exception level, where the protocol gives it.
    pub level: Option<u8>,
    pub security: Security,
    pub machine: Machine,
}

/// The trace's own clock: ETM timestamps, or the TSC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Time {
    #[default]
    Unknown,
    At(u64),
    /// Tracing has paused since this reading, for who knows how long.
    After(u64),
}

impl Time {
    /// The latest reading.
    pub fn ticks(self) -> Option<u64> {
        match self {
            Time::Unknown => None,
            Time::At(ticks) | Time::After(ticks) => Some(ticks),
        }
    }
}

/// A thread, by Linux's numbers; -1 stands for an unknown one, as in perf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Thread {
    /// Its process.
    pub pid: i32,
    /// The thread itself.
    pub tid: i32,
}

impl Thread {
    /// For flow of which the capture does not say who ran it.
    pub const UNKNOWN: Self = Self { pid: -1, tid: -1 };
}

/// Who is running, and in which code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope {
    pub thread: Thread,
    pub space: Space,
    /// The tick of the trace's clock at which this may stop being true.
    pub until: u64,
}

impl Default for Scope {
    fn default() -> Self {
        Self { thread: Thread::UNKNOWN, space: Space::default(), until: u64::MAX }
    }
}

/// Knows who ran on one trace source.
pub trait Scheduler {
    /// Asked whenever the context changes, tracing starts, or the time reaches [`Scope::until`].
    ///
    /// The answer, `until` included, should be the same for every time at which it holds: chunks
    /// decoded in parallel only join up if they agree on it.
    fn scope(&self, context: &Context, time: Time) -> Scope;
}

/// The same scope all the time.
impl Scheduler for Scope {
    fn scope(&self, _: &Context, _: Time) -> Scope {
        *self
    }
}
