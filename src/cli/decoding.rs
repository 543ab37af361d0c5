//! The course of every command that decodes.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::ensure;
use auxtrace::profile::Counts;
use auxtrace::unstable::{Outcome, Summary, json};
use auxtrace::{Capture, Decoder, Opener, Report};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::access::Readers;
use super::flow::FlowArgs;
use super::staged::{self, Staged};
use super::{message, summary};

/// One command's decoding, from opening its captures to its exit status.
pub struct Decoding<'a> {
    pub args: &'a FlowArgs,
    pub opener: Opener,
    pub summary: Summary,
    report: Option<Staged>,
    started: Instant,
}

impl<'a> Decoding<'a> {
    pub fn start(args: &'a FlowArgs) -> anyhow::Result<Self> {
        args.report.as_deref().inspect(|path| staged::supersede_report(path));
        let create = |path| Staged::create(path, Readers::Usual);
        Ok(Self {
            args,
            started: Instant::now(),
            opener: args.opener()?,
            summary: Summary::default(),
            report: args.report.as_deref().map(create).transpose()?,
        })
    }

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
        if report.unselected_instructions != 0 || report.skipped_bytes != 0 {
            return format!(
                "no instruction matches {}; `trace show branches` lists the threads, CPUs and times",
                self.args.selections().join(" and ")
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
