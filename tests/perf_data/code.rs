//! Which code is at an address.

use auxtrace::internals::image::Given;
use auxtrace::internals::perfdata::*;
use auxtrace_flow::Reason::{self, AmbiguousCode, MissingCode, NoMapping};
use proptest::prelude::*;

use crate::file::*;

#[test]
fn with_time_the_mapping_in_force_counts() {
    let mut file = File::pt(true);
    file.start().run(0).at(100 * MS).map(1, 0x1000).at(200 * MS).map(2, 0x1000);
    file.at(300 * MS).comm("other", true);
    let opened = file.open();
    let code = [89, 90, 199, 200, 300].map(|ms| opened.code(opened.at(ms * MS), 0x1000));
    assert_eq!(code, [Err(NoMapping), Ok(1), Ok(1), Ok(2), Err(NoMapping)]);
    assert_eq!(opened.at(0).until, 90 * MS);
}

#[test]
fn without_time_two_codes_in_one_run_are_a_gap() {
    let mut file = File::etm(false);
    file.map(1, 0x1000).map(3, 0x3000).start().map(2, 0x1000).map(3, 0x3000).run(0);
    file.start().run(1).map(4, 0x4000).map(5, 0x4000);
    let opened = file.open();
    let code = |run, address| opened.code(opened.within(run, 0, TID_A), address);
    assert_eq!([code(0, 0x1000), code(0, 0x3000)], [Err(AmbiguousCode), Ok(3)]);
    assert_eq!([code(1, 0x1000), code(1, 0x4000), code(1, 0x5000)], [Ok(2), Ok(4), Err(NoMapping)]);
}

#[test]
fn a_shared_sink_holds_what_another_cpu_ran_before_the_run_began() {
    let mut file = File::etm(true);
    file.fork(200, 200).by(200, 200).on(1).at(1).map(1, 0x1000).at(2).start().at(3).map(2, 0x1000);
    file.by(100, 100).on(0).at(4).start().at(5).run(0);
    let opened = file.open();
    assert_eq!(opened.code(opened.within(0, 1, 200), 0x1000), Err(AmbiguousCode));
}

#[test]
fn a_mapping_counts_only_where_its_file_has_code() {
    let mut file = File::etm(false);
    file.save("ld.so", &file.marked(1, 0x1000).elf());
    file.start().mmap("/ld.so", 0x1000, 0x10_0000, 0x1000).map(2, 0x8000).run(0);
    let opened = file.open();
    assert_eq!(opened.code(opened.within(0, 0, TID_A), 0x8000), Ok(2));
}

#[test]
fn a_region_spans_mappings_of_the_same_code() {
    let mut file = File::etm(false);
    file.start().map(1, 0x1000).mmap("/lib1.so", 0x1400, 0x400, 0x1400).run(0);
    let opened = file.open();
    let region = opened.capture.system.region(opened.within(0, 0, TID_A).space, 0x1500);
    assert_eq!(region.ok().unwrap().addresses, 0x1000..0x2000);
}

#[test]
fn the_recorders_own_child_is_not_the_program() {
    let attr = Attr { flags: attr(false).flags | attr_flag::ENABLE_ON_EXEC, ..attr(false) };
    let mut file = File::new(&[attr], etm_info(1));
    file.map(1, 0x1000).start().comm("demo", true).map(2, 0x1000).map(3, 0x3000).run(0);
    let opened = file.open();
    assert_eq!(opened.code(opened.within(0, 0, TID_A), 0x1000), Ok(2));
    let binaries = opened.capture.system.binaries();
    assert_eq!(binaries.iter().map(|it| it.path()).collect::<Vec<_>>(), ["/lib2.so", "/lib3.so"]);
}

#[test]
fn another_build_is_never_used() {
    let mut file = File::etm(false);
    file.map(1, 0x1000).run(0);
    file.features.add_build_id(BuildIdRecord {
        cpumode: misc::USER,
        id: &[7; 20],
        path: b"/lib1.so",
    });
    let path = file.save("elsewhere/unrelated", &file.marked(2, 0x1000).elf());
    file.search.images.push(Given { path, address: None });
    let opened = file.open();
    assert_eq!(opened.code(opened.within(0, 0, TID_A), 0x1000), Err(MissingCode));
}

#[test]
fn a_given_image_supplies_anonymous_code() {
    let mut file = File::etm(false);
    file.mmap("//anon", 0x1000, 0x2000, 0x1000).run(0);
    let path = file.save("dump", &[9; 0x1000]);
    file.search.images.push(Given { path, address: Some(0x2000) });
    let opened = file.open();
    let scope = opened.within(0, 0, TID_A);
    assert_eq!([0x1000, 0x2000].map(|at| opened.code(scope, at)), [Err(MissingCode), Ok(9)]);
}

#[test]
fn the_vdso_is_the_recorded_one_or_none() {
    for cached in [false, true] {
        let mut file = File::etm(false);
        let vdso = file.marked(6, 0x1000);
        let (id, hex) = (vdso.build_id(), hex::encode(vdso.build_id()));
        file.features.add_build_id(BuildIdRecord { cpumode: misc::USER, id: &id, path: b"[vdso]" });
        file.mmap("[vdso]", 0x7000, 0x2000, 0).run(0);
        if cached {
            file.save(&format!(".debug/.build-id/{}/{}/vdso", &hex[..2], &hex[2..]), &vdso.elf());
        }
        let opened = file.open();
        let scope = opened.within(0, 0, TID_A);
        assert_eq!(opened.code(scope, 0x8000), if cached { Ok(6) } else { Err(MissingCode) });
        let mapping = opened.capture.system.mapping(scope.space, 0x8000).unwrap();
        assert_eq!(mapping.binary.path(), "[vdso]");
    }
}

