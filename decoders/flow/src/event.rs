//! What a trace says besides the path.

use crate::Cause;

/// Something that happened between two ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A reading of the trace's clock.
    Time(u64),
    /// Core cycles since the last such event.
    Cycles(u64),
    /// Tracing starts, or starts again, at this address.
    TraceOn(u64),
    /// Tracing stops. Only Intel PT says so.
    TraceOff,
    /// A system call; the program goes on at this address afterwards.
    SystemCall(u64),
    /// An interrupt, fault or trap came before the instruction at `address` retired.
    Exception {
        /// The protocol's own number for it.
        number: Option<u16>,
        /// Where the flow was interrupted.
        address: u64,
    },
    /// A handler returns.
    ExceptionReturn,
    /// A transfer that has a name of its own, such as a far call or a VM exit.
    Far {
        /// As the architecture names it.
        name: &'static str,
        /// Whether the next event is the same transfer, as the system call, exception or return
        /// that it is to the flow.
        restated: bool,
    },
    /// The next event happened at this address.
    Address(u64),
    /// A hardware transaction begins or ends.
    Transaction(Transaction),
    /// A value that the program wrote to the trace, by `PTWRITE` or `TRCIT`.
    Value(u64),
    /// A mask of the trace unit's own programmable events.
    Trigger(u8),
    /// The core changes its speed, sleeps or wakes.
    Power(Power),
    /// CR3 is loaded with this address.
    PageTable(u64),
    /// The virtual machine whose VMCS is at this address becomes the current one.
    VirtualMachine(u64),
    /// Intel's event trace names an interrupt, VM exit or the like.
    Control {
        /// Its kind.
        name: &'static str,
        /// The interrupt's or exception's vector, where there is one.
        vector: u8,
    },
    /// A detail of the `Control` event that follows, such as a page fault's address.
    ControlData {
        /// What it is.
        name: &'static str,
        /// Its value.
        value: u64,
    },
    /// A gap begins.
    Gap(Cause),
}

impl Event {
    /// The clock's reading, if this is one.
    #[inline]
    #[doc(hidden)]
    pub fn time(self) -> Option<u64> {
        if let Event::Time(ticks) = self { Some(ticks) } else { None }
    }
}

/// The life of a hardware transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transaction {
    /// It begins.
    Start,
    /// It succeeds.
    Commit,
    /// It fails, and what it did is undone.
    Abort,
}

/// A change in a core's speed or sleep. C-states are numbered as in their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Power {
    /// The core runs at this multiple of the bus clock.
    Ratio(u8),
    /// `MWAIT` asks for a sleep.
    Wait {
        /// From EAX.
        hints: u8,
        /// From ECX.
        extensions: u8,
    },
    /// The core enters a C-state, perhaps by the hardware's own choice.
    Sleep {
        /// The C-state.
        state: u8,
        /// Its sub-state.
        sub_state: u8,
        /// Whether the hardware chose it.
        hardware: bool,
    },
    /// Execution stops.
    Halt,
    /// The core leaves a C-state.
    Wake {
        /// The one that it was in.
        last_state: u8,
        /// The deepest of this sleep.
        deepest_state: u8,
        /// A mask: 1 an interrupt, 2 a timer, 4 a store to a monitored address, 8 the hardware.
        reason: u8,
    },
}
