//! Finds what the names in an event string mean on one machine.

use std::sync::Arc;

use super::syntax::{self, EventText, GroupText, Term};
use super::vendor::VendorEvent;
use super::{Catalog, Error, Event, Group, Modifiers, Pmu, TRACE_UNITS};
use crate::perfdata::generic;

impl Catalog {
    /// Encodes the argument of one `-e`. An event outside braces is a group of one.
    pub fn parse(&self, text: &str) -> Result<Vec<Group>, Error> {
        let mut groups = Vec::new();
        for GroupText { events, modifiers } in syntax::parse(text)? {
            let mut members = Vec::new();
            for event in &events {
                members.extend(self.encode(event, modifiers.unwrap_or_default())?);
            }
            match modifiers {
                Some(_) => groups.extend(split_by_core(members)),
                None => groups.extend(members.into_iter().map(|event| vec![event])),
            }
        }
        // The kernel takes these two from a leader only.
        for member in groups.iter_mut().flat_map(|group| group.iter_mut().skip(1)) {
            (member.modifiers.pinned, member.modifiers.exclusive) = (false, false);
        }
        Ok(groups)
    }

    fn encode(&self, text: &EventText, group_modifiers: &str) -> Result<Vec<Event>, Error> {
        let (name, letters) = self.split_modifiers(text);
        let mut terms = text.terms.clone().unwrap_or_default();
        let mut events = match self.pmus().find(|pmu| pmu.name == name && text.terms.is_some()) {
            Some(pmu) => vec![self.on_pmu(pmu, &mut terms)?],
            None if name.starts_with("mem:") => vec![breakpoint(name)?],
            None if name.contains(':') => self.tracepoints(name)?,
            None => self.named(name, &terms)?,
        };
        if events.is_empty() {
            return Err(self.unknown_name(name, text.terms.is_some()));
        }
        let several = events.len() > 1;
        for event in &mut events {
            event.name = match (&event.tracepoint, &event.pmu) {
                (Some(tracepoint), _) => text.whole.replacen(name, &tracepoint.to_string(), 1),
                (_, Some(pmu)) if several => format!("{}/{name}/{letters}", pmu.name),
                _ => text.whole.to_owned(),
            };
            event.apply(&terms)?;
            let pmu = event.pmu.as_ref();
            let max_precise = pmu.and_then(|pmu| pmu.caps.get("max_precise")?.parse().ok());
            event.modifiers =
                Modifiers::parse(&letters, group_modifiers, max_precise.unwrap_or(0).min(3))?;
        }
        Ok(events)
    }