/// A jitdump file with loads of 16 bytes: their times, addresses and marks.
fn jitdump(counter_time: bool, loads: &[(u64, u64, u8)]) -> Vec<u8> {
    let mut dump = [0x4a69_5444u32, 1, 40, 62, 0, TID_A].map(u32::to_le_bytes).concat();
    dump.extend([0, counter_time.into()].map(u64::to_le_bytes).concat());
    for (index, &(time, address, mark)) in (0..).zip(loads) {
        let words = [80 << 32, time, 0, address, address, 16, index];
        dump.extend(
            [&words.map(u64::to_le_bytes).concat()[..], b"method1\0", &[mark; 16]].concat(),
        );
    }
    dump
}

#[test]
fn jit_code_is_found_by_time_if_its_clock_is_known() {
    let loads = [(100 * MS, 0x5000, 1), (200 * MS, 0x5000, 2), (300 * MS, 0x5010, 3)];
    let known = [Ok(1), Ok(2), Err(MissingCode), Ok(3)];
    let unknown = [Err(AmbiguousCode), Err(AmbiguousCode), Ok(3), Ok(3)];
    for (counter_time, expected) in [(true, known), (false, unknown)] {
        let mut file = File::pt(true);
        file.save("tmp/jit-100.dump", &jitdump(counter_time, &loads));
        file.start().run(0).at(1).mmap("/tmp/jit-100.dump", 0x9000, 0x1000, 0);
        file.at(150 * MS).mmap("//anon", 0x5000, 0x1000, 0x5000);
        let opened = file.open();
        let asked = [(160, 0x5000), (200, 0x5000), (200, 0x5010), (300, 0x5010)];
        assert_eq!(asked.map(|(ms, at)| opened.code(opened.at(ms * MS), at)), expected);
    }
}

#[test]
fn too_many_jit_loads_are_refused_before_all_are_queued() {
    let mut file = File::pt(true);
    file.save("jit-1.dump", &jitdump(true, &vec![(MS, 0x5000, 1); 50_000]));
    for pid in 1..50_000 {
        file.by(pid, pid).mmap("/jit-1.dump", 0x9000, 0x1000, 0);
    }
    let error = file.finish().open().err().unwrap().to_string();
    assert!(error.contains("limit of 2097151 mappings, JIT loads"), "{error}");
}

#[derive(Clone, Copy, Debug)]
enum Change {
    /// A mark, and the first quarter page and the number of them.
    Map(u8, u64, u64),
    Exec,
    Fork,
}

fn change() -> impl Strategy<Value = Change> {
    let map = (1..4u8, 0..12u64, 1..5u64).prop_map(|(mark, at, len)| Change::Map(mark, at, len));
    prop_oneof![8 => map, 1 => Just(Change::Exec), 2 => Just(Change::Fork)]
}

proptest! {
    #![proptest_config(seeded())]

    /// The model is each process's memory as an array, copied whole at each step.
    #[test]
    fn code_over_time_matches_a_plain_model(
        changes in prop::collection::vec((any::<prop::sample::Index>(), change()), 1..40),
    ) {
        let mut file = File::pt(true);
        let mut memory: Vec<[Result<u8, Reason>; 16]> = vec![[Err(NoMapping); 16]];
        let mut expected = Vec::new();
        file.run(0);
        (1..4).for_each(|mark| drop(file.save(&format!("{mark}"), &file.marked(mark, 0x1000).elf())));
        for (step, (process, change)) in (1..).zip(changes) {
            let (process, time) = (process.index(memory.len()), step * 100 * MS);
            let pid = 100 + process as u32;
            file.by(pid, pid).at(time).switch(false);
            match change {
                Change::Map(mark, at, len) => {
                    file.mmap(&format!("/{mark}"), at * 0x400, len * 0x400, 0x1000);
                    memory[process][at as usize..][..len as usize].fill(Ok(mark));
                }
                Change::Exec => {
                    file.comm("next", true);
                    memory[process].fill(Err(NoMapping));
                }
                Change::Fork => {
                    let child = 100 + memory.len() as u32;
                    file.fork(child, child);
                    memory.push(memory[process]);
                }
            }
            expected.push((time, memory[process]));
        }
        let opened = file.open();
        let system = &opened.capture.system;
        // What a reader that is only told of mappings has for each process.
        let mut told = vec![(None, [0; 16]); memory.len()];
        for &(time, memory) in expected.iter().chain(expected.iter().rev()) {
            let scope = opened.at(time);
            let (known, paths) = &mut told[scope.thread.pid as usize - 100];
            for mapping in system.mappings_since(known.replace(scope.space), scope.space) {
                let quarters = mapping.addresses.start as usize / 0x400..mapping.addresses.end as usize / 0x400;
                paths[quarters].fill(mapping.binary.path()[1..].parse().unwrap());
            }
            for (at, code) in memory.into_iter().enumerate() {
                prop_assert_eq!(opened.code(scope, at as u64 * 0x400 + 5), code);
                prop_assert!(code.is_err() || code == Ok(paths[at]));
            }
        }
    }
}
