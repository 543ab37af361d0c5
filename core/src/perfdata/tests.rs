use std::io::Cursor;
use std::process::Command;

use proptest::prelude::*;
use zerocopy::IntoBytes;

use super::sample_type::*;
use super::*;

const ID_A: SampleId = SampleId { pid: 7, tid: 8, time: 99, id: 1, cpu: 3 };

fn event(id: u64, sample_type: u64) -> RecordedEvent {
    let flags = attr_flag::SAMPLE_ID_ALL;
    let attr = Attr { kind: 1, size: 128, sample_type, flags, ..Attr::default() };
    RecordedEvent { attr, ids: vec![id], name: format!("event{id}") }
}

fn full_event() -> RecordedEvent {
    event(1, IP | TID | TIME | CPU | IDENTIFIER)
}

fn comm(name: &str) -> Record<'_> {
    Record::Comm(Comm { pid: 7, tid: 8, name: name.as_bytes(), exec: true })
}

fn encoded(record: &Record) -> Vec<u8> {
    let mut out = Vec::new();
    record.encode(&full_event().attr, &ID_A, &mut out);
    out
}

fn other(kind: u32, body: &[u8]) -> Vec<u8> {
    encoded(&Record::Other { kind, misc: 0, body })
}

fn file_of(records: &[u8]) -> Vec<u8> {
    let mut writer = PerfWriter::new(Cursor::new(Vec::new()), vec![full_event()]).unwrap();
    writer.write_raw(records).unwrap();
    writer.finish(Features::default()).unwrap().into_inner()
}

/// The names in a file's COMM records, and why its records ended early.
fn names(file: &[u8]) -> Result<(Vec<String>, Option<Stop>), Error> {
    let reader = PerfReader::new(file)?;
    let (mut records, mut names) = (reader.records(), Vec::new());
    while let Some(record) = records.read()? {
        if let Ok(Record::Comm(comm)) = record.parse() {
            names.push(String::from_utf8_lossy(comm.name).into_owned());
        }
    }
    Ok((names, records.stop().map(|(stop, _)| stop)))
}

fn cs_etm(version: u64) -> AuxtraceInfo {
    let etm4 = Etm4Registers { trcconfigr: 1, trcidr0: 2, trcidr8: 3, ..Default::default() };
    let etm3 = Etm3Registers { etmcr: 4, etmidr: 5, ..Default::default() };
    let mut registers = vec![CsEtmRegisters::Etm3(etm3), CsEtmRegisters::Etm4(etm4)];
    if version > 0 {
        registers.push(CsEtmRegisters::Etm4(Etm4Registers { ts_source: Some(-1), ..etm4 }));
        registers.push(CsEtmRegisters::Etm4(Etm4Registers { trcdevarch: Some(6), ..etm4 }));
    }
    let cpus = (0..).zip(registers).map(|(cpu, registers)| CsEtmCpu { cpu, registers }).collect();
    AuxtraceInfo::CsEtm(CsEtmInfo { version, pmu_type: 9, snapshot: true, cpus })
}

fn every_record() -> Vec<Record<'static>> {
    let task = Task { pid: 1, ppid: 2, tid: 3, ptid: 4, time: 5 };
    let mmap = Mmap { start: 0x1000, len: 0x2000, path: b"/bin/sh1", ..Mmap::default() };
    let pt = |filter: &str| {
        let (filter, cap_event_trace) = (filter.into(), true);
        let info = IntelPtInfo { cyc_bit: 2, filter, cap_event_trace, ..Default::default() };
        Record::AuxtraceInfo(AuxtraceInfo::IntelPt(info))
    };
    vec![
        Record::Mmap(mmap),
        Record::Mmap(Mmap { identity: FileIdentity::BuildId(&[1, 2, 3]), prot: 1, ..mmap }),
        Record::Lost { id: 1, count: 2 },
        comm("demo"),
        Record::Exit(task),
        Record::Fork(task),
        Record::Aux(Aux { offset: 1, size: 2, flags: Aux::TRUNCATED }),
        Record::ItraceStart(Thread { pid: 1, tid: 2 }),
        Record::Switch(Switch { out: true, other: None }),
        Record::Switch(Switch { out: false, other: Some(Thread { pid: 1, tid: 2 }) }),
        Record::Ksymbol(Ksymbol { address: 1, len: 2, kind: 1, unregister: true, name: b"bpf" }),
        Record::TextPoke(TextPoke { address: 1, old: &[1, 2], new: &[3, 4, 5] }),
        Record::HwId(HwId::coresight(0x10, Some(77))),
        Record::BuildId(BuildIdRecord { cpumode: misc::USER, id: &[9; 16], path: b"/bin/sh" }),
        Record::FinishedRound,
        Record::IdIndex(vec![IdIndexEntry { id: 1, idx: 0, cpu: -1, tid: 8 }]),
        Record::AuxtraceInfo(cs_etm(0)),
        Record::AuxtraceInfo(cs_etm(2)),
        pt(""),
        pt("filter 1"),
        pt("filter 0x1/0x2@/bin/sh"),
        Record::Auxtrace(Auxtrace { size: 0, offset: 1, reference: 2, idx: 3, tid: 4, cpu: 5 }),
        Record::TimeConv(TimeConv { mult: 3, cap_user_time_short: true, ..Default::default() }),
        Record::FinishedInit,
        Record::Other { kind: 60, misc: 1, body: &[1; 8] },
    ]
}

