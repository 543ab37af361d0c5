//! Who ran where and when.

use auxtrace::internals::perfdata::*;
use auxtrace::tracepoint::TracingData;
use auxtrace_flow::{Context, Time};

use crate::file::*;

fn tids(opened: &Opened, times: [u64; 4]) -> [i32; 4] {
    times.map(|time| opened.at(time).thread.tid)
}

#[test]
fn time_between_two_threads_is_the_next_ones() {
    let mut file = File::pt(true);
    file.at(10).start().fork(100, 101).at(20).switch(true);
    file.by(100, 101).at(30).switch(false).at(40).exit();
    file.by(100, 100).at(50).switch(false).run(0);
    let opened = file.open();
    assert_eq!(tids(&opened, [0, 19, 20, 40]), [100, 100, 101, 100]);
    assert_eq!([5, 25, 45].map(|time| opened.at(time).until), [20, 40, u64::MAX]);
    assert_eq!(opened.at(25).thread.pid, 100);
}

#[test]
fn cpu_wide_switches_name_both_threads() {
    let mut file = File::pt(true);
    let switch = |pid, tid| Record::Switch(Switch { out: true, other: Some(Thread { pid, tid }) });
    file.at(20).add(switch(0, 0)).by(0, 0).at(30).add(switch(7, 8)).run(0);
    assert_eq!(tids(&file.open(), [5, 20, 29, 30]), [100, 0, 0, 8]);
}

#[test]
fn the_sched_switch_tracepoint_serves_as_well() {
    let sample_type = attr(true).sample_type | sample_type::RAW;
    let tracepoint = Attr { kind: 2, config: 300, sample_type, ..attr(true) };
    let mut file = File::new(&[attr(true), tracepoint], AuxtraceInfo::IntelPt(pt_info()));
    let format = "name: sched_switch\nID: 300\nformat:\n\
        \tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n\
        \tfield:pid_t next_pid;\toffset:8;\tsize:4;\tsigned:1;\n\n\
        print fmt: \"%d\", REC->next_pid\n";
    let data = TracingData::with_format("sched", format);
    file.features.set(feature::TRACING_DATA, data.to_bytes());
    file.fork(100, 101).run(0);
    for (time, tid, next) in [(20, 100, 101u32), (30, 101, 0)] {
        let id = SampleId { pid: 100, tid, time, id: 2, cpu: 0 };
        let raw = &[300, 0, next].map(u32::to_le_bytes).concat();
        file.add(Record::Sample(SampleRecord { id, raw, ..SampleRecord::default() }));
    }
    let opened = file.open();
    assert_eq!(tids(&opened, [5, 20, 29, 30]), [100, 101, 101, 0]);
    assert_eq!(opened.at(20).thread.pid, 100);
}

#[test]
fn a_reused_tid_is_another_process() {
    let mut file = File::etm(true);
    for (index, (name, mark)) in [("first", 1), ("second", 2)].into_iter().enumerate() {
        let time = 100 * index as u64;
        file.by(100, 100).at(time + 1).fork(200, 200).by(200, 200);
        file.at(time + 2).comm(name, true).map(mark, 0x1000);
        file.at(time + 3).start().at(time + 4).run(index as u64).at(time + 5).exit();
    }
    let opened = file.open();
    for (run, name, mark) in [(0, "first", 1), (1, "second", 2)] {
        let scope = opened.within(run, 0, 200);
        assert_eq!(opened.code(scope, 0x1000), Ok(mark));
        assert_eq!(opened.capture.system.name(scope.thread, scope.space), Some(name.as_bytes()));
    }
}

#[test]
fn a_thread_has_its_parents_name_until_it_execs() {
    let mut file = File::etm(true);
    file.at(1).comm("sh", true).map(1, 0x1000).at(2).fork(200, 200).by(200, 200);
    file.at(3).start().at(4).run(0).at(5).comm("ls", true).at(6).start().at(7).run(1);
    let opened = file.open();
    let name = |run| {
        let scope = opened.within(run, 0, 200);
        opened.capture.system.name(scope.thread, scope.space).unwrap()
    };
    assert_eq!([name(0), name(1)], [b"sh", b"ls"]);
}

#[test]
fn without_context_ids_only_a_lone_thread_is_known() {
    let mut file = File::etm(true);
    file.fork(100, 101).fork(200, 200);
    file.at(10).start().at(11).run(0);
    file.at(20).start().by(100, 101).at(21).start().at(22).run(1);
    file.at(30).start().by(200, 200).at(31).start().at(32).run(2);
    let opened = file.open();
    let thread =
        |run| opened.capture.system.scope(run, 0, &Context::default(), Time::Unknown).thread;
    let threads = [0, 1, 2].map(|run| (thread(run).pid, thread(run).tid));
    assert_eq!(threads, [(100, 100), (100, -1), (-1, -1)]);
}

#[test]
fn context_id_zero_is_the_idle_thread_unless_the_records_rule_that_out() {
    let registers =
        Etm4Registers { trcconfigr: 1 << 6 | 1 << 11, ts_source: Some(1), ..Default::default() };
    let cpus = vec![CsEtmCpu { cpu: 0, registers: CsEtmRegisters::Etm4(registers) }];
    let info = CsEtmInfo { version: 2, pmu_type: PMU, snapshot: false, cpus };
    let mut file = crate::kernel::kernel_at(crate::kernel::LINKED, AuxtraceInfo::CsEtm(info));
    file.add(Record::TimeConv(TimeConv {
        mult: 1,
        cap_user_time_zero: true,
        ..Default::default()
    }));
    file.at(20).switch(true).by(7, 7).at(30).switch(false).by(NONE, NONE).at(50).run(0);
    let opened = file.open();
    let tid = |level, time| {
        let context = Context { context_id: Some(0), level: Some(level), ..Context::default() };
        opened.capture.system.scope(0, 0, &context, time).thread.tid
    };
    let times = [Time::Unknown, Time::After(40), Time::At(25), Time::At(40)];
    assert_eq!(times.map(|time| tid(1, time)), [0, 0, 0, 7]);
    assert_eq!(tid(0, Time::At(25)), 7);
}

#[test]
fn etm_time_converts_only_from_the_virtual_counter() {
    for (ts_source, expected) in [(Some(1), 25), (Some(-1), 10), (None, 10)] {
        let registers = Etm4Registers { trcconfigr: 1 << 11, ts_source, ..Default::default() };
        let cpus = vec![CsEtmCpu { cpu: 0, registers: CsEtmRegisters::Etm4(registers) }];
        let info = CsEtmInfo { version: 2, pmu_type: PMU, snapshot: false, cpus };
        let mut file = File::new(&[attr(true)], AuxtraceInfo::CsEtm(info));
        let conv = TimeConv { mult: 2, zero: 5, cap_user_time_zero: true, ..Default::default() };
        file.add(Record::TimeConv(conv));
        assert_eq!(file.open().capture.system.nanoseconds(10), expected);
    }
}

#[test]
fn a_directory_has_records_in_several_files() {
    let mut file = File::pt(true);
    let mut part = Vec::new();
    let id = SampleId { pid: 7, tid: 8, time: 5, id: 1, cpu: 0 };
    Record::Switch(Switch::default()).encode(&attr(true), &id, &mut part);
    file.run(0).save("data.0", &part);
    assert_eq!(file.open().at(5).thread.tid, 8);
}
