//! perf's event syntax, turned into what `perf_event_open` takes.
//!
//! A [`Catalog`] knows a machine's events: the kernel's generic names, each PMU's terms and
//! aliases in sysfs, the tracepoints, and any vendor's list that it is given.
//!
//! ```
//! use auxtrace::event::Catalog;
//!
//! let groups = Catalog::system().parse("{cpu-clock/freq=99/,faults}:u")?;
//! let [clock, faults] = &groups[0][..] else { unreachable!() };
//! assert_eq!(faults.name(), "faults");
//! # #[cfg(target_os = "linux")] {
//!
//! let mut attr = Default::default();
//! clock.configure(&mut attr);
//! assert_eq!((attr.sample_period, attr.freq(), attr.exclude_kernel()), (99, 1, 1));
//! # }
//! # Ok::<(), auxtrace::event::Error>(())
//! ```

// Much of it serves only the recorder.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[cfg(target_os = "linux")]
mod attr;
mod catalog;
mod encode;
mod error;
mod modifiers;
mod pmu;
mod syntax;
mod terms;
mod unit;
mod vendor;

use std::sync::Arc;

pub use catalog::{Catalog, Listed};
pub use error::Error;
use modifiers::Modifiers;
pub use pmu::Pmu;
pub(crate) use pmu::TRACE_UNITS;
use pmu::TermFormat;

use crate::tracepoint::Tracepoint;

/// Events that the kernel schedules together. The first is the leader.
pub type Group = Vec<Event>;

/// When an event takes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sampling {
    /// After this many occurrences.
    Period(u64),
    /// This many times a second.
    Frequency(u64),
}

/// What `aux-action` does to the trace, as bits of `perf_event_attr.aux_action`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AuxAction {
    /// On the trace unit itself.
    StartPaused = 1,
    Pause = 2,
    Resume = 4,
}

/// One encoded event.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub(crate) name: String,
    /// The PMU whose terms it takes, if sysfs has one.
    pub(crate) pmu: Option<Arc<Pmu>>,
    /// `perf_event_attr.type`.
    kind: u32,
    /// `config`, `config1`, `config2` and `config3`.
    pub(crate) config: [u64; 4],
    pub(crate) modifiers: Modifiers,
    /// From `period=` or `freq=`, which outrank the recorder's options.
    pub(crate) sampling: Option<Sampling>,
    /// The period to use if the user asks for none: a vendor's advice, or 1 for a tracepoint.
    pub(crate) default_period: Option<u64>,
    /// Bytes of the group leader's trace to attach to each sample.
    pub(crate) aux_sample_size: Option<u32>,
    /// The sink named with `@`. Its id is already in `config`.
    pub(crate) sink: Option<String>,
    pub(crate) tracepoint: Option<Tracepoint>,
    pub(crate) aux_action: Option<AuxAction>,
    /// Whether it leads the part of a written group that is for another kind of CPU.
    pub(crate) is_split_off: bool,
    aux_output: bool,
    breakpoint_access: u32,
    call_graph: Option<bool>,
    inherit: Option<bool>,
    max_stack: Option<u16>,
    /// The bits of `config` that the user chose, directly or through an alias.
    chosen: [u64; 4],
}

impl Event {
    /// As it was written, or its `name=` term. A wildcard gives each match its own name.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_trace(&self) -> bool {
        self.pmu.as_ref().is_some_and(|pmu| pmu.is_trace_unit())
    }

    /// Whether the kernel takes it only in a group that a trace unit leads.
    pub(crate) fn acts_on_trace(&self) -> bool {
        self.aux_output || matches!(self.aux_action, Some(AuxAction::Pause | AuxAction::Resume))
    }

    /// The PMU of the kind of CPU that counts it.
    pub(crate) fn core(&self) -> Option<&Pmu> {
        self.pmu.as_deref().filter(|pmu| pmu.is_core())
    }

    /// The value of one of the PMU's terms, or `None` if it has no such term.
    pub(crate) fn get(&self, term: &str) -> Option<u64> {
        Some(self.field(term).ok()?.extract(&self.config))
    }

    /// Whether the user chose this term's value, even if that is 0.
    fn is_set(&self, term: &str) -> bool {
        self.field(term).is_ok_and(|field| self.chosen[field.word] & field.mask != 0)
    }

    /// Sets a term, whatever the user chose.
    pub(crate) fn set(&mut self, term: &str, value: u64) -> Result<(), Error> {
        let field = self.field(term)?;
        if value > field.max() {
            return Err(Error::too_wide(term, value, field.max()));
        }
        field.insert(&mut self.config, value);
        Ok(())
    }

    /// Sets a term, unless the user chose its value or the PMU has no such term.
    pub(crate) fn set_default(&mut self, term: &str, value: u64) -> Result<(), Error> {
        if self.get(term).is_none() || self.is_set(term) {
            return Ok(());
        }
        self.set(term, value)
    }

    fn field(&self, term: &str) -> Result<TermFormat, Error> {
        let field = self.pmu.as_ref().and_then(|pmu| pmu.field(term));
        field.ok_or_else(|| self.unknown_term(term, []))
    }
}
