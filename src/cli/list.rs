//! `trace list`: this machine's trace units and events, and how an event string is encoded.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use auxtrace::event::{Catalog, Event, Group, Listed, Pmu, why_no_trace_unit};
use auxtrace::printable;
use auxtrace::tracepoint::{self, Format, Tracepoint};
use glob::{MatchOptions, Pattern};
use perf_event_open_sys::bindings::perf_event_attr;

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
        match tracepoints(&catalog) {
            Ok(tracepoints) => events.extend(tracepoints),
            Err(error) if pattern == "tracepoint" => return Err(error.into()),
            Err(error) => eprintln!("trace: tracepoints are not listed: {error}"),
        }
    }
    let wanted = |event: &Listed| event.source == pattern || !is_section && matches(pattern, event);
    events.retain(wanted);

    let units = matches!(pattern, "*" | "units" | "cs_etm" | "intel_pt");
    if units {
        write_units(&mut out, &catalog)?;
    }
    let pmu = catalog.pmu(pattern).filter(|pmu| !pmu.is_trace_unit());
    if let Some(pmu) = pmu {
        writeln!(out, "PMU:")?;
        write_pmu(&mut out, pmu)?;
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

fn formats(catalog: &Catalog, of: &[Tracepoint]) -> Result<Vec<Format>, tracepoint::Error> {
    let data = catalog.tracefs()?.tracing_data(of)?;
    let systems = data.formats.iter();
    let texts = systems.flat_map(|(system, texts)| texts.iter().map(move |text| (system, text)));
    let formats = texts.map(|(system, text)| Format::parse(system, text, data.long_size));
    Ok(formats.flatten().collect())
}

fn tracepoints(catalog: &Catalog) -> Result<Vec<Listed>, tracepoint::Error> {
    let formats = formats(catalog, &catalog.tracefs()?.find("*:*")?)?;
    let listed = formats.into_iter().map(|format| Listed {
        source: "tracepoint".into(),
        names: vec![format!("{}:{}", format.system, format.name)],
        description: join(format.fields.iter().map(|field| &field.name), ", "),
    });
    Ok(listed.collect())
}

fn join(parts: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    let parts: Vec<String> = parts.into_iter().map(|part| part.to_string()).collect();
    parts.join(separator)
}

fn write_units(out: &mut impl Write, catalog: &Catalog) -> io::Result<()> {
    writeln!(out, "Trace units:")?;
    let usable = |pmu: &Pmu| pmu.name != "cs_etm" || !pmu.etm_capabilities().is_empty();
    let mut units = catalog.pmus().filter(|pmu| pmu.is_trace_unit() && usable(pmu));
    if units.clone().next().is_none() {
        return writeln!(out, "  None: {}.\n", why_no_trace_unit(catalog));
    }
    units.try_for_each(|pmu| write_pmu(out, pmu))
}

fn write_pmu(out: &mut impl Write, pmu: &Pmu) -> io::Result<()> {
    writeln!(out, "  {} (type {})", pmu.name, pmu.kind)?;
    let mut row = |label: &str, text: String| match text.is_empty() {
        true => Ok(()),
        false => writeln!(out, "    {label:<16} {text}"),
    };
    let cpus = Vec::from_iter(pmu.etm_capabilities());
    for alike in cpus.chunk_by(|a, b| a.0 + 1 == b.0 && a.1 == b.1) {
        let label = match alike {
            [first, .., last] => format!("CPUs {}-{}", first.0, last.0),
            _ => format!("CPU {}", alike[0].0),
        };
        row(&label, alike[0].1.clone())?;
    }
    let caps = pmu.caps.iter().map(|(cap, value)| format!("{cap}={value}"));
    row("capabilities", join(caps, " "))?;
    let filters = pmu.read("nr_addr_filters");
    row("address filters", filters.unwrap_or_default())?;
    if pmu.name == "cs_etm" {
        let sinks = join(pmu.sinks.keys().map(|sink| format!("@{sink}")), " ");
        let none = "none; try `modprobe -a coresight-tmc coresight-trbe`";
        row("sinks", if sinks.is_empty() { none.into() } else { sinks })?;
        row("configurations", join(pmu.aliases.keys(), " "))?;
    }
    for (index, (term, field)) in pmu.fields.iter().enumerate() {
        let label = if index == 0 { "terms" } else { "" };
        row(label, format!("{term:<18} {field}"))?;
    }
    writeln!(out)
}

fn write_events(out: &mut impl Write, catalog: &Catalog, events: &[Listed]) -> io::Result<()> {
    let has_counters = catalog.pmus().any(|pmu| pmu.is_core());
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
            "hardware" | "cache" if !has_counters => " (this machine has no counters for them)",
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
                0 => writeln!(out, "Encoding of {}:", event.name)?,
                _ => writeln!(out, "Encoding of {}, led by {}:", event.name, group[0].name)?,
            }
            let mut rows = encoding(event);
            if let Some(tracepoint) = &event.tracepoint {
                let formats = formats(catalog, std::slice::from_ref(tracepoint))?;
                let fields = formats.into_iter().flat_map(|format| format.fields);
                rows.extend(fields.map(|field| ("field", field.declaration)));
            }
            for (name, value) in rows {
                writeln!(out, "  {name:<18} {value}")?;
            }
        }
    }
    Ok(())
}

/// The fields of `perf_event_attr` that the event sets, before the recorder adds its defaults.
fn encoding(event: &Event) -> Vec<(&'static str, String)> {
    let mut attr = perf_event_attr::default();
    event.configure(&mut attr);
    let mut rows =
        vec![("type", attr.type_.to_string()), ("config", format!("{:#x}", attr.config))];
    let words = ["config1", "config2", "config3"].into_iter();
    let words = words.zip(&event.config[1..]).filter(|(_, word)| **word != 0);
    rows.extend(words.map(|(name, word)| (name, format!("{word:#x}"))));
    let rate = ["sample_period", "sample_freq"][attr.freq() as usize];
    let numbers = [
        (rate, attr.sample_period),
        ("bp_type", attr.bp_type.into()),
        ("exclude_user", attr.exclude_user()),
        ("exclude_kernel", attr.exclude_kernel()),
        ("exclude_hv", attr.exclude_hv()),
        ("exclude_idle", attr.exclude_idle()),
        ("exclude_host", attr.exclude_host()),
        ("exclude_guest", attr.exclude_guest()),
        ("precise_ip", attr.precise_ip()),
        ("pinned", attr.pinned()),
        ("exclusive", attr.exclusive()),
        ("aux_output", attr.aux_output()),
        ("aux_sample_size", attr.aux_sample_size.into()),
        ("sample_max_stack", attr.sample_max_stack.into()),
    ];
    let numbers = numbers.into_iter().filter(|(_, value)| *value != 0);
    rows.extend(numbers.map(|(name, value)| (name, value.to_string())));
    if let Some(pmu) = event.pmu.as_ref().filter(|pmu| pmu.kind == event.kind) {
        let set = pmu.fields.keys().filter(|term| event.is_set(term));
        let terms = set.map(|term| format!("{term}={:#x}", event.get(term).unwrap_or(0)));
        rows.push(("as terms", format!("{}/{}/", pmu.name, join(terms, ","))));
    }
    rows
}
