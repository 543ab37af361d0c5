//! What each term between the slashes does to an event.

use super::pmu::WORDS;
use super::syntax::{self, Term};
use super::{AuxAction, Error, Event, Pmu, Sampling};
use crate::perfdata::generic;

/// The terms that every event takes, beside `config` to `config3`.
const COMMON: [&str; 10] = [
    "name",
    "period",
    "freq",
    "call-graph",
    "max-stack",
    "inherit",
    "no-inherit",
    "aux-action",
    "aux-output",
    "aux-sample-size",
];

impl Event {
    /// Whether `name` is a term on this PMU, rather than the name of an event.
    pub(super) fn is_term(pmu: &Pmu, name: &str) -> bool {
        let is_raw = generic::raw(name).is_some() && !pmu.aliases.contains_key(name);
        let is_common = COMMON.contains(&name) || WORDS.contains(&name);
        is_raw || is_common || name.starts_with('@') || pmu.field(name).is_some()
    }

    /// Applies the terms that an alias or a vendor's name stands for.
    pub(super) fn apply_alias(&mut self, alias: &str, user: &[Term]) -> Result<(), Error> {
        for term in syntax::terms(alias) {
            if term.value == Some("?") {
                if !user.iter().any(|given| given.name == term.name) {
                    let expected = format!("a value for this event: add `{}=N`", term.name);
                    return Err(Error::value(term.name, expected));
                }
            } else if term.name == "period" {
                self.default_period = Some(term.number()?);
            } else {
                self.apply(&[term])?;
            }
        }
        Ok(())
    }

    /// Applies terms: whole words first, so that a field can change part of one.
    pub(super) fn apply(&mut self, terms: &[Term]) -> Result<(), Error> {
        let mut fields = Vec::new();
        for term in terms {
            match self.whole_word(term)? {
                Some((word, value)) => (self.config[word], self.chosen[word]) = (value, u64::MAX),
                None => fields.push(term),
            }
        }
        fields.into_iter().try_for_each(|term| self.apply_one(term))
    }

    fn whole_word(&self, term: &Term) -> Result<Option<(usize, u64)>, Error> {
        if let Some(word) = WORDS.iter().position(|word| *word == term.name) {
            return Ok(Some((word, term.number()?)));
        }
        let may_be_raw = term.value.is_none() && self.get(term.name).is_none();
        let raw = generic::raw(term.name).filter(|_| may_be_raw);
        Ok(raw.map(|config| (0, config)))
    }

    fn apply_one(&mut self, term: &Term) -> Result<(), Error> {
        match term.name {
            "name" => match term.value {
                Some(name) if !name.is_empty() => self.name = name.to_owned(),
                _ => return Err(Error::value("name", "a value, as in `name=misses`")),
            },
            "period" => self.sampling = Some(Sampling::Period(rate(term)?)),
            "freq" => self.sampling = Some(Sampling::Frequency(rate(term)?)),
            "call-graph" => match term.value {
                Some("fp") => self.call_graph = Some(true),
                Some("no") => self.call_graph = Some(false),
                _ => return Err(Error::value("call-graph", "the value `fp` or `no`")),
            },
            "max-stack" => self.max_stack = Some(at_most(term, u16::MAX.into())? as u16),
            "inherit" => self.inherit = Some(at_most(term, 1)? == 1),
            "no-inherit" => self.inherit = Some(at_most(term, 1)? == 0),
            "aux-action" => self.aux_action = Some(aux_action(term, self.is_trace())?),
            "aux-output" => self.aux_output = at_most(term, 1)? == 1,
            // A whole sample must fit a record's 16-bit size.
            "aux-sample-size" => self.aux_sample_size = Some(at_most(term, 60 * 1024)? as u32),
            name => match name.strip_prefix('@') {
                Some(sink) => self.choose_sink(sink)?,
                None => {
                    self.field(name)?;
                    self.choose(name, term.number()?)?;
                }
            },
        }
        Ok(())
    }

    fn choose(&mut self, term: &str, value: u64) -> Result<(), Error> {
        let field = self.field(term)?;
        // A generic event's number is the kernel's, and has none of the PMU's fields.
        if let (generic::HARDWARE | generic::CACHE, Some(pmu)) = (self.kind, &self.pmu) {
            let expected = format!("one of the PMU's own events, as in {}/event=…/", pmu.name);
            return Err(Error::value(term, expected));
        }
        self.chosen[field.word] |= field.mask;
        self.set(term, value)
    }

    /// The kernel takes an unknown id for the default sink, so the name is checked here.
    fn choose_sink(&mut self, name: &str) -> Result<(), Error> {
        let sinks = self.pmu.iter().flat_map(|pmu| &pmu.sinks);
        let Some((_, &id)) = sinks.clone().find(|(sink, _)| *sink == name) else {
            let valid: Vec<&str> = sinks.map(|(sink, _)| sink.as_str()).collect();
            let hint = match valid.is_empty() {
                true => "this PMU has no sinks".to_owned(),
                false => format!("valid sinks: {}", valid.join(", ")),
            };
            return Err(Error::unknown("sink", name, valid, &hint));
        };
        self.sink = Some(name.to_owned());
        self.choose("sinkid", id)
    }

    /// `names` are further events that the term may have been meant to name.
    pub(super) fn unknown_term<'a>(
        &'a self,
        name: &str,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Error {
        let pmu = self.pmu.as_deref();
        let fields = pmu.iter().flat_map(|pmu| pmu.fields.keys());
        let aliases = pmu.iter().flat_map(|pmu| pmu.aliases.keys());
        let valid: Vec<&str> = (fields.map(String::as_str).chain(WORDS).chain(COMMON)).collect();
        let hint = format!("valid terms: {}", valid.join(", "));
        let candidates = valid.into_iter().chain(aliases.map(String::as_str));
        Error::unknown("term", name, candidates.chain(names), &hint)
    }
}

fn aux_action(term: &Term, is_trace: bool) -> Result<AuxAction, Error> {
    match (term.value, is_trace) {
        (Some("start-paused"), true) => Ok(AuxAction::StartPaused),
        (Some("pause"), false) => Ok(AuxAction::Pause),
        (Some("resume"), false) => Ok(AuxAction::Resume),
        _ => Err(Error::value(
            term.name,
            "the value `start-paused` on a trace unit, or `pause` or `resume` on another event",
        )),
    }
}

fn at_most(term: &Term, max: u64) -> Result<u64, Error> {
    match term.number()? {
        value if value <= max => Ok(value),
        value => Err(Error::too_wide(term.name, value, max)),
    }
}

/// A period or a frequency. With 0 there would be no samples, and the kernel refuses bit 63.
fn rate(term: &Term) -> Result<u64, Error> {
    match at_most(term, u64::MAX >> 1)? {
        rate if rate > 0 && term.value.is_some() => Ok(rate),
        _ => Err(Error::value(term.name, "a value of 1 or more")),
    }
}
