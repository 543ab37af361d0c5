//! `trace info`: what a capture holds, and which binaries it needs and lacks.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use auxtrace::capture::{Capture, Tally, Unit};
use auxtrace::file::printable;
use auxtrace::image::Binary;
use bytesize::ByteSize;
use rayon::prelude::*;
use serde::Serialize;

use super::input::{CaptureArg, InputArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// Print it as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let capture = Capture::open(args.capture.path(), &args.input.options()?)?;
    let info = Info::of(&capture);
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&info)?)?;
    } else {
        info.print(&mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Serialize)]
struct Info {
    capture: String,
    facts: Vec<Fact>,
    clock: Option<String>,
    trace_bytes: u64,
    runs: usize,
    /// The places where the capture itself says that trace was lost.
    losses: usize,
    sources: Vec<SourceInfo>,
    other_sources: Vec<Id>,
    unclaimed_ids: Vec<Id>,
    binaries: Vec<BinaryInfo>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
struct Fact {
    name: &'static str,
    value: String,
}

#[derive(Serialize)]
struct SourceInfo {
    protocol: &'static str,
    cpu: Option<u32>,
    trace_id: Option<u8>,
    bytes: u64,
    sync_points: u64,
    settings: String,
}

#[derive(Serialize)]
struct Id {
    trace_id: u8,
    bytes: u64,
}

#[derive(Serialize)]
struct BinaryInfo {
    path: String,
    build_id: Option<String>,
    /// Where it was found.
    found: Option<String>,
    tried: Vec<Tried>,
    remedy: Option<&'static str>,
}

#[derive(Serialize)]
struct Tried {
    place: String,
    reason: String,
}

impl Info {
    fn of(capture: &Capture) -> Self {
        let survey = capture.survey();
        let runs = || capture.streams.iter().flat_map(|stream| &stream.runs);
        let source = |(source, tally): (&auxtrace::capture::Source, &Tally)| SourceInfo {
            protocol: protocol(&source.unit),
            cpu: source.cpu,
            trace_id: source.trace_id,
            bytes: tally.bytes,
            sync_points: tally.syncs,
            settings: settings(&source.unit),
        };
        let ids = |ids: &[(u8, u64)]| {
            ids.iter().map(|&(trace_id, bytes)| Id { trace_id, bytes }).collect()
        };
        let fact = |(name, value): &(&'static str, String)| Fact { name, value: value.clone() };
        let mut warnings = capture.warnings.clone();
        warnings.extend(survey.diagnosis());
        Self {
            capture: capture.path.to_string_lossy().into_owned(),
            facts: capture.facts.iter().map(fact).collect(),
            clock: capture.system.clock().map(str::to_owned),
            trace_bytes: runs().flat_map(|run| &run.spans).map(|it| it.bytes.len() as u64).sum(),
            runs: runs().filter(|run| !run.spans.is_empty()).count(),
            losses: runs().flat_map(|run| [run.lost_before, run.lost_after]).flatten().count(),
            sources: capture.sources.iter().zip(&survey.sources).map(source).collect(),
            other_sources: ids(&survey.other),
            unclaimed_ids: ids(&survey.unclaimed),
            binaries: capture.system.binaries().par_iter().map(|it| BinaryInfo::of(it)).collect(),
            warnings,
        }
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&self.capture))?;
        let mut line = |name: &str, value: &str| writeln!(out, "  {name:<10} {}", printable(value));
        for Fact { name, value } in &self.facts {
            line(name, value)?;
        }
        if let Some(clock) = &self.clock {
            line("clock", clock)?;
        }
        line("trace", &format!("{} in {}", ByteSize(self.trace_bytes), count(self.runs, "run")))?;
        if self.losses != 0 {
            line("lost", &format!("trace is missing in {}", count(self.losses, "place")))?;
        }
        self.print_sources(out)?;
        self.print_binaries(out)?;
        for warning in &self.warnings {
            writeln!(out, "\nWarning: {warning}")?;
        }
        Ok(())
    }

