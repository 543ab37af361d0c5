//! The packets of ETMv3 and PTM, with their compressed fields made whole.

use std::fmt::{self, Display, Formatter};

use auxtrace_flow::{Isa, Outcomes, Security};

#[derive(Clone, Copy, Debug)]
pub enum Packet {
    /// Bytes before an A-Sync.
    Unsynced,
    /// Zeros that are more than an A-Sync needs.
    Padding,
    /// The first byte of what is no packet.
    Bad,
    ASync,
    ISync(ISync),
    /// PTM's Atom, or ETMv3's P-header, which may hold only cycles.
    Atoms(Outcomes),
    Branch(Branch),
    WaypointUpdate(Target),
    /// `None` while the upper bits are unknown, or if the trace unit does not know the time.
    Timestamp(Option<u64>),
    CycleCount,
    ContextId(u32),
    Vmid(u8),
    ExceptionEntry,
    ExceptionReturn,
    Trigger,
    Ignore,
    /// Any of ETMv3's data trace.
    Data,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstructionSet {
    #[default]
    A32,
    T32,
    ThumbEE,
    Jazelle,
}

impl InstructionSet {
    /// `None` if it is not decoded.
    pub fn isa(self) -> Option<Isa> {
        match self {
            Self::A32 => Some(Isa::A32),
            Self::T32 => Some(Isa::T32),
            Self::ThumbEE | Self::Jazelle => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target {
    pub address: u32,
    pub set: InstructionSet,
}

/// The core's mode, as far as it picks the code.
#[derive(Clone, Copy, Debug)]
pub struct PeState {
    pub security: Security,
    /// `None` if it has not changed.
    pub hyp: Option<bool>,
}

#[derive(Clone, Copy, Debug)]
pub struct Branch {
    pub target: Target,
    pub exception: Option<u16>,
    /// The newest instruction did not complete.
    pub cancel: bool,
    pub state: Option<PeState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncReason {
    Periodic,
    TraceOn,
    Overflow,
    DebugExit,
}

#[derive(Clone, Copy, Debug)]
pub struct ISync {
    pub reason: SyncReason,
    /// The next instruction. `None` if only data is traced.
    pub target: Option<Target>,
    /// The address of a load or store that was still running when tracing started.
    pub in_progress: Option<u32>,
    pub context_id: Option<u32>,
    pub state: PeState,
}

impl Display for Packet {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Packet::Unsynced => f.write_str("not synchronized"),
            Packet::Padding => f.write_str("padding"),
            Packet::Bad => f.write_str("bad packet"),
            Packet::ASync => f.write_str("A-Sync"),
            Packet::ISync(sync) => write!(f, "I-Sync {sync}"),
            Packet::Atoms(Outcomes::NONE) => f.write_str("Wait"),
            Packet::Atoms(mut atoms) => {
                f.write_str("Atom ")?;
                std::iter::from_fn(|| atoms.pop())
                    .try_for_each(|executed| f.write_str(if executed { "E" } else { "N" }))
            }
            Packet::Branch(branch) => write!(f, "Branch Address {branch}"),
            Packet::WaypointUpdate(target) => write!(f, "Waypoint Update {target}"),
            Packet::Timestamp(Some(ticks)) => write!(f, "Timestamp {ticks}"),
            Packet::Timestamp(None) => f.write_str("Timestamp unknown"),
            Packet::CycleCount => f.write_str("Cycle Count"),
            Packet::ContextId(id) => write!(f, "Context ID {id}"),
            Packet::Vmid(id) => write!(f, "VMID {id}"),
            Packet::ExceptionEntry => f.write_str("Exception Entry"),
            Packet::ExceptionReturn => f.write_str("Exception Return"),
            Packet::Trigger => f.write_str("Trigger"),
            Packet::Ignore => f.write_str("Ignore"),
            Packet::Data => f.write_str("Data"),
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:x} {:?}", self.address, self.set)
    }
}

impl Display for PeState {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let hyp = if self.hyp == Some(true) { " Hyp" } else { "" };
        write!(f, "{:?}{hyp}", self.security)
    }
}

impl Display for Branch {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}", self.target)?;
        optional(f, "", self.state)?;
        optional(f, "exception=", self.exception)?;
        optional(f, "", self.cancel.then_some("cancel"))
    }
}

impl Display for ISync {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:?}", self.reason)?;
        optional(f, "", self.target)?;
        write!(f, " {}", self.state)?;
        optional(f, "context=", self.context_id)?;
        optional(f, "in-progress=", self.in_progress.map(|a| format!("{a:x}")))
    }
}

pub fn optional(f: &mut Formatter, label: &str, value: Option<impl Display>) -> fmt::Result {
    value.map_or(Ok(()), |value| write!(f, " {label}{value}"))
}
