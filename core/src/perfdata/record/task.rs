//! Records about threads.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{kind, misc};
use crate::perfdata::bytes::{Fields, Put};

/// A thread and its process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
}

/// The body of FORK and EXIT.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Task {
    pub pid: u32,
    pub ppid: u32,
    pub tid: u32,
    pub ptid: u32,
    pub time: u64,
}

/// A thread got a name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Comm<'a> {
    pub pid: u32,
    pub tid: u32,
    pub name: &'a [u8],
    /// It got it from `exec`, which also drops the process's mappings.
    pub exec: bool,
}

impl<'a> Comm<'a> {
    pub(super) fn parse(misc: u16, mut fields: Fields<'a>) -> Option<Self> {
        let [pid, tid] = fields.get()?;
        Some(Self { pid, tid, name: fields.name(), exec: misc & misc::COMM_EXEC != 0 })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) -> u16 {
        out.put([self.pid, self.tid]);
        out.put_name(self.name);
        if self.exec { misc::COMM_EXEC } else { 0 }
    }
}

/// The thread in the record's `sample_id` came onto its CPU, or left it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Switch {
    pub out: bool,
    /// In SWITCH_CPU_WIDE, the next thread if `out`, and else the previous one.
    pub other: Option<Thread>,
}

impl Switch {
    pub(super) fn parse(kind: u32, misc: u16, mut fields: Fields) -> Option<Self> {
        let other = if kind == kind::SWITCH_CPU_WIDE { Some(fields.get()?) } else { None };
        Some(Self { out: misc & misc::SWITCH_OUT != 0, other })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) -> u16 {
        if let Some(other) = self.other {
            out.put(other);
        }
        if self.out { misc::SWITCH_OUT } else { 0 }
    }
}