    /// Tells `cycles:u` from `sched:sched_switch`, and `mem:0x10:w` from `mem:0x10:u`.
    fn split_modifiers<'a>(&self, text: &EventText<'a>) -> (&'a str, String) {
        let ends_in_modifiers = |(name, last): &(&str, &str)| match name.strip_prefix("mem:") {
            Some(_) => !last.starts_with(['r', 'w', 'x']),
            None => {
                let is_event = || self.named(name, &[]).map_or(true, |found| !found.is_empty());
                name.contains(':') || Modifiers::resemble(last) || is_event()
            }
        };
        let split = text.head.rsplit_once(':').filter(ends_in_modifiers);
        let (name, letters) = split.unwrap_or((text.head, ""));
        (name, [letters, text.modifiers].concat())
    }

    /// `pmu/terms/`. The terms that name events are applied and taken out, so that the rest
    /// override them wherever they stand.
    fn on_pmu(&self, pmu: &Arc<Pmu>, terms: &mut Vec<Term>) -> Result<Event, Error> {
        let mut event = blank(Some(pmu), pmu.kind, 0);
        let given = std::mem::take(terms);
        for term in &given {
            let name = match (term.name, term.value) {
                ("event", Some(name)) if name.starts_with(char::is_alphabetic) => name,
                (name, None | Some("1")) if !Event::is_term(pmu, name) => name,
                _ => {
                    terms.push(*term);
                    continue;
                }
            };
            if let Some(alias) = self.alias(pmu, name)? {
                event.apply_alias(alias, &given)?;
            } else if let Some((kind @ (generic::HARDWARE | generic::CACHE), config)) =
                generic::find(name).filter(|_| pmu.is_core())
            {
                event = self.generic_on(Some(pmu), kind, config);
            } else {
                let vendor = self.vendor.iter().filter(|event| event.is_on(pmu));
                return Err(event.unknown_term(name, vendor.map(|event| event.name.as_str())));
            }
        }
        if given.len() - terms.len() > 1 {
            return Err(Error::value(&pmu.name, "the name of one event at a time"));
        }
        Ok(event)
    }

    /// The terms that `name` stands for on a PMU, from a vendor's list or else from sysfs.
    fn alias<'a>(&'a self, pmu: &'a Pmu, name: &str) -> Result<Option<&'a str>, Error> {
        let mut vendor = self.vendor.iter();
        let Some(event) = vendor.find(|e| e.name.eq_ignore_ascii_case(name) && e.is_on(pmu)) else {
            let mut aliases = pmu.aliases.iter();
            let alias = aliases.find(|(alias, _)| alias.eq_ignore_ascii_case(name));
            return Ok(alias.map(|(_, terms)| terms.as_str()));
        };
        event
            .terms
            .as_deref()
            .map(Some)
            .map_err(|why| Error::list(&event.file, format!("`{name}` cannot be encoded: {why}")))
    }

    /// A name without a PMU: one event for each PMU that has it.
    fn named(&self, name: &str, terms: &[Term]) -> Result<Vec<Event>, Error> {
        let generic = generic::find(name);
        let mut events = Vec::new();
        // An alias such as `read` is not the raw event 0xead.
        if generic.is_none_or(|(kind, _)| kind == generic::RAW) {
            for pmu in self.pmus() {
                if let Some(alias) = self.alias(pmu, name)? {
                    let mut event = blank(Some(pmu), pmu.kind, 0);
                    event.apply_alias(alias, terms)?;
                    events.push(event);
                }
            }
        }
        let is_unplaced = |e: &VendorEvent| e.unit.is_none() && e.name.eq_ignore_ascii_case(name);
        if generic.is_none() && self.cores().count() > 1 && self.vendor.iter().any(is_unplaced) {
            let choices = self.cores().map(|pmu| format!("{}/{name}/", pmu.name));
            let choices = Vec::from_iter(choices).join(" or ");
            let expected = format!("the kind of CPU that its list is for: {choices}");
            return Err(Error::value(name, expected));
        }
        if let Some((kind, config)) = generic.filter(|_| events.is_empty()) {
            let cores = self.cores().filter(|_| kind != generic::SOFTWARE);
            events.extend(cores.map(|pmu| self.generic_on(Some(pmu), kind, config)));
            if events.is_empty() {
                events.push(self.generic_on(None, kind, config));
            }
        }
        Ok(events)
    }

    fn cores(&self) -> impl Iterator<Item = &Arc<Pmu>> {
        self.pmus().filter(|pmu| pmu.is_core())
    }

    /// Where CPUs differ, a generic event says in the top of `config` which kind it is for.
    fn generic_on(&self, pmu: Option<&Arc<Pmu>>, kind: u32, config: u64) -> Event {
        match pmu.filter(|_| self.cores().count() > 1) {
            Some(core) if kind == generic::RAW => blank(pmu, core.kind, config),
            Some(core) => blank(pmu, kind, config | u64::from(core.kind) << 32),
            None => blank(pmu, kind, config),
        }
    }

    fn tracepoints(&self, pattern: &str) -> Result<Vec<Event>, Error> {
        let tracefs = self.tracefs()?;
        let found = tracefs.find(pattern)?;
        if found.is_empty() {
            let hint = "`trace list tracepoint` shows this kernel's";
            let names = tracefs.find("*:*")?.into_iter().map(|it| it.to_string());
            return Err(Error::unknown("tracepoint", pattern, names, hint));
        }
        let events = found.into_iter().map(|tracepoint| Event {
            kind: generic::TRACEPOINT,
            config: [tracepoint.id, 0, 0, 0],
            default_period: Some(1),
            tracepoint: Some(tracepoint),
            ..Event::default()
        });
        Ok(events.collect())
    }

    fn unknown_name(&self, name: &str, has_terms: bool) -> Error {
        if let (true, Err(why)) = (TRACE_UNITS.contains(&name), self.trace_unit_for(Some(name))) {
            return why;
        }
        let mut vendor = self.vendor.iter();
        if let Some(event) = vendor.find(|event| event.name.eq_ignore_ascii_case(name)) {
            return Error::list(
                &event.file,
                format!("this machine has no PMU that counts `{name}`"),
            );
        }
        let pmus: Vec<&str> = self.pmus().map(|pmu| pmu.name.as_str()).collect();
        let aliases = self.pmus().flat_map(|pmu| pmu.aliases.keys().cloned());
        let mut valid: Vec<String> = self.list().into_iter().flat_map(|e| e.names).collect();
        valid.retain(|name| !name.contains('/'));
        valid.extend(aliases);
        if has_terms {
            valid.extend(pmus.iter().map(|pmu| pmu.to_string()));
            let hint = format!("this machine's PMUs: {}", pmus.join(", "));
            return Error::unknown("PMU or event", name, valid, &hint);
        }
        valid.extend(pmus.iter().map(|pmu| format!("{pmu}//")));
        let hint = match name.contains(['.', '_']) && self.vendor.is_empty() {
            true => "a CPU's own names need its vendor's JSON list (--event-list)",
            false => "`trace list` shows this machine's",
        };
        Error::unknown("event", name, valid, hint)
    }
}

