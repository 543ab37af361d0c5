//! What holds for any capture that opens.

use std::io;
use std::path::Path;

use auxtrace::capture::archive::Archive;
use auxtrace::capture::{Capture, Info, Input, Options, Raw};
use auxtrace::image::{Given, Images, Search};
use auxtrace::output::calls::Folded;
use auxtrace::output::events::{self, EventColumns};
use auxtrace::output::profile::{Counts, Format};
use auxtrace::output::samples::{self, Sampling};
use auxtrace::output::text::{Columns, PacketColumns, Text, View};
use auxtrace::output::timeline;
use auxtrace::pipeline::{self, Report};

/// Opens and decodes a capture. Code is looked for only among the fixtures.
pub fn open(path: &Path, raw: Option<Raw>, images: Vec<Given>) {
    let symfs = Some(crate::fixture("symfs"));
    let Ok(images) = Images::new(Search { symfs, images, ..Search::default() }) else {
        return;
    };
    let input = Input::open(path, &Options { images, raw });
    match input.and_then(|input| Ok((input.read()?, input))) {
        Ok((capture, input)) => decode(&capture, &input),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

/// Every byte is accounted for, and the totals do not depend on how the work is divided.
fn decode(capture: &Capture, input: &Input) {
    let options =
        |chunk_bytes| pipeline::Options { jobs: Some(1), chunk_bytes, ..Default::default() };
    let counted = pipeline::run(capture, &options(Some(64)), &(), &mut io::sink(), &|_| {});
    let counted = counted.unwrap().report;
    let totals = |report: &Report| {
        let parts = [report.decoded_bytes, report.padding_bytes, report.gap_bytes];
        assert_eq!(parts.iter().sum::<u64>(), report.trace_bytes);
        (parts, report.instructions, report.branches, report.gaps.len())
    };

    // One output for each input keeps the fuzzer quick.
    let (options, mut out) = (options(None), io::Cursor::new(Vec::new()));
    let mut sample = |sampling| samples::write(capture, &options, &sampling, &mut out, &|_| {});
    let report = match counted.trace_bytes.wrapping_add(counted.instructions) % 8 {
        0 => sample(Sampling::Exact(8)).unwrap().0,
        1 => sample(Sampling::Itrace("i50il4".parse().unwrap())).unwrap().0,
        2 => {
            let columns = &Columns::new(View::Ranges, &[]).unwrap();
            let text = Text { capture, columns, disassembler: |_, _, _| String::new() };
            pipeline::run(capture, &options, &text, &mut io::sink(), &|_| {}).unwrap().report
        }
        3 => {
            let mut counts = Counts::default();
            let report = counts.add(capture, &options, &|_| {}).unwrap();
            profiles(&counts);
            report
        }
        4 => {
            let (columns, itrace) = (EventColumns::new(&[]).unwrap(), "cL4G4".parse().unwrap());
            events::write(capture, &options, &columns, &itrace, &mut out, &|_| {}).unwrap().report
        }
        5 => timeline::write(capture, &options, None, &mut out, &|_| {}).unwrap().report,
        6 => Folded::default().add(capture, &options, &|_| {}).unwrap(),
        _ => {
            Info::of(capture).to_string();
            PacketColumns::new(&[]).unwrap().write(capture, &options, &mut io::sink()).unwrap();
            let _ = Archive::gather(input, capture).map(|archive| archive.write(io::sink()));
            counted.clone()
        }
    };
    assert_eq!(totals(&counted), totals(&report), "chunks change the totals");
}

/// Counts give a profile or a reason why not, and can be saved and read again.
pub fn profiles(counts: &Counts) {
    for format in [Format::Bolt, Format::Llvm, Format::Autofdo, Format::Autofdo019] {
        let _ = counts.profile(None, format).map_err(|error| error.to_string());
    }
    if let Ok(saved) = counts.save(None) {
        let mut again = Counts::default();
        again.add_saved(&saved).unwrap();
        assert_eq!(again.branches(), counts.branches());
    }
}
