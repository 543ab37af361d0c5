//! ETMv4 and ETE packets, with their compression undone.

use std::fmt::{self, Display, Formatter};

use auxtrace_flow::{Context, Outcomes};

/// An instruction address, with bit 0 set for IS1, which is T32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address(pub u64);

impl Address {
    pub fn value(self) -> u64 {
        self.0 & !1
    }

    pub fn is_t32(self) -> bool {
        self.0 & 1 != 0
    }
}

/// The state of the processing element.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PeContext {
    pub software: Context,
    pub aarch64: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    /// Not a packet: bytes that were passed over in search of an A-Sync.
    Unsynced,
    /// Not a packet: a reserved header, or a malformed payload.
    Bad,
    ASync,
    TraceInfo {
        /// How many P0 elements from before it are still uncommitted.
        speculative: u32,
        in_transaction: bool,
    },
    TraceOn,
    Discard,
    Overflow,
    Ignore,
    Atoms(Outcomes),
    Address(Address, Option<PeContext>),
    /// Empty if it says "as before" and there was none before.
    Context(Option<PeContext>),
    SourceAddress(Address),
    Q {
        instructions: Option<u32>,
        /// If absent, an Address packet follows.
        address: Option<Address>,
    },
    Exception {
        number: u16,
        /// The preferred return address.
        address: Option<Address>,
        context: Option<PeContext>,
        /// Whether the address is also the target of the P0 element before.
        is_target: bool,
    },
    ExceptionReturn,
    FunctionReturn,
    TransactionStart,
    TransactionCommit,
    TransactionFailure,
    Commit(u32),
    /// Cancel and Mispredict packets. The three parts apply in this order.
    Resolve {
        atoms: Outcomes,
        cancel: u32,
        mispredict: bool,
    },
    Timestamp {
        ticks: u64,
        cycles: Option<u64>,
    },
    TimestampMarker,
    CycleCount {
        cycles: Option<u64>,
        commit: u32,
    },
    Event(u8),
    Instrumentation {
        level: u8,
        value: u64,
    },
    /// Conditional instruction trace and data synchronization marks, which do not affect the flow.
    Auxiliary(&'static str),
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:x}{}", self.value(), if self.is_t32() { " T32" } else { "" })
    }
}

impl Display for PeContext {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Context { context_id, vmid, level, security, .. } = self.software;
        write!(f, "AArch{} {security:?}", if self.aarch64 { 64 } else { 32 })?;
        write!(f, "{}{}", Labelled("EL", level), Labelled("vmid=", vmid))?;
        write!(f, "{}", Labelled("context-id=", context_id))
    }
}

/// A label and a value after a space, if there is a value.
pub struct Labelled<T>(pub &'static str, pub Option<T>);

impl<T: Display> Display for Labelled<T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.1.as_ref().map_or(Ok(()), |value| write!(f, " {}{value}", self.0))
    }
}

fn letters(mut atoms: Outcomes) -> Labelled<String> {
    let letters = std::iter::from_fn(|| atoms.pop()).map(|taken| if taken { 'E' } else { 'N' });
    Labelled("", Some(letters.collect::<String>()).filter(|letters| !letters.is_empty()))
}

impl Display for Packet {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let flag = |name, set: bool| Labelled("", set.then_some(name));
        let count = |label, count: u32| Labelled(label, (count != 0).then_some(count));
        match *self {
            Packet::Unsynced => write!(f, "(not synchronised)"),
            Packet::Bad => write!(f, "(unknown packet)"),
            Packet::ASync => write!(f, "A-Sync"),
            Packet::TraceInfo { speculative, in_transaction } => {
                let state = flag("in transaction", in_transaction);
                write!(f, "Trace Info{}{state}", count("speculative=", speculative))
            }
            Packet::TraceOn => write!(f, "Trace On"),
            Packet::Discard => write!(f, "Discard"),
            Packet::Overflow => write!(f, "Overflow"),
            Packet::Ignore => write!(f, "Ignore"),
            Packet::Atoms(atoms) => write!(f, "Atom{}", letters(atoms)),
            Packet::Address(address, context) => {
                write!(f, "Address {address}{}", Labelled("", context))
            }
            Packet::Context(context) => write!(f, "Context{}", Labelled("", context)),
            Packet::SourceAddress(address) => write!(f, "Source Address {address}"),
            Packet::Q { instructions, address } => {
                write!(f, "Q{}{}", Labelled("instructions=", instructions), Labelled("", address))
            }
            Packet::Exception { number, address, context, is_target } => {
                write!(f, "Exception {number}{}", Labelled("return to ", address))?;
                write!(f, "{}{}", flag("(a branch target)", is_target), Labelled("", context))
            }
            Packet::ExceptionReturn => write!(f, "Exception Return"),
            Packet::FunctionReturn => write!(f, "Function Return"),
            Packet::TransactionStart => write!(f, "Transaction Start"),
            Packet::TransactionCommit => write!(f, "Transaction Commit"),
            Packet::TransactionFailure => write!(f, "Transaction Failure"),
            Packet::Commit(count) => write!(f, "Commit {count}"),
            Packet::Resolve { atoms, cancel: 0, .. } => write!(f, "Mispredict{}", letters(atoms)),
            Packet::Resolve { atoms, cancel, mispredict } => {
                write!(f, "Cancel {cancel}{}{}", letters(atoms), flag("mispredict", mispredict))
            }
            Packet::Timestamp { ticks, cycles } => {
                write!(f, "Timestamp {ticks}{}", Labelled("cycles=", cycles))
            }
            Packet::TimestampMarker => write!(f, "Timestamp Marker"),
            Packet::CycleCount { cycles, commit } => {
                write!(f, "Cycle Count{}{}", Labelled("", cycles), count("commit=", commit))
            }
            Packet::Event(mask) => write!(f, "Event {mask:04b}"),
            Packet::Instrumentation { level, value } => {
                write!(f, "Instrumentation EL{level} {value:x}")
            }
            Packet::Auxiliary(name) => f.write_str(name),
        }
    }
}
