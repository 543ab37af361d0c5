//! What holds for any capture that opens.

use std::io;
use std::path::Path;

use auxtrace::profile::{Counts, Folded, Format, Latencies};
use auxtrace::{Capture, Decoder, Opener, PacketView, Report, View};

/// Opens and decodes a capture. Code is looked for only among the fixtures.
pub fn open(path: &Path, opener: Opener) {
    match opener.symfs(crate::fixture("symfs")).open(path) {
        Ok(capture) => decode(&capture),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

/// Every byte is accounted for, and the totals do not depend on how the work is divided.
fn decode(capture: &Capture) {
    let decoder = capture.decoder().jobs(1);
    let counted = decoder.clone().chunk_bytes(Some(64)).report().unwrap();
    let totals = |report: &Report| {
        let parts = [report.decoded_bytes, report.padding_bytes, report.gap_bytes];
        assert_eq!(parts.iter().sum::<u64>(), report.trace_bytes);
        (parts, report.instructions, report.branches, report.gaps.len())
    };

    // One output for each input keeps the fuzzer quick.
    let mut out = io::Cursor::new(Vec::new());
    let text = |view: View| decoder.write_text(&view, &mut io::sink()).unwrap().report;
    let report = match counted.trace_bytes.wrapping_add(counted.instructions) % 14 {
        0 => decoder.write_exact_samples(8, &mut out).unwrap(),
        1 => decoder.write_samples(&"i50il4".parse().unwrap(), &mut out).unwrap(),
        2 => text(View::ranges(&[]).unwrap()),
        3 => {
            let mut counts = Counts::default();
            let report = decoder.count_branches(&mut counts).unwrap();
            profiles(&counts);
            report
        }
        4 => {
            let events = |itrace: &str| View::events(&[], itrace.parse().unwrap()).unwrap();
            // `L` and `G` are refused unless there are samples on the trace's clock.
            let listed = decoder.write_text(&events("cL4G4"), &mut io::sink());
            listed.map_or_else(|_| text(events("c")), |listed| listed.report)
        }
        5 => decoder.write_timeline(None, &mut out).unwrap().report,
        6 => decoder.count_stacks(&mut Folded::default()).unwrap(),
        7 => {
            text(View::stack(&[]).unwrap().inline(true));
            text(View::branches(&[]).unwrap().last(5));
            text(View::calls(&[], 1000).unwrap())
        }
        8 => decoder.time_calls(&mut Latencies::default()).unwrap(),
        9 => {
            assert_eq!(backwards(&decoder.clone().chunk_bytes(Some(64))), counted.instructions);
            counted.clone()
        }
        10 => {
            debug(&decoder, b"$?#$g#$bs#$bs#$g#$bc#$g#$s#$c#$c#$g#$qXfer:libraries:read::0,fff#");
            counted.clone()
        }
        11 => {
            let part =
                |index| decoder.clone().chunk_bytes(Some(64)).part(index, 3).report().unwrap();
            let instructions = (0..3).map(|index| part(index).instructions).sum::<u64>();
            assert_eq!(instructions, counted.instructions, "the parts do not add up");
            counted.clone()
        }
        12 => {
            let mut times = Vec::new();
            decoder.for_each(|flow| times.extend(flow.time())).unwrap();
            if let Some(&middle) = times.get(times.len() / 2) {
                let window = decoder.clone().time(middle..=middle.saturating_add(1000));
                // It is refused if the capture's registers say that there are no timestamps.
                let listed = window.write_text(&View::calls(&[], 1000).unwrap(), &mut io::sink());
                assert!(
                    listed.ok().is_none_or(|it| it.report.instructions <= counted.instructions)
                );
            }
            counted.clone()
        }
        _ => {
            capture.info_with_threads().unwrap().to_string();
            decoder.write_packets(&PacketView::new(&[]).unwrap(), &mut io::sink()).unwrap();
            let _ = capture.archive().map(|archive| archive.write(io::sink()));
            counted.clone()
        }
    };
    assert_eq!(totals(&counted), totals(&report), "chunks change the totals");
}

/// Gives GDB's `requests` to a server, if there can be one, and returns what it answers.
pub fn debug(decoder: &Decoder, requests: &[u8]) -> Option<Vec<u8>> {
    let (mut server, mut replies) = (decoder.gdb_server().ok()?.0?, Vec::new());
    server.serve(io::Cursor::new(requests.to_vec()), &mut replies).unwrap();
    let count = |wanted| replies.iter().filter(|&&byte| byte == wanted).count();
    assert_eq!(count(b'$'), count(b'#'), "a reply is not escaped");
    Some(replies)
}

/// The instructions that a cursor meets on its way from the end to the start.
fn backwards(decoder: &Decoder) -> u64 {
    let (mut cursor, mut instructions) = (decoder.cursor().unwrap(), 0);
    cursor.seek_end().unwrap();
    while let Some(batch) = cursor.previous_batch().unwrap() {
        batch.for_each(|flow| instructions += flow.instructions().count() as u64);
    }
    instructions
}

/// Counts give a profile or a reason why not, and can be saved and read again.
pub fn profiles(counts: &Counts) {
    use Format::*;
    for format in [Bolt, Llvm, Autofdo, Autofdo019, LlvmSample, Gcc, Lcov] {
        let _ = counts.profile(None, format).map_err(|error| error.to_string());
    }
    if let Ok(saved) = counts.save(None) {
        let mut again = Counts::default();
        again.add_saved(&saved).unwrap();
        assert_eq!(again.branches(), counts.branches());
    }
}
