//! Whose code the trace is in.

/// Names one arrangement of code in memory: a process at some moment, say, or one exception level.
///
/// The value is the [`Memory`](crate::Memory)'s own. A space never changes: new mappings make a new space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Space(pub u64);

impl Space {
    /// That of virtual machines. No memory may use this value, or the next, for the host.
    pub const GUEST: Self = Self(u64::MAX - 1);
    /// It holds no code, as either the host or a guest may be running.
    pub const UNKNOWN_MACHINE: Self = Self(u64::MAX - 2);

    #[inline]
    pub fn is_host(self) -> bool {
        self != Self::GUEST && self != Self::UNKNOWN_MACHINE
    }
}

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
pub enum HostOrGuest {
    #[default]
    Host,
    Guest,
    /// Trace was lost while they took turns.
    Unknown,
}

impl HostOrGuest {
    /// The space of its code, unless it is the host, which has many.
    pub fn space(self) -> Option<Space> {
        match self {
            HostOrGuest::Host => None,
            HostOrGuest::Guest => Some(Space::GUEST),
            HostOrGuest::Unknown => Some(Space::UNKNOWN_MACHINE),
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
    pub machine: HostOrGuest,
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
    /// The scheduler gets it back in the next [`SwitchHint`].
    pub slice: SliceId,
}

impl Default for Scope {
    fn default() -> Self {
        Self {
            thread: Thread::UNKNOWN,
            space: Space::default(),
            until: u64::MAX,
            slice: SliceId::default(),
        }
    }
}

/// Which of the threads that took turns on a CPU is running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SliceId {
    pub index: u32,
    /// The flow came into sight about the time of the switch to it, which may be yet to come.
    pub is_early: bool,
}

impl SliceId {
    /// The slice so many switches ago, if that is certain.
    pub(crate) fn before(self, switches: usize) -> Option<Self> {
        let index = self.index.checked_sub(switches.try_into().ok()?)?;
        (!self.is_early).then_some(Self { index, ..self })
    }
}

/// What the flow shows of who is running, where the trace does not name threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct SwitchHint {
    /// That of the scope so far.
    pub slice: SliceId,
    /// The flow is at the [thread switch](crate::Memory::thread_switch).
    pub is_switch: bool,
    /// The flow is lost or has been untraced, so it may have passed there unseen.
    pub is_unseen: bool,
    /// The time has just been read, so it does not lag.
    pub is_timestamp: bool,
}

/// Knows who ran on one trace source.
pub trait Scheduler {
    /// Asked whenever the context changes, tracing starts, or the time reaches [`Scope::until`].
    ///
    /// The answer, `until` included, should be the same for every time at which it holds: chunks
    /// decoded in parallel only join up if they agree on it.
    fn scope(&self, context: &Context, time: Time) -> Scope;

    /// The same, for flow that has been followed up to here. Also asked at a thread switch or a gap.
    fn scope_after(&self, _hint: SwitchHint, context: &Context, time: Time) -> Scope {
        self.scope(context, time)
    }
}

/// The same scope all the time.
impl Scheduler for Scope {
    fn scope(&self, _: &Context, _: Time) -> Scope {
        *self
    }
}
