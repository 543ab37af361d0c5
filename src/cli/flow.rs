//! What every command that decodes has in common.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use auxtrace::profile::Counts;
use auxtrace::unstable::{Outcome, Summary, json, with_jobs};
use auxtrace::{Capture, Decoder, Erratum, Opener, Report};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::access::Readers;
use super::input::InputArgs;
use super::staged::{self, Staged};
use super::{message, summary};

const MAX_JOBS: u64 = 1024;

#[derive(clap::Args)]
pub struct FlowArgs {
    /// Only the thread with this id
    #[arg(long, value_name = "N", help_heading = "Selection")]
    tid: Option<i32>,

    /// Only these CPUs, such as 0,4-7
    #[arg(long, short = 'C', value_name = "LIST", help_heading = "Selection")]
    #[arg(value_delimiter = ',', value_parser = cpu_range)]
    cpu: Option<Vec<RangeInclusive<u32>>>,

    /// Only this time, in seconds; either end can be left out
    #[arg(long, value_name = "START,END", value_parser = time_range, help_heading = "Selection")]
    time: Option<RangeInclusive<u64>>,

    /// Worker threads; the output is the same for any number [default: all cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_JOBS))]
    jobs: Option<u64>,

    /// Exit 3 if there is any gap, or a capture is left out
    #[arg(long)]
    strict: bool,

    /// Write the summary, with every gap, as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,

    /// Intel PT errata to allow for, besides those of the recorded processor
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = erratum())]
    errata: Vec<Erratum>,

    #[command(flatten)]
    pub input: InputArgs,
}

/// One command's decoding, from opening its captures to its exit status.
pub struct Decoding<'a> {
    pub args: &'a FlowArgs,
    pub opener: Opener,
    pub summary: Summary,
    report: Option<Staged>,
    started: Instant,
}

impl FlowArgs {
    /// Whether the options ask what the gaps are, which only decoding can tell.
    pub fn judges_gaps(&self) -> bool {
        self.strict || self.report.is_some()
    }

    /// Whether the options choose by something that only decoding can tell.
    pub fn selects_flow(&self) -> bool {
        self.tid.is_some() || self.time.is_some()
    }

    /// Whether the options ask for only a part of the flow.
    pub fn selects(&self) -> bool {
        self.selects_flow() || self.cpu.is_some()
    }

    pub fn start(&self) -> anyhow::Result<Decoding<'_>> {
        self.report.as_deref().inspect(|path| staged::supersede_report(path));
        let create = |path| Staged::create(path, Readers::Usual);
        Ok(Decoding {
            args: self,
            started: Instant::now(),
            opener: self.input.opener()?.errata(self.errata.iter().copied()),
            summary: Summary::default(),
            report: self.report.as_deref().map(create).transpose()?,
        })
    }

    /// Runs `work`, which decodes nothing, on as many threads as decoding has.
    pub fn in_parallel<T: Send>(
        &self,
        work: impl FnOnce() -> Result<T, auxtrace::Error> + Send,
    ) -> anyhow::Result<T> {
        Ok(with_jobs(self.jobs.unwrap_or(0) as usize, work)??)
    }

    pub fn decoder<'c>(&self, capture: &'c Capture) -> Decoder<'c> {
        let decoder = capture.decoder().jobs(self.jobs.unwrap_or(0) as usize);
        let decoder = self.tid.into_iter().fold(decoder, Decoder::tid);
        let decoder = self.cpu.iter().flatten().cloned().fold(decoder, Decoder::cpus);
        self.time.iter().cloned().fold(decoder, Decoder::time)
    }
}

