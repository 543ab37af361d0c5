//! Files that are cut or corrupt.

use auxtrace::internals::capture::Capture;
use auxtrace::internals::capture::perf::MAX_BUFFERS;
use auxtrace::internals::perfdata::*;
use auxtrace_flow::{Context, Reason, Time};

use crate::file::*;

/// A capture with two buffers and most kinds of record.
fn busy(info: AuxtraceInfo) -> Saved {
    let mut file = File::new(&[Attr { flags: attr_flag::SAMPLE_ID_ALL, ..attr(true) }], info);
    let data = stream(96);
    file.at(1).start().comm("demo", true).map(1, 0x1000).fork(101, 101).switch(true);
    file.add(Record::TextPoke(TextPoke { address: 0x9000, old: &[1], new: &[2] }));
    file.at(2).aux(0, 32, Aux::TRUNCATED).trace(0, &data[..64]).aux(32, 32, 0);
    file.on(1).by(101, 101).switch(false).add(Record::HwId(HwId::coresight(2, Some(1))));
    file.at(3).aux(0, 32, 0).trace(0, &data[64..]).exit();
    file.finish()
}

fn both() -> [Saved; 2] {
    [etm_info(2), AuxtraceInfo::IntelPt(pt_info())].map(busy)
}

fn trace(capture: &Capture) -> Vec<u8> {
    runs(capture).into_iter().flat_map(bytes).collect()
}

#[test]
fn a_cut_file_keeps_its_trace_and_has_a_gap() {
    for saved in both() {
        let whole = trace(&saved.open().unwrap());
        let word = |at: usize| u64::from_le_bytes(*saved.bytes[at..].first_chunk().unwrap());
        let (mut kept, end) = (0, (word(40) + word(48)) as usize);
        for len in (0..saved.bytes.len()).step_by(4) {
            let Ok(capture) = saved.open_as(&saved.bytes[..len]) else {
                assert_eq!(kept, 0);
                continue;
            };
            let got = trace(&capture);
            assert!(whole.starts_with(&got) && got.len() >= kept, "{len}");
            kept = got.len();
            let mut losses = runs(&capture).into_iter().filter_map(|run| run.lost_after);
            assert_eq!(losses.any(|it| it.cause.reason == Reason::Truncated), len < end, "{len}");
            assert!(!capture.warnings.is_empty());
        }
        assert_eq!(kept, whole.len());
    }
}

#[test]
fn trace_beyond_a_cut_is_not_blamed_on_a_full_buffer() {
    for mut file in [File::etm(true), File::pt(true)] {
        let cut = file.run(0).on(1).aux(0, 16, 0).writer.position();
        file.trace(0, &[2; 16]);
        let saved = file.finish();
        let capture = saved.open_as(&saved.bytes[..cut as usize]).unwrap();
        let losses = runs(&capture).into_iter().filter_map(|run| run.lost_after);
        let losses: Vec<_> = losses.map(|it| (it.cause.reason, it.offset)).collect();
        assert_eq!(losses, [(Reason::Truncated, cut)]);
    }
}

#[test]
fn no_field_is_trusted() {
    for saved in both() {
        let whole = saved.bytes.len();
        for at in (8..whole - 8).step_by(4) {
            for value in [0, 1 << 31, u64::MAX - 8, u64::MAX] {
                let mut bytes = saved.bytes.clone();
                bytes[at..at + 8].copy_from_slice(&u64::to_le_bytes(value));
                let Ok(capture) = saved.open_as(&bytes) else {
                    continue;
                };
                assert!(trace(&capture).len() < whole);
                let context = Context { context_id: Some(TID_A), ..Context::default() };
                for run in runs(&capture) {
                    for time in [Time::Unknown, Time::At(2), Time::At(u64::MAX)] {
                        let space = capture.system.scope(run.id, 0, &context, time).space;
                        for address in [0, 0x1000, 0x9000, value] {
                            if let Ok(region) = capture.system.region(space, address) {
                                let len = (region.addresses.end - region.addresses.start) as usize;
                                assert!(region.addresses.contains(&address));
                                assert!(region.offset + len <= region.code.bytes().len());
                            }
                        }
                    }
                }
            }
        }
    }
}

#[test]
fn too_many_buffers_are_refused() {
    let mut file = File::pt(true);
    for cpu in 0..=MAX_BUFFERS {
        file.on(cpu).trace(0, &[]);
    }
    let error = file.finish().open().err().unwrap().to_string();
    assert!(error.contains("limit of 65536 traced CPUs"), "{error}");
}

#[test]
fn the_index_leads_past_a_corrupt_record() {
    for mut file in [File::etm(false), File::pt(false)] {
        let aux = file.run(0).writer.position() as usize;
        let auxtrace = file.aux(16, 16, 0).writer.position() as usize;
        file.trace(16, &[2; 16]).run(2);
        let saved = file.finish();
        let whole = trace(&saved.open().unwrap());
        // A record's size, then that of the trace after one.
        for (at, size, lost) in [(aux + 6, 0u16, 0), (aux + 6, 200, 0), (auxtrace + 8, 999, 16)] {
            let mut bytes = saved.bytes.clone();
            bytes[at..at + 2].copy_from_slice(&size.to_le_bytes());
            let capture = saved.open_as(&bytes).unwrap();
            assert_eq!(trace(&capture), [&whole[..16], &whole[16 + lost..]].concat());
            assert_eq!(layout(&capture).iter().any(|run| run.0 || run.2), lost > 0);
            assert!(capture.warnings[0].contains("corrupt records were skipped"));
        }
    }
}