fn blank(pmu: Option<&Arc<Pmu>>, kind: u32, config: u64) -> Event {
    Event { pmu: pmu.cloned(), kind, config: [config, 0, 0, 0], ..Event::default() }
}

/// `mem:ADDRESS[/LENGTH][:ACCESS]`.
fn breakpoint(text: &str) -> Result<Event, Error> {
    let bad = || {
        let form = "the form mem:ADDRESS[/LENGTH][:ACCESS], with ACCESS r, w, rw or x";
        Error::value(text, form)
    };
    let rest = text.trim_start_matches("mem:");
    let (place, access) = rest.split_once(':').unwrap_or((rest, "rw"));
    let (breakpoint_access, usual_length) = match access {
        "r" => (1, "4"),
        "w" => (2, "4"),
        "rw" | "wr" => (3, "4"),
        "x" if cfg!(target_arch = "aarch64") => (4, "4"),
        "x" => (4, "8"),
        _ => return Err(bad()),
    };
    let (address, length) = place.split_once('/').unwrap_or((place, usual_length));
    let [address, length] = [address, length].map(syntax::number);
    Ok(Event {
        kind: generic::BREAKPOINT,
        config: [0, address.ok_or_else(bad)?, length.ok_or_else(bad)?, 0],
        default_period: Some(1),
        breakpoint_access,
        ..Event::default()
    })
}

/// A group cannot span two kinds of CPU, so each kind gets its own. Other events join the first.
fn split_by_core(members: Vec<Event>) -> Vec<Group> {
    let mut cores = Vec::new();
    let mut groups = vec![Group::new()];
    for event in members {
        let mut index = 0;
        if let Some(core) = event.core() {
            if !cores.contains(&core.kind) {
                cores.push(core.kind);
                groups.resize(cores.len(), Group::new());
            }
            index = cores.iter().take_while(|kind| **kind != core.kind).count();
        }
        groups[index].push(event);
    }
    groups[1..].iter_mut().for_each(|group| group[0].is_split_off = true);
    groups
}
