//! perf's event syntax, turned into what `perf_event_open` takes.
//!
//! A [`Catalog`] knows a machine's events: the kernel's generic names, each PMU's terms and
//! aliases in sysfs, the tracepoints, and any vendor's list that it is given.
//!
//! ```
//! use auxtrace::event::{Catalog, Sampling};
//!
//! let groups = Catalog::from_sysfs("no-sysfs").parse("{cpu-clock/freq=99/,faults}:u")?;
//! let [clock, faults] = &groups[0][..] else { unreachable!() };
//! assert_eq!(clock.sampling, Some(Sampling::Frequency(99)));
//! assert_eq!((faults.kind, faults.config[0]), (1, 2));
//! assert!(faults.modifiers.exclude_kernel);
//! # Ok::<(), auxtrace::event::Error>(())
//! ```

#[cfg(target_os = "linux")]
mod attr;
mod catalog;
mod error;
mod generic;
mod modifiers;
mod pmu;
mod syntax;
mod terms;
mod unit;
mod vendor;

use std::sync::Arc;

pub use catalog::{Catalog, Listed};
pub use error::Error;
pub(crate) use generic::generic_name;
pub use modifiers::Modifiers;
pub use pmu::{Field, Pmu};
pub use unit::why_no_trace_unit;

use crate::tracepoint::Tracepoint;

/// Events that the kernel schedules together. The first is the leader.
pub type Group = Vec<Event>;

/// When an event takes a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// After this many occurrences.
    Period(u64),
    /// This many times a second.
    Frequency(u64),
}

/// One encoded event. `None` in a setting leaves it to the recorder.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// As the user wrote it, or its `name=` term. A wildcard gives each match its own name.
    pub name: String,
    /// The PMU whose terms it takes, if sysfs has one.
    pub pmu: Option<Arc<Pmu>>,
    /// `perf_event_attr.type`.
    pub kind: u32,
    /// `config`, `config1`, `config2` and `config3`.
    pub config: [u64; 4],
    pub modifiers: Modifiers,
    /// From `period=` or `freq=`, which outrank the recorder's options.
    pub sampling: Option<Sampling>,
    /// The period to use if the user asks for none: a vendor's advice, or 1 for a tracepoint.
    pub default_period: Option<u64>,
    /// Bytes of the group leader's trace to attach to each sample.
    pub aux_sample_size: Option<u32>,
    /// The sink named with `@`. Its id is already in `config`.
    pub sink: Option<String>,
    pub tracepoint: Option<Tracepoint>,
    aux_output: bool,
    breakpoint_access: u32,
    call_graph: Option<bool>,
    inherit: Option<bool>,
    max_stack: Option<u16>,
    /// The bits of `config` that the user chose, directly or through an alias.
    chosen: [u64; 4],
}

impl Event {
    /// The value of one of the PMU's terms, or `None` if it has no such term.
    pub fn get(&self, term: &str) -> Option<u64> {
        Some(self.field(term).ok()?.extract(&self.config))
    }

    /// Whether the user chose this term's value, even if that is 0.
    pub fn is_set(&self, term: &str) -> bool {
        self.field(term).is_ok_and(|field| self.chosen[field.word] & field.mask != 0)
    }

    /// Sets a term, whatever the user chose.
    pub fn set(&mut self, term: &str, value: u64) -> Result<(), Error> {
        let field = self.field(term)?;
        if value > field.max() {
            return Err(Error::TooWide { term: term.to_owned(), value, max: field.max() });
        }
        field.insert(&mut self.config, value);
        Ok(())
    }

    /// Sets a term, unless the user chose its value or the PMU has no such term.
    pub fn set_default(&mut self, term: &str, value: u64) -> Result<(), Error> {
        if self.get(term).is_none() || self.is_set(term) {
            return Ok(());
        }
        self.set(term, value)
    }

    fn field(&self, term: &str) -> Result<Field, Error> {
        let field = self.pmu.as_ref().and_then(|pmu| pmu.field(term));
        field.ok_or_else(|| self.unknown_term(term, []))
    }
}
