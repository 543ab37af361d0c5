//! How CoreSight buffers divide into runs, and among sources.

use auxtrace::internals::capture::{Framing, Owner, Run};
use auxtrace::internals::perfdata::{Aux, HwId, Record};

use crate::file::*;

fn owner(run: &Run, id: usize) -> Owner {
    match &run.framing {
        Framing::Frames(owners) => owners[id],
        Framing::Bare(_) => panic!("no frames"),
    }
}

#[test]
fn aux_records_pair_by_cpu_and_range_and_not_by_order() {
    let (mut file, data) = (File::etm(true), stream(96));
    file.on(1).trace(0, &data[64..]).on(0).trace(0, &data[..64]);
    file.at(3).aux(16, 48, 0).at(2).aux(16, 0, 0).at(1).aux(0, 16, 0).on(1).aux(0, 32, 0);
    let expected = [0..16, 16..64, 64..96].map(|range| (false, data[range].to_vec(), false));
    let opened = file.open();
    assert_eq!(layout(&opened.capture), expected);
    let offset = opened.runs()[1].spans[0].origin.offset(0) as usize;
    assert_eq!(opened.saved.bytes[offset..][..48], data[16..64]);
}

#[test]
fn two_sinks_can_use_one_trace_id() {
    let mut file = File::new(&[attr(true)], etm_info(144));
    for cpu in 0..144 {
        let id = HwId::coresight(1 + (cpu % 72) as u8, Some(cpu / 72));
        file.on(cpu).run(0).add(Record::HwId(id));
    }
    let opened = file.open();
    for (cpu, run) in opened.runs().into_iter().enumerate() {
        assert_eq!(owner(run, 1 + cpu % 72), Owner::Source(cpu));
        assert_eq!(owner(run, 1), Owner::Source(cpu / 72 * 72));
        assert_eq!(owner(run, 100), Owner::Nobody);
    }
}

#[test]
fn reported_trace_ids_replace_the_headers() {
    let mut file = File::etm(true);
    file.run(0);
    assert_eq!(owner(file.open().runs()[0], 0x12), Owner::Source(1));

    let mut file = File::etm(true);
    file.run(0).add(Record::HwId(HwId::coresight(0x12, None)));
    let opened = file.open();
    assert_eq!(owner(opened.runs()[0], 0x12), Owner::Source(0));
    assert_eq!(owner(opened.runs()[0], 0x10), Owner::Nobody);
}

#[test]
fn trbe_runs_leave_out_the_filler_and_lose_what_comes_after() {
    let (mut file, data) = (File::etm(true), stream(128));
    let raw = Aux::CORESIGHT_RAW;
    file.on(2).aux(0, 21, raw | Aux::COLLISION).aux(64, 9, raw).trace(0, &data);
    let opened = file.open();
    let expected = [(false, data[..21].to_vec(), true), (false, data[64..73].to_vec(), false)];
    assert_eq!(layout(&opened.capture), expected);
    assert!(matches!(opened.runs()[0].framing, Framing::Bare(2)));
}

#[test]
fn a_full_sink_loses_its_oldest_trace() {
    let mut file = File::etm(false);
    file.run(0).aux(16, 16, Aux::TRUNCATED).trace(16, &[2; 16]);
    let expected = [(false, vec![1; 16], false), (true, vec![2; 16], false)];
    assert_eq!(layout(&file.open().capture), expected);
}

#[test]
fn trace_that_was_not_saved_is_a_loss() {
    let mut file = File::etm(false);
    file.run(0).aux(16, 16, 0).run(2).aux(48, 16, 0);
    let expected = [(false, vec![1; 16], false), (true, vec![1; 16], true)];
    assert_eq!(layout(&file.open().capture), expected);

    let mut file = File::etm(true);
    file.aux(0, 64, 0);
    assert_eq!(layout(&file.open().capture), [(false, vec![], true)]);
}