impl Decoding<'_> {
    /// Opens a capture, which need not hold trace, and prints its warnings.
    pub fn open(&mut self, path: &Path) -> anyhow::Result<Capture> {
        staged::protect(path);
        let capture = self.opener.open(path)?;
        capture.warnings().iter().for_each(message::warn);
        Ok(capture)
    }

    /// Starts a file that appears only once it is whole, and never in place of an input.
    pub fn create(&self, path: &Path, readers: Readers) -> anyhow::Result<Staged> {
        let output = Staged::create(path, readers)?;
        ensure!(
            self.report.as_ref().is_none_or(|report| !report.has_same_target(&output)),
            message::usage("--report and the output go to the same file; choose another")
        );
        Ok(output)
    }

    /// Runs `decode`, which is given a decoder that moves the progress bar. The bar is left out
    /// where results may reach the same terminal.
    pub fn run<T, E: Into<anyhow::Error>>(
        &mut self,
        capture: &Capture,
        shown: bool,
        decode: impl FnOnce(Decoder) -> Result<T, E>,
    ) -> anyhow::Result<T> {
        let target =
            if shown { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
        let bar =
            ProgressBar::with_draw_target(Some(capture.trace_bytes()), target).with_style(style);
        let result = decode(self.args.decoder(capture).progress(&|bytes| bar.set_position(bytes)));
        bar.finish_and_clear();
        match result.map_err(Into::into) {
            Err(error) if message::is_closed_pipe(&error) && self.args.judges_gaps() => {
                Err(message::Done(self.judge(capture)?).into())
            }
            result => result,
        }
    }

    /// The reader has left, but the report and the exit status are about the whole capture.
    fn judge(&mut self, capture: &Capture) -> anyhow::Result<ExitCode> {
        let report = self.args.decoder(capture).report()?;
        self.add_as_is(capture, report);
        self.finish(None)
    }

    /// Adds a capture's report to the summary. It is an error if no instruction was decoded.
    pub fn add(&mut self, capture: &Capture, report: Report) -> anyhow::Result<()> {
        if let Some(options) = capture.better_settings(&report) {
            message::warn(format!(
                "the settings seem wrong; far less is lost if you add {options}"
            ));
        }
        ensure!(
            report.instructions != 0,
            "{}: {}",
            capture.path().display(),
            self.why_empty(capture, &report)
        );
        self.add_as_is(capture, report);
        Ok(())
    }

    /// Adds a report to the summary, whether or not it has instructions.
    pub fn add_as_is(&mut self, capture: &Capture, report: Report) {
        report.warnings.iter().for_each(message::warn);
        name_repeat(self.args.decoder(capture).summarise(&report, &mut self.summary));
    }

    /// Adds what saved counts say of their captures to the summary.
    pub fn add_saved(&mut self, path: &Path, counts: &Counts) {
        name_repeat(self.summary.add_saved(path, counts.health()));
        for warning in counts.health().warnings() {
            message::warn(format_args!("{}: {warning}", path.display()));
        }
    }

    fn why_empty(&self, capture: &Capture, report: &Report) -> String {
        let FlowArgs { tid, cpu, time, .. } = self.args;
        if report.unselected_instructions != 0 || report.skipped_bytes != 0 {
            let given =
                [("--tid", tid.is_some()), ("--cpu", cpu.is_some()), ("--time", time.is_some())];
            let given: Vec<_> =
                given.iter().filter(|(_, given)| *given).map(|(name, _)| *name).collect();
            return format!(
                "no instruction matches {}; `trace show branches` lists the threads, CPUs and times",
                given.join(" and ")
            );
        }
        let mut alone = Summary::default();
        capture.decoder().summarise(report, &mut alone);
        capture.why_undecodable().unwrap_or_else(|| match summary::gaps(&alone) {
            gaps if gaps.is_empty() => "the trace holds no instructions; `trace show events` and \
                                        `trace show packets` list what it does hold"
                .into(),
            gaps => format!("nothing could be decoded\n{}", gaps.trim_end()),
        })
    }

    /// Puts the output, if there is one, and the report in their places, and prints the summary.
    pub fn finish(&mut self, output: Option<Staged>) -> anyhow::Result<ExitCode> {
        // Decoding has found more inputs: the binaries.
        output.iter().chain(&self.report).try_for_each(Staged::spare_inputs)?;
        super::ending::inputs().check()?;
        if let Some(report) = &mut self.report {
            report.write_with(|out| out.write_all(json::of_summary(&self.summary).as_bytes()))?;
        }
        output.into_iter().chain(self.report.take()).try_for_each(Staged::commit)?;
        message::note(summary::text(&self.summary, self.started.elapsed()));
        let is_partial = self.summary.has_gaps() || summary::left_out(&self.summary) != 0;
        Ok(ExitCode::from(if self.args.strict && is_partial { 3 } else { 0 }))
    }
}

fn name_repeat(Outcome { path, same_as, .. }: &Outcome) {
    if let Some(first) = same_as {
        message::warn(format_args!("{first} and {path} hold the same capture; it counts twice"));
    }
}

fn erratum() -> impl TypedValueParser<Value = Erratum> {
    PossibleValuesParser::new(Erratum::ALL.iter().map(|it| it.name())).try_map(|text| {
        let named = |erratum: &Erratum| erratum.name().eq_ignore_ascii_case(&text);
        Erratum::ALL.iter().copied().find(named).ok_or("no such erratum")
    })
}

pub fn cpu_range(text: &str) -> anyhow::Result<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let cpu = |text: &str| text.trim().parse().context("expected a list such as 0,4-7");
    let range = cpu(first)?..=cpu(last)?;
    ensure!(!range.is_empty(), "the range runs backwards");
    Ok(range)
}

fn time_range(text: &str) -> anyhow::Result<RangeInclusive<u64>> {
    let (start, end) = text.split_once(',').unwrap_or((text, ""));
    let bound = |text: &str, open: u64| match text.trim() {
        "" => Ok(open),
        text => nanoseconds(text)
            .ok_or_else(|| anyhow!("`{text}` is not a time in seconds, such as 1234.567890")),
    };
    let range = bound(start, 0)?..=bound(end, u64::MAX)?;
    ensure!(!range.is_empty(), "START is after END");
    Ok(range)
}

/// A float would lose the nanoseconds of a clock that has run for months.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    format!("{whole}{fraction:0<9}").parse().ok().filter(|_| fraction.len() <= 9)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_their_nanoseconds() {
        assert_eq!(
            time_range("12345678.000000001,12345679.5").unwrap(),
            12_345_678_000_000_001..=12_345_679_500_000_000
        );
        assert_eq!(time_range(",2").unwrap(), 0..=2_000_000_000);
        assert_eq!(time_range("2,").unwrap(), 2_000_000_000..=u64::MAX);
        for bad in ["2,1", "1.0000000001,", "1ms,2ms", "-1,"] {
            assert!(time_range(bad).is_err(), "{bad}");
        }
    }
}
