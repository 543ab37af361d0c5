//! `trace show events`: the trace's events, with samples and tracepoints among them.

use std::io;
use std::process::ExitCode;

use anyhow::ensure;
use auxtrace::{Itrace, View};

use super::show::{ViewArgs, prints_to_file};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    view: ViewArgs,

    /// More of the flow: c, r, b a line for each call, return or branch; LN each sample's last N
    /// branches; GN its N innermost calls
    #[arg(long, value_name = "SPEC", value_parser = flow_letters)]
    itrace: Option<Itrace>,
}

fn flow_letters(text: &str) -> anyhow::Result<Itrace> {
    let itrace: Itrace = text.parse()?;
    ensure!(
        !text.contains(|letter: char| letter.is_alphabetic() && !"bcrLG".contains(letter)),
        "only b, c, r, L and G apply here; `trace decode` takes the others"
    );
    Ok(itrace)
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let itrace = args.itrace.clone().unwrap_or_default();
    let view = args.view.apply(View::events(&args.view.table.fields, itrace)?);
    let mut decoding = args.view.flow.start()?;
    let capture = decoding.open(args.view.capture.path())?;
    let mut out = io::stdout();
    let listed = decoding.run(&capture, prints_to_file(), |it| it.write_text(&view, &mut out))?;
    ensure!(
        !listed.is_empty || capture.has_trace_unit(),
        "{}: no sample or event in it matches; `trace info` says what it holds",
        capture.path().display()
    );
    decoding.summary.samples = Some(listed.report.samples).filter(|count| *count != 0);
    match listed.is_empty {
        true => decoding.add(&capture, listed.report)?,
        false => decoding.add_as_is(&capture, listed.report),
    }
    decoding.finish(None)
}
