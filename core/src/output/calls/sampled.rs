//! A capture's samples by call chain, for the reports and stacks that trace otherwise gives.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::chains::{CONTEXT_KERNEL, CONTEXT_USER, is_context_marker};
use crate::capture::{Capture, Sampled};
use crate::file::printable;
use crate::flow::{Options, Report};
use crate::image::Location;
use crate::perfdata::sample_type::{CALLCHAIN, STACK_USER};
use crate::perfdata::{self, Attr, misc};
use crate::{Error, ErrorKind};

/// How many of the binaries that were not found are named.
const MAX_MISSING: usize = 5;

/// A longer one is damage, and sums of such would overflow.
const MAX_PERIOD: u64 = 1 << 40;

/// The two modes whose code a capture's mappings describe.
const CONTEXTS: [(u64, u16); 2] = [(CONTEXT_KERNEL, misc::KERNEL), (CONTEXT_USER, misc::USER)];

/// The samples of one event.
pub struct SampledChains {
    /// Its name, safe to print.
    pub event: String,
    /// Innermost first, with the sum of their samples' periods. A caller's place is in its call.
    pub chains: Vec<(Vec<Location>, u64)>,
    pub report: Report,
}

impl SampledChains {
    /// The samples of `event`; without one, those of the first event of a capture that has no trace
    /// unit. `None` if it is the trace that is to be counted.
    pub fn read(
        capture: &Capture,
        options: &Options,
        event: Option<&str>,
        with_callers: bool,
    ) -> Result<Option<Self>, Error> {
        if event.is_none() && !capture.sources.is_empty() {
            return Ok(None);
        }
        let mut samples = options.samples(capture).map_err(Error::input)?;
        let (hits, lost) = samples.sampled_and_lost();
        let name = |index: &usize| samples.events[*index].name.as_str();
        let mut names = Vec::from_iter(hits.iter().map(|index| printable(name(index))));
        names.dedup();
        // perf adds modifiers to a name, as in `cycles:u`.
        let bare = |index| name(index).rsplit_once(':').map(|(bare, _)| bare);
        let exact = hits.iter().find(|it| event.is_none_or(|event| name(it) == event));
        let Some(chosen) = exact.or_else(|| hits.iter().find(|it| bare(it) == event)) else {
            let selects = options.tid.is_some() || options.cpus.is_some() || options.time.is_some();
            let why = match (event.map(printable), names.join(", ")) {
                (None, _) if !selects => return Ok(None),
                (None, _) => "no sample is of the thread, CPUs and time asked for".into(),
                (Some(event), all) if all.is_empty() => format!("there are no samples of {event}"),
                (Some(event), all) => format!("there are no samples of {event}, only of {all}"),
            };
            let path = capture.path.display();
            let text = format!("{path}: {why}; `trace show events` lists the samples");
            return Err(Error::new(ErrorKind::Unavailable, text));
        };

        let (system, mut report) = (&*capture.system, Report::default());
        let mut periods = HashMap::<_, u64>::default();
        for sample in samples.iter().filter(|sample| sample.name == name(chosen)) {
            let Sampled::Event { record, .. } = sample.what else { continue };
            let space = system.space_of(sample.thread, sample.time);
            let sum = periods.entry((space, addresses(&record, with_callers))).or_default();
            *sum = sum.saturating_add(record.period.clamp(1, MAX_PERIOD));
            report.samples += 1;
        }
        let locate = |((space, addresses), period): ((_, Vec<Option<u64>>), u64)| {
            let locate = |at: Option<u64>| {
                at.map_or(Location::NOWHERE, |at| Location::of(system, space, at))
            };
            (addresses.into_iter().map(locate).collect(), period)
        };
        let chains = Vec::from_iter(periods.into_iter().map(locate));

        let chosen_name = printable(name(chosen));
        let warnings = [
            (event.is_none() && names.len() > 1).then(|| {
                let all = names.join(", ");
                format!("the samples are those of {chosen_name}; --event chooses among {all}")
            }),
            (lost != 0).then(|| format!("the kernel lost {lost} records; record with a larger -m")),
            lacks_callers(&samples.events[*chosen].attr).filter(|_| with_callers).map(String::from),
        ];
        report.warnings = std::mem::take(&mut samples.warnings);
        report.warnings.extend(warnings.into_iter().flatten().chain(missing_binaries(&chains)));
        Ok(Some(Self { event: chosen_name, chains, report }))
    }
}

/// Where a sample was taken, and the calls that led there. A guest's addresses are unknown ones.
fn addresses(record: &perfdata::SampleRecord, with_callers: bool) -> Vec<Option<u64>> {
    // Some recorders give no mode at all.
    let is_mapped = |mode| matches!(mode, 0 | misc::KERNEL | misc::USER);
    let mut addresses = vec![Some(record.ip).filter(|_| is_mapped(record.cpumode))];
    let (mut mode, mut is_first) = (Some(record.cpumode).filter(|&it| is_mapped(it)), true);
    for entry in record.callchain.iter().map(|it| it.get()).filter(|_| with_callers) {
        if is_context_marker(entry) {
            (mode, is_first) = (CONTEXTS.iter().find(|it| it.0 == entry).map(|it| it.1), true);
        } else if let Some(mode) = mode.filter(|_| entry != 0) {
            // Each mode's first address is where it was interrupted, and the rest are returned to.
            match std::mem::take(&mut is_first) {
                true if mode == record.cpumode || entry == record.ip => {}
                true => addresses.push(Some(entry)),
                false => addresses.push(Some(entry - 1)),
            }
        }
    }
    addresses
}

fn lacks_callers(attr: &Attr) -> Option<&'static str> {
    if attr.samples(STACK_USER) {
        return Some(
            "the samples' copies of the stack are not unwound; record with --call-graph fp",
        );
    }
    (!attr.samples(CALLCHAIN))
        .then_some("the samples have no call chains; record with `perf record -g`")
}

/// Those with the most samples first.
fn missing_binaries(chains: &[(Vec<Location>, u64)]) -> Vec<String> {
    let mut periods = HashMap::<&str, (u64, &Location)>::default();
    for (chain, period) in chains {
        for place in chain.iter().filter(|it| it.in_image().is_none() && it.function().is_none()) {
            let (sum, _) = periods.entry(place.file()).or_insert((0, place));
            *sum = sum.saturating_add(*period);
        }
    }
    let why = |(period, place): (u64, &Location)| Some((Reverse(period), place.why_missing()?));
    let mut missing = Vec::from_iter(periods.into_values().filter_map(why));
    missing.sort();
    let warn = |(_, why)| format!("some samples have no names, since {why}");
    missing.into_iter().take(MAX_MISSING).map(warn).collect()
}

/// Fails unless all `events` are the same. `None` stands for traced instructions.
pub fn check_alike<'a>(events: impl IntoIterator<Item = Option<&'a str>>) -> Result<(), Error> {
    let mut events = events.into_iter();
    let first = events.next().flatten();
    let Some(other) = events.find(|event| *event != first) else { return Ok(()) };
    let unit =
        |it: Option<&str>| it.map_or("traced instructions".into(), |it| format!("samples of {it}"));
    let text = format!(
        "{} and {} can be neither summed nor compared; give captures of one kind, or choose with --event",
        unit(first),
        unit(other)
    );
    Err(Error::new(ErrorKind::Unavailable, text))
}