    fn print_sources(&self, out: &mut impl Write) -> io::Result<()> {
        if self.sources.len() + self.other_sources.len() + self.unclaimed_ids.len() == 0 {
            return Ok(());
        }
        writeln!(out, "\nSources")?;
        let mut row = |cells: [&str; 6]| {
            let [protocol, cpu, id, bytes, syncs, settings] = cells;
            writeln!(out, "  {protocol:<8} {cpu:>4} {id:>5} {bytes:>12} {syncs:>8}  {settings}")
        };
        row(["protocol", "cpu", "id", "bytes", "syncs", "settings"])?;
        for source in &self.sources {
            row([
                source.protocol,
                &source.cpu.map_or("-".into(), |cpu| cpu.to_string()),
                &source.trace_id.map_or("-".into(), |id| format!("{id:#x}")),
                &source.bytes.to_string(),
                &source.sync_points.to_string(),
                &source.settings,
            ])?;
        }
        let unclaimed = match &self.unclaimed_ids[..] {
            // Noise has nearly every id.
            many if many.len() > 8 => {
                let bytes: u64 = many.iter().map(|id| id.bytes).sum();
                let what = format!("under {} ids that no source has", many.len());
                row(["-", "-", "-", &bytes.to_string(), "-", &what])?;
                &[]
            }
            few => few,
        };
        let others = self.other_sources.iter().map(|id| (id, "not instruction trace; skipped"));
        for (id, what) in others.chain(unclaimed.iter().map(|id| (id, "no source has this id"))) {
            row(["-", "-", &format!("{:#x}", id.trace_id), &id.bytes.to_string(), "-", what])?;
        }
        Ok(())
    }

    fn print_binaries(&self, out: &mut impl Write) -> io::Result<()> {
        let lacking = self.binaries.iter().filter(|it| it.found.is_none()).count();
        let found = self.binaries.len() - lacking;
        writeln!(out, "\nBinaries: {found} found, {lacking} lacking")?;
        let mut remedies = Vec::new();
        for binary in &self.binaries {
            let state = if binary.found.is_some() { "found" } else { "lacking" };
            write!(out, "  {state:<8} {}", printable(&binary.path))?;
            match &binary.build_id {
                Some(id) => writeln!(out, "  (build id {id})")?,
                None => writeln!(out)?,
            }
            if let Some(place) = binary.found.as_ref().filter(|&it| *it != binary.path) {
                writeln!(out, "             at {}", printable(place))?;
            }
            for Tried { place, reason } in &binary.tried {
                writeln!(out, "             tried {}: {reason}", printable(place))?;
            }
            remedies.extend(binary.remedy.filter(|it| !remedies.contains(it)));
        }
        if !remedies.is_empty() {
            writeln!(out, "\nTrace through a binary that is lacking is a gap. To decode it:")?;
        }
        remedies.iter().try_for_each(|remedy| writeln!(out, "  - {remedy}"))
    }
}

impl BinaryInfo {
    fn of(binary: &Binary) -> Self {
        let (image, missing) = (binary.image().ok(), binary.image().err());
        let tried = missing.iter().flat_map(|it| &it.tried).map(|attempt| Tried {
            place: attempt.place.to_string_lossy().into_owned(),
            reason: attempt.reason.to_string(),
        });
        Self {
            path: binary.path().to_owned(),
            build_id: binary.build_id().map(|id| id.to_string()),
            found: image.map(|it| it.path().to_string_lossy().into_owned()),
            tried: tried.collect(),
            remedy: missing.map(|it| it.remedy()),
        }
    }
}

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn protocol(unit: &Unit) -> &'static str {
    use auxtrace_etm::Protocol::*;
    match unit {
        Unit::Pt(_) => "Intel PT",
        Unit::Etm(config) => match config.protocol {
            Etm3 => "ETMv3",
            Ptm => "PTM",
            Etm4 => "ETMv4",
            Ete => "ETE",
        },
    }
}

/// An ETM's are spelled as `--reg` takes them.
fn settings(unit: &Unit) -> String {
    let mut words = Vec::new();
    match unit.clone() {
        Unit::Etm(mut config) => {
            for name in unit.registers() {
                words.extend(config.register(name).map(|value| format!("{name}={value:#x}")));
            }
            words.extend(match config.profile {
                auxtrace_etm::Profile::A => None,
                auxtrace_etm::Profile::M7 => Some("Armv7-M".into()),
                auxtrace_etm::Profile::M8 => Some("Armv8-M".into()),
            });
        }
        Unit::Pt(config) => {
            let flags = [
                ("branch", !config.no_branches),
                ("tsc", config.tsc),
                ("noretcomp", config.no_return_compression),
            ];
            words.extend(flags.map(|(name, set)| format!("{name}={}", u8::from(set))));
            words.extend(config.mtc_period.map(|period| format!("mtc_period={period}")));
            words.extend(
                config.cpu.map(|it| format!("cpu={}/{:#x}/{}", it.family, it.model, it.stepping)),
            );
            words.extend(
                config.filters.iter().map(|it| format!("filter={:#x}-{:#x}", it.start, it.end)),
            );
        }
    }
    words.join(" ")
}
