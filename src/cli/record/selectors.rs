//! `--etm`, `--pt`, `-e` and `--filter`, whose order matters.

use clap::{Arg, ArgAction, ArgMatches};

use super::WHAT;

/// Events and filters in the order given, since a filter belongs to the event before it.
pub struct Selectors(pub Vec<Selector>);

pub enum Selector {
    Event(String),
    Filter(String),
}

const SHORTHANDS: [(&str, &str, &str); 2] = [
    ("etm", "cs_etm//u", "Trace with Arm CoreSight: short for -e cs_etm//u"),
    ("pt", "intel_pt//u", "Trace with Intel PT: short for -e intel_pt//u"),
];

impl clap::Args for Selectors {
    fn augment_args(command: clap::Command) -> clap::Command {
        let shorthands = SHORTHANDS.map(|(name, event, help)| {
            (Arg::new(name).long(name).help(help).action(ArgAction::Set))
                .num_args(0)
                .default_missing_value(event)
        });
        let event = Arg::new("event").short('e').long("event").value_name("EVENT").help(
            "A trace unit with its terms, an event to sample or a tracepoint, in perf's syntax; \
             repeatable [default: this machine's trace unit]",
        );
        let filter = Arg::new("filter").long("filter").value_name("FILTER").help(
            "For the event before it. Trace: a file, or `filter|start|stop|tracestop START \
             [/ SIZE] [@ FILE]` with addresses or symbols. Tracepoints: a test of their fields",
        );
        let repeated = [event, filter].map(|arg| arg.action(ArgAction::Append));
        command.args(shorthands.into_iter().chain(repeated).map(|arg| arg.help_heading(WHAT)))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Selectors {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut found = Vec::new();
        for id in ["etm", "pt", "event", "filter"] {
            let selector = if id == "filter" { Selector::Filter } else { Selector::Event };
            let values = matches.get_many(id).into_iter().flatten().cloned().map(selector);
            found.extend(matches.indices_of(id).into_iter().flatten().zip(values));
        }
        // A filter that comes before every event belongs to the first.
        let is_event = |(_, selector): &(usize, Selector)| matches!(selector, Selector::Event(_));
        found.sort_by_key(|(index, _)| *index);
        if let Some(first) = found.iter().position(is_event) {
            found[..=first].rotate_right(1);
        }
        Ok(Self(found.into_iter().map(|(_, it)| it).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|selectors| *self = selectors)
    }
}
