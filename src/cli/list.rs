//! `trace list`: this machine's trace units and events, and how an event string is encoded.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use auxtrace::event::{Catalog, Group, Listed};
use auxtrace::printable;
use glob::{MatchOptions, Pattern};

const EXAMPLES: &str = "\
Examples:
  trace list units                       The trace unit and its sinks, or why there is none
  trace list 'sched:*'                   The scheduler's tracepoints, with their fields
  trace list 'cpu/event=0x0e,umask=1/u'  How an event is encoded";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Part of a name or description; a wildcard (`sched:*`); a section (units, hardware,
    /// software, cache, vendor, tracepoint, or a PMU); or an event as -e takes it, to see its
    /// encoding
    pattern: Option<String>,

    /// A CPU's own events: a JSON file from perf or Intel, or a directory of them
    #[arg(long, value_name = "PATH", env = "TRACE_EVENT_LIST")]
    event_list: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut catalog = Catalog::system();
    for path in &args.event_list {
        catalog.add_list(path)?;
    }
    let pattern = args.pattern.as_deref().unwrap_or("*");
    let mut out = BufWriter::new(io::stdout().lock());

    let mut events = catalog.list();
    let is_section = pattern == "units" || events.iter().any(|event| event.source == pattern);
    if !is_section && !pattern.contains(['/', '{']) {
        match catalog.list_tracepoints() {
            Ok(tracepoints) => events.extend(tracepoints),
            Err(error) if pattern == "tracepoint" => return Err(error.into()),
            Err(error) => eprintln!("trace: tracepoints are not listed: {error}"),
        }
    }
    let wanted = |event: &Listed| event.source == pattern || !is_section && matches(pattern, event);
    events.retain(wanted);

    let units = matches!(pattern, "*" | "units" | "cs_etm" | "intel_pt");
    let pmu = catalog.pmu(pattern).filter(|_| !units);
    if units {
        match catalog.trace_unit() {
            Ok(unit) => writeln!(out, "Trace units:\n  {unit}\n")?,
            Err(why) => writeln!(out, "Trace units:\n  There is {why}.\n")?,
        }
    } else if let Some(pmu) = pmu {
        writeln!(out, "PMU:\n  {pmu}\n")?;
    }
    write_events(&mut out, &catalog, &events)?;

    let listed = units || pmu.is_some() || !events.is_empty();
    match catalog.parse(pattern) {
        _ if listed && pattern.contains(['*', '?', '[']) => {}
        Ok(groups) => write_encoding(&mut out, &catalog, &groups)?,
        Err(_) if listed => {}
        Err(_) if pattern == "vendor" => anyhow::bail!("name a vendor's list with --event-list"),
        Err(error) => return Err(error.into()),
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn matches(pattern: &str, event: &Listed) -> bool {
    let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    if pattern.contains(['*', '?', '[']) {
        let glob = Pattern::new(pattern).unwrap_or_default();
        return event.names.iter().any(|n| glob.matches_with(n, any_case));
    }
    // A tracepoint's description is only its fields' names.
    let description = Some(&event.description).filter(|_| event.source != "tracepoint");
    let mut texts = event.names.iter().chain(description);
    texts.any(|text| text.to_lowercase().contains(&pattern.to_lowercase()))
}

fn write_events(out: &mut impl Write, catalog: &Catalog, events: &[Listed]) -> io::Result<()> {
    for section in events.chunk_by(|a, b| a.source == b.source) {
        let source = section[0].source.as_str();
        let heading = match source {
            "hardware" => "Hardware events".into(),
            "software" => "Software events".into(),
            "cache" => "Cache events".into(),
            "vendor" => "The vendor's events".into(),
            "tracepoint" => "Tracepoints, with their fields".into(),
            pmu => format!("Events of the {pmu} PMU"),
        };
        let note = match source {
            "hardware" | "cache" if !catalog.has_counters() => {
                " (this machine has no counters for them)"
            }
            _ => "",
        };
        writeln!(out, "{heading}{note}:")?;
        for event in section {
            let line = format!("  {:<46} {}", event.names.join(" or "), event.description);
            writeln!(out, "{}", printable(line.trim_end()))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn write_encoding(out: &mut impl Write, catalog: &Catalog, groups: &[Group]) -> anyhow::Result<()> {
    for group in groups {
        for (index, event) in group.iter().enumerate() {
            match index {
                0 => writeln!(out, "Encoding of {}:", event.name())?,
                _ => writeln!(out, "Encoding of {}, led by {}:", event.name(), group[0].name())?,
            }
            for (name, value) in catalog.explain(event)? {
                writeln!(out, "  {name:<18} {value}")?;
            }
        }
    }
    Ok(())
}
