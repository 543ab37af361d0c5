//! How `profile`, `report` and `annotate` take any number of captures.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use auxtrace::profile::Counts;
use auxtrace::unstable::inputs::{self, is_saved};
use auxtrace::{Decoder, ErrorKind, Report};

use super::decoding::Decoding;
use super::flow::FlowArgs;
use super::{message, staged};

#[derive(clap::Args)]
pub struct CaptureArgs {
    /// Captures of any kind, and files of saved counts; all are summed. @FILE stands for those that
    /// FILE lists, one to a line [default: perf.data]
    #[arg(value_name = "CAPTURE")]
    captures: Vec<PathBuf>,

    /// The same as CAPTURE; repeatable
    #[arg(short, long, value_name = "CAPTURE")]
    input: Vec<PathBuf>,

    /// Name each capture that cannot be used, and go on without it
    #[arg(long)]
    keep_going: bool,
}

#[derive(clap::Args)]
pub struct OutputArg {
    /// The file to write; - is standard output
    #[arg(id = "output", short = 'o', long = "output", value_name = "OUT", default_value = "-")]
    pub path: PathBuf,
}

#[derive(clap::Args)]
pub struct EventArg {
    /// Count this event's samples [default: the trace, or else the first event's samples]
    #[arg(long, value_name = "NAME", help_heading = "Selection")]
    event: Option<String>,
}

impl EventArg {
    pub fn is_given(&self) -> bool {
        self.event.is_some()
    }

    pub fn apply<'a>(&'a self, decoder: &Decoder<'a>) -> Decoder<'a> {
        self.event.as_deref().into_iter().fold(decoder.clone(), Decoder::event)
    }
}

/// Captures that are to be summed.
#[derive(Default)]
pub struct CaptureList {
    paths: Vec<PathBuf>,
    keeps_going: bool,
    /// Whether this list, or one before it, reads standard input.
    is_piped: bool,
}

impl CaptureArgs {
    pub fn start<'a>(&self, flow: &'a FlowArgs) -> anyhow::Result<(Decoding<'a>, CaptureList)> {
        let mut named = [&self.captures[..], &self.input].concat();
        named.extend(named.is_empty().then(|| "perf.data".into()));
        let mut decoding = Decoding::start(flow)?;
        let none = CaptureList { keeps_going: self.keep_going, ..CaptureList::default() };
        let captures = none.another(&named, &mut decoding)?;
        Ok((decoding, captures))
    }
}

impl CaptureList {
    /// A second list of the same command.
    pub fn another(&self, named: &[PathBuf], decoding: &mut Decoding) -> anyhow::Result<Self> {
        let mut captures = Self { paths: Vec::new(), ..*self };
        for name in named {
            // A capture's own name may begin with `@`.
            match name.to_str().and_then(|it| it.strip_prefix('@')).filter(|_| !name.exists()) {
                Some(list) => {
                    captures.reserve(list.as_ref())?;
                    captures.paths.extend(listed(list.as_ref()).context(format!("@{list}"))?);
                }
                None => captures.paths.push(name.clone()),
            }
        }
        // Wrong options are no one capture's fault.
        decoding.opener.check()?;
        for path in captures.paths.clone() {
            captures.reserve(&path)?;
            // A mistyped name should not wait for all the captures before it to be decoded.
            if !captures.keeps_going && !staged::is_standard(&path) && !path.exists() {
                decoding.open(&path)?;
            }
        }
        Ok(captures)
    }

    fn reserve(&mut self, input: &Path) -> anyhow::Result<()> {
        ensure!(
            !staged::is_standard(input) || !std::mem::replace(&mut self.is_piped, true),
            message::usage("standard input can be read only once; name files")
        );
        staged::protect(input);
        Ok(())
    }

    /// Decodes each capture with `add`, whose `result` cannot be had from saved counts.
    pub fn decode(
        &self,
        decoding: &mut Decoding,
        result: &str,
        mut add: impl FnMut(&Decoder) -> Result<Report, auxtrace::Error>,
    ) -> anyhow::Result<()> {
        self.each(decoding, |path, decoding| {
            let name = path.display();
            ensure!(!is_saved(path), "{name}: saved counts have no {result}; give the captures");
            decode(path, decoding, &mut add)
        })
    }

    /// Sums saved counts, and what `add` counts in each capture.
    pub fn count(
        &self,
        decoding: &mut Decoding,
        add: impl Fn(&Decoder, &mut Counts) -> Result<Report, auxtrace::Error>,
    ) -> anyhow::Result<Counts> {
        let mut sum = Counts::default();
        self.each(decoding, |path, decoding| {
            // Nothing of a capture that is left out may reach the sum.
            let mut counts = Counts::default();
            if is_saved(path) {
                ensure!(
                    decoding.args.selections().is_empty(),
                    "{}: saved counts have no threads, CPUs or times; give --tid, --cpu and --time \
                     to the run that saves them",
                    path.display()
                );
                counts = read_saved(path)?;
                decoding.add_saved(path, &counts);
            } else {
                decode(path, decoding, |decoder| add(decoder, &mut counts))?;
            }
            sum.merge(counts);
            Ok(())
        })?;
        Ok(sum)
    }

    /// The counts, with the binaries' files that lead from them to the source.
    pub fn count_with_binaries(&self, decoding: &mut Decoding) -> anyhow::Result<Counts> {
        let mut counts = self.count(decoding, |it, counts| it.count_branches(counts))?;
        decoding.opener.find_binaries(&mut counts)?;
        Ok(counts)
    }

    fn each(
        &self,
        decoding: &mut Decoding,
        mut take: impl FnMut(&Path, &mut Decoding) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut is_any_used = false;
        for path in &self.paths {
            match take(path, decoding) {
                Ok(()) => is_any_used = true,
                Err(error) if self.keeps_going && is_fault_of_capture(&error) => {
                    let (name, error) = (format!("{}: ", path.display()), format!("{error:#}"));
                    let why = error.strip_prefix(&name).unwrap_or(&error);
                    message::warn(format_args!("left out {name}{why}"));
                    decoding.summary.leave_out(path, why.into());
                }
                Err(error) => return Err(error),
            }
        }
        ensure!(is_any_used, "none of the captures could be used");
        Ok(())
    }
}

fn decode(
    path: &Path,
    decoding: &mut Decoding,
    add: impl FnOnce(&Decoder) -> Result<Report, auxtrace::Error>,
) -> anyhow::Result<()> {
    let capture = decoding.open(path)?;
    let report = decoding.run(&capture, true, |decoder| add(&decoder))?;
    if report.samples == 0 {
        return decoding.add(&capture, report);
    }
    *decoding.summary.samples.get_or_insert(0) += report.samples;
    decoding.add_as_is(&capture, report);
    Ok(())
}

fn is_fault_of_capture(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(auxtrace::Error::kind);
    !message::is_usage(error) && kind != Some(ErrorKind::System)
}

/// The captures that a list names.
fn listed(list: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut bytes = Vec::new();
    match staged::is_standard(list) {
        true => io::stdin().read_to_end(&mut bytes),
        false => File::open(list).and_then(|mut file| file.read_to_end(&mut bytes)),
    }
    .context("cannot read this list of captures")?;
    Ok(inputs::parse_list(bytes)?)
}

pub fn read_saved(path: &Path) -> anyhow::Result<Counts> {
    let mut counts = Counts::default();
    let mut add = || anyhow::Ok(counts.add_saved(&fs::read(path)?)?);
    add().with_context(|| path.display().to_string())?;
    Ok(counts)
}