#[test]
fn every_record_parses_as_it_was_encoded() {
    let attr = full_event().attr;
    for record in every_record() {
        let bytes = encoded(&record);
        let raw = RawRecord::new(&bytes, &attr).unwrap();
        assert_eq!(raw.parse().unwrap(), record);
        assert_eq!(raw.sample_id(), (raw.header.kind < kind::ATTR).then_some(ID_A), "{record:?}");
    }
}

#[test]
fn events_keep_their_own_layouts() {
    let events = vec![full_event(), event(2, TID | IDENTIFIER)];
    let mut writer = PerfWriter::new(Cursor::new(Vec::new()), events.clone()).unwrap();
    writer.write_record(&comm("b"), &SampleId { id: 2, ..ID_A }).unwrap();
    writer.write_record(&comm("a"), &ID_A).unwrap();
    let file = writer.finish(Features::default()).unwrap().into_inner();
    let reader = PerfReader::new(&file).unwrap();
    assert_eq!(reader.events(), events);
    let mut records = reader.records();
    let short = SampleId { id: 2, time: 0, cpu: 0, ..ID_A };
    assert_eq!(records.read().unwrap().unwrap().sample_id(), Some(short));
    assert_eq!(records.read().unwrap().unwrap().sample_id(), Some(ID_A));
}

#[test]
fn a_killed_writers_file_reads_to_its_torn_end() {
    let mut file = Vec::new();
    let mut writer = PerfWriter::new(Cursor::new(&mut file), vec![full_event()]).unwrap();
    writer.write_record(&comm("a"), &ID_A).unwrap();
    writer.write_auxtrace(Auxtrace::default(), &[&[1; 5], &[2; 5]]).unwrap();
    writer.write_record(&comm("b"), &ID_A).unwrap();
    assert!(PerfReader::new(&file).unwrap().is_unfinished());
    assert_eq!(names(&file).unwrap(), (vec!["a".into(), "b".into()], None));
    assert_eq!(names(&file[..file.len() - 3]).unwrap(), (vec!["a".into()], Some(Stop::Cut)));
    assert!(!PerfReader::new(&file_of(&[])).unwrap().is_unfinished());
}

#[test]
fn a_long_index_is_whole_and_leaves_later_features_in_place() {
    let mut writer = PerfWriter::new(Cursor::new(Vec::new()), vec![full_event()]).unwrap();
    let mut offsets = Vec::new();
    for len in 0..2500 {
        offsets.push(writer.position());
        writer.write_auxtrace(Auxtrace::default(), &[&[1; 16][..len % 16]]).unwrap();
    }
    let mut features = Features::default();
    features.set(feature::AUXTRACE + 1, b"next".to_vec());
    let file = writer.finish(features).unwrap().into_inner();
    let reader = PerfReader::new(&file).unwrap();
    assert_eq!(reader.features().auxtrace_offsets(), offsets);
    assert!(reader.features().get(feature::AUXTRACE).unwrap().starts_with(&2500u64.to_le_bytes()));
    assert_eq!(reader.features().get(feature::AUXTRACE + 1).unwrap(), b"next");
}

#[test]
fn a_record_of_no_size_ends_the_file() {
    let file = file_of(&[encoded(&comm("a")), vec![0; 8], encoded(&comm("b"))].concat());
    assert_eq!(names(&file).unwrap(), (vec!["a".into()], Some(Stop::Corrupt)));
}

#[test]
fn pipe_mode_has_events_and_features_in_records() {
    let attr = Attr { size: 144, ..full_event().attr };
    let mut features = Features::default();
    features.set_string(feature::ARCH, "aarch64");
    let arch = [6u64.as_bytes(), features.get(feature::ARCH).unwrap()].concat();
    let file = [
        [&b"PERFILE2"[..], 16u64.as_bytes()].concat(),
        other(kind::ATTR, &[attr.as_bytes(), &[0xff; 16], 1u64.as_bytes()].concat()),
        other(kind::FEATURE, &arch),
        other(kind::TRACING_DATA, 8u64.as_bytes()),
        b"formats!".to_vec(),
        encoded(&comm("a")),
    ]
    .concat();
    let reader = PerfReader::new(&file).unwrap();
    assert_eq!((reader.events()[0].attr, &reader.events()[0].ids[..]), (attr, &[1][..]));
    assert_eq!(reader.features().string(feature::ARCH).unwrap(), "aarch64");
    assert_eq!(reader.features().get(feature::TRACING_DATA).unwrap(), b"formats!");
    assert_eq!(names(&file).unwrap(), (vec!["a".into()], None));
}

