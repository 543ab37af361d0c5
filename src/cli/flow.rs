//! The options of every command that decodes.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use auxtrace::unstable::with_jobs;
use auxtrace::{Capture, Decoder, Erratum, Opener};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::input::InputArgs;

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
    pub strict: bool,

    /// Write the summary, with every gap, as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,

    /// Intel PT errata to allow for, besides those of the recorded processor
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = erratum())]
    errata: Vec<Erratum>,

    #[command(flatten)]
    input: InputArgs,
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

    /// The options that ask for only a part of the flow.
    pub fn selections(&self) -> Vec<&str> {
        let Self { tid, cpu, time, .. } = self;
        let all = [("--tid", tid.is_some()), ("--cpu", cpu.is_some()), ("--time", time.is_some())];
        all.into_iter().filter(|(_, is_given)| *is_given).map(|(name, _)| name).collect()
    }

    pub fn opener(&self) -> anyhow::Result<Opener> {
        Ok(self.input.opener()?.errata(self.errata.iter().copied()))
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
