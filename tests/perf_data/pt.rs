//! How PT buffers join into runs.

use auxtrace::internals::capture::Unit;
use auxtrace::internals::perfdata::*;
use auxtrace_pt::{Config, Cpu};
use proptest::prelude::*;

use crate::file::*;

/// Trace with a PSB every 100 bytes.
fn synced(len: usize) -> Vec<u8> {
    let mut data = stream(len + 16);
    for at in (0..len).step_by(100) {
        data[at..at + 16].copy_from_slice(&[2, 0x82].repeat(8));
    }
    data[..len].to_vec()
}

fn snapshots() -> File {
    File::new(&[attr(false)], AuxtraceInfo::IntelPt(IntelPtInfo { snapshot: true, ..pt_info() }))
}

#[test]
fn padding_between_pieces_is_not_trace() {
    let (mut file, data) = (File::pt(false), stream(37));
    file.trace(0, &data[..13]).trace(13, &data[13..29]).trace(29, &data[29..]);
    assert_eq!(layout(&file.open().capture), [(false, data, false)]);
}

#[test]
fn runs_end_where_trace_was_lost() {
    let (mut file, data) = (File::pt(true), stream(128));
    file.aux(0, 20, Aux::TRUNCATED).aux(20, 0, Aux::TRUNCATED).aux(20, 25, Aux::TRUNCATED);
    file.trace(0, &data[..45]).trace(45, &data[45..61]).trace(96, &data[96..]);
    file.aux(128, 50, 0);
    let expected = [0..20, 20..45, 45..61, 96..128].map(|it| (false, data[it].to_vec(), true));
    assert_eq!(layout(&file.open().capture), expected);
}

#[test]
fn snapshots_that_do_not_meet_are_apart() {
    let (mut file, data) = (snapshots(), synced(2000));
    file.trace(100, &data[100..612]).trace(1400 % 512, &data[1400..1912]);
    let expected =
        [(false, data[100..612].to_vec(), true), (false, data[1400..1912].to_vec(), false)];
    assert_eq!(layout(&file.open().capture), expected);
}

#[test]
fn aux_samples_are_trace_of_their_thread() {
    let sampled =
        Attr { kind: 1, sample_type: attr(true).sample_type | sample_type::AUX, ..attr(true) };
    let mut file = File::new(&[attr(true), sampled], AuxtraceInfo::IntelPt(pt_info()));
    let data = synced(2000);
    for (tid, range) in [(7, 8..408), (7, 160..560), (9, 1200..1600)] {
        let id = SampleId { pid: 7, tid, time: range.end as u64, id: 2, cpu: 0 };
        file.add(Record::Sample(SampleRecord { id, aux: &data[range], ..SampleRecord::default() }));
    }
    let opened = file.open();
    let expected =
        [(false, data[8..560].to_vec(), true), (false, data[1200..1600].to_vec(), false)];
    assert_eq!(layout(&opened.capture), expected);
    let thread = opened.within(1, 0, 0).thread;
    assert_eq!((thread.pid, thread.tid), (7, 9));
}

#[test]
fn settings_come_from_the_attr_the_header_and_the_cpu() {
    let info = IntelPtInfo {
        noretcomp_bit: 1 << 11,
        mtc_bit: 1 << 9,
        mtc_freq_bits: 0xf << 14,
        tsc_ctc_numerator: 200,
        tsc_ctc_denominator: 2,
        max_non_turbo_ratio: 24,
        filter: "filter 0x1100/0x20@/lib1.so,filter 0xffff0000/0x10".into(),
        ..pt_info()
    };
    let attr = Attr { config: 3 << 14 | 0b111 << 9, ..attr(false) };
    let mut file = File::new(&[attr], AuxtraceInfo::IntelPt(info));
    file.features.set_string(feature::CPUID, "GenuineIntel,6,85,4");
    file.map(1, 0x7000).run(0);
    let mut expected = Config::default();
    expected.cpu = Some(Cpu { family: 6, model: 85, stepping: 4 });
    expected.tsc = true;
    expected.no_return_compression = true;
    expected.mtc_period = Some(3);
    expected.tsc_ctc_ratio = Some((200, 2));
    expected.nominal_ratio = Some(24);
    expected.filters = vec![0x7100..0x7120, 0xffff_0000..0xffff_0010];
    assert_eq!(file.open().capture.sources[0].unit, Unit::Pt(expected));
}

proptest! {
    #![proptest_config(seeded())]

    /// As perf saves them: the whole ring once it has wrapped, at offsets within the ring. Other
    /// recorders' offsets may mean nothing.
    #[test]
    fn overlapping_snapshots_give_each_byte_once(
        steps in prop::collection::vec(1..380usize, 1..8),
        size in 505..=512usize,
        true_offsets: bool,
    ) {
        let (mut file, data, mut head) = (snapshots(), synced(4000), 600);
        for step in [0].into_iter().chain(steps) {
            head += step;
            let offset = if true_offsets { head % 512 + 512 - size } else { 77_777 };
            file.trace(offset as u64, &data[head - size..head]);
        }
        let mut expected = data[600 - size..head].to_vec();
        expected.resize(expected.len() + 512 - size, 0);
        prop_assert_eq!(layout(&file.open().capture), [(false, expected, false)]);
    }
}

#[test]
fn a_cpu_without_an_aux_sample_lost_nothing() {
    let sampled =
        Attr { kind: 1, sample_type: attr(true).sample_type | sample_type::AUX, ..attr(true) };
    let mut file = File::new(&[attr(true), sampled], AuxtraceInfo::IntelPt(pt_info()));
    let (data, id) = (synced(400), SampleId { pid: 7, tid: 7, time: 1, id: 2, cpu: 1 });
    file.aux(0x340, 0x340, Aux::OVERWRITE);
    file.add(Record::Sample(SampleRecord { id, aux: &data, ..SampleRecord::default() }));
    assert_eq!(layout(&file.open().capture), [(false, data, false)]);
}