#[test]
fn compressed_records_form_one_stream() {
    let expected: Vec<String> = (0..9000).map(|n| n.to_string()).collect();
    let plain: Vec<u8> = expected.iter().flat_map(|name| encoded(&comm(name))).collect();
    let packed = zstd::encode_all(&plain[..], 1).unwrap();
    let first: Vec<u8> = packed.chunks(1001).flat_map(|c| other(kind::COMPRESSED, c)).collect();
    let second = packed.chunks(1001).flat_map(|chunk| {
        other(kind::COMPRESSED2, &[(chunk.len() as u64).as_bytes(), chunk, &[0; 7]].concat())
    });
    for records in [first, second.collect()] {
        assert_eq!(names(&file_of(&records)).unwrap(), (expected.clone(), None));
    }
    let garbage = file_of(&other(kind::COMPRESSED, &[1; 64]));
    assert_eq!(names(&garbage).unwrap(), (vec![], Some(Stop::Corrupt)));
}

#[test]
fn decompression_has_a_limit() {
    let frame = zstd::encode_all(&other(99, &[0; 65_000]).repeat(64)[..], 1).unwrap();
    let file = file_of(&other(kind::COMPRESSED, &frame).repeat(40));
    assert!(matches!(names(&file), Err(Error::DecompressedTooLarge(_))));

    // A larger part of the same capture can have used more than this one's limit.
    let mut used = 2000;
    assert!(decompress_trace(&frame, &mut used, 1000).is_err());
    assert_eq!(used, 2001);
}

#[test]
fn other_formats_are_refused_by_name() {
    assert!(names(b"2ELIFREP........").unwrap_err().to_string().contains("big-endian"));
    for (number, name) in [(2u64, "BTS"), (4, "SPE")] {
        let (bytes, attr) = (other(kind::AUXTRACE_INFO, number.as_bytes()), Attr::default());
        let error = RawRecord::new(&bytes, &attr).unwrap().parse().unwrap_err();
        assert!(error.to_string().contains(name));
    }
}

#[test]
fn perf_reads_what_is_written() {
    if !auxtrace_synth::oracle::available("perf") {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let events = vec![event(1, IP | TID | TIME | CPU | IDENTIFIER | BRANCH_STACK)];
    let mut writer = PerfWriter::new(file.as_file(), events).unwrap();
    let mmap = Mmap { pid: 7, tid: 8, start: 0x1000, len: 64, path: b"/no/x", ..Mmap::default() };
    let branches = &[BranchEntry::new(0x1004, 0x1008)];
    let sample = SampleRecord {
        cpumode: misc::USER,
        id: ID_A,
        ip: 0x1010,
        branches,
        ..SampleRecord::default()
    };
    for record in [comm("demo"), Record::Mmap(mmap), Record::Sample(sample)] {
        writer.write_record(&record, &ID_A).unwrap();
    }
    let mut features = Features::default();
    features.add_build_id(BuildIdRecord { cpumode: misc::USER, id: &[0xab; 8], path: b"/no/x" });
    features.set_cpu_counts(4, 4);
    writer.finish(features).unwrap();
    let perf = |arguments: &[&str]| {
        let output = Command::new("perf").args(arguments).arg("-i").arg(file.path()).output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(perf(&["buildid-list"]), "abababababababab /no/x");
    let script = perf(&["script", "-F", "comm,tid,cpu,event,ip,dso"]);
    assert_eq!(script, "demo 8 [003] event1: 1010 (/no/x)");
    assert!(perf(&["script", "-F", "brstack"]).starts_with("0x1004/0x1008/P/"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn samples_of_any_layout_parse(fields in 0..1u64 << 25, read_format in 0..32u64, b: u64) {
        let kept = IP | TID | TIME | CPU | IDENTIFIER | CALLCHAIN | RAW | BRANCH_STACK | AUX;
        let sample_type = fields & !(ADDR | PERIOD) | kept;
        let attr = Attr { sample_type, read_format, branch_sample_type: b, ..Attr::default() };
        let sample = SampleRecord {
            id: ID_A,
            ip: 5,
            callchain: &[1.into(), 2.into()],
            raw: &[3; 12],
            branches: &[BranchEntry::new(1, 2)],
            aux: &[4; 16],
            ..SampleRecord::default()
        };
        let mut bytes = Vec::new();
        sample.encode(&attr, &mut bytes);
        prop_assert_eq!(RawRecord::new(&bytes, &attr).unwrap().parse()?, Record::Sample(sample));
    }

    #[test]
    fn a_cut_file_gives_a_prefix_and_says_so(cut in 0..300usize) {
        let records = [encoded(&comm("a")), other(99, &[0; 200]), encoded(&comm("b"))].concat();
        let file = file_of(&records);
        let start = PerfReader::new(&file)?.records().position() as usize;
        let (got, stop) = names(&file[..start + cut])?;
        prop_assert_eq!(got.len(), usize::from(cut >= 56));
        prop_assert_eq!(stop, Some(Stop::Cut));
    }
}