#[test]
fn a_run_can_be_saved_in_pieces_that_split_a_frame() {
    let (mut file, data) = (File::etm(false), stream(64));
    file.aux(0, 64, 0).trace(0, &data[..21]).trace(21, &data[21..]);
    let opened = file.open();
    assert_eq!(layout(&opened.capture), [(false, data.clone(), false)]);
    let [span] = &opened.runs()[0].spans[..] else { panic!("a frame straddles spans") };
    assert_eq!(opened.saved.bytes[span.origin.offset(30) as usize], data[30]);
}

#[test]
fn snapshots_give_each_byte_once() {
    let (mut file, data) = (File::etm(false), stream(1024));
    // The ring has 128 bytes. The second snapshot overlaps the first, and the third does not.
    for (end, size) in [(64, 64), (208, 144), (256, 48), (1024, 768)] {
        file.aux(end, size, Aux::OVERWRITE);
    }
    for end in [208, 256, 1024] {
        file.trace(end as u64 - 128, &data[end - 128..end]);
    }
    let expected = [(false, 80..208), (false, 208..256), (true, 896..1024)];
    let expected = expected.map(|(lost, range)| (lost, data[range].to_vec(), false));
    assert_eq!(layout(&file.open().capture), expected);
}

#[test]
fn trace_counts_whose_aux_record_was_dropped() {
    let (mut file, data) = (File::etm(false), stream(96));
    file.aux(0, 32, 0).add(Record::Lost { id: 1, count: 1 }).aux(64, 32, 0).trace(0, &data);
    let opened = file.open();
    let expected = [0..32, 32..64, 64..96].map(|range| (false, data[range].to_vec(), false));
    assert_eq!(layout(&opened.capture), expected);
    assert!(opened.capture.warnings[0].contains("dropped 1 records"));
}

#[test]
fn perfs_last_totals_tell_of_what_no_lost_record_does() {
    for (total, expected) in [(2u64, None), (5, Some("3 samples"))] {
        let mut file = File::etm(false);
        file.aux(0, 32, 0).add(Record::Lost { id: 1, count: 2 }).trace(0, &stream(32));
        let kind = auxtrace::internals::perfdata::kind::LOST_SAMPLES;
        file.add(Record::Other { kind, misc: 0, body: &total.to_le_bytes() });
        let warnings = file.open().capture.warnings;
        let more = warnings.iter().find(|it| it.contains("were lost"));
        assert_eq!(more.map(|it| &it[..9]), expected);
    }
}

#[test]
fn a_capture_can_hold_no_trace_at_all() {
    let mut file = File::etm(true);
    file.start().aux(0, 0, 0);
    let capture = file.open().capture;
    assert_eq!((capture.sources.len(), capture.streams.len()), (4, 0));
}

#[test]
fn what_runs_before_the_recorder_restarts_a_full_sink_is_a_loss() {
    type Then = fn(&mut File) -> &mut File;
    let cases: [(Then, bool); 6] = [
        (|it| it, false),
        (|it| it.at(300).start().at(301).switch(false).at(400).run(1), false),
        (|it| it.at(300).on(1).switch(false).on(0).at(350).start().at(400).run(1), false),
        (|it| it.at(300).switch(false).at(350).start().at(400).run(1), true),
        (|it| it.at(300).switch(false).at(310).switch(true).at(350).start().at(400).run(1), true),
        (|it| it.at(300).switch(false), true),
    ];
    for (number, (then, lost)) in cases.into_iter().enumerate() {
        let mut file = File::etm(true);
        file.at(100).start().at(101).switch(false).at(199).switch(true);
        then(file.at(200).aux(0, 16, Aux::TRUNCATED).trace(0, &[2; 16]));
        assert_eq!(layout(&file.open().capture)[0], (true, vec![2; 16], lost), "case {number}");
    }
    // Without switches, nothing shows that the thread waited.
    let mut file = File::etm(false);
    file.aux(0, 16, Aux::TRUNCATED).trace(0, &[2; 16]).start().run(1);
    assert_eq!(layout(&file.open().capture)[0], (true, vec![2; 16], true));
}
