//! Filters, and the code that a recording needs in order to decode elsewhere.

use std::fs;
use std::ops::Range;
use std::process::Command;

use auxtrace::internals::image::BuildId;
use object::{Object, ObjectSegment, ObjectSymbol};

use crate::rig::{Guest, hex};

crate::for_both_units! {
    filters_reach_the_driver_by_symbol_and_by_address,
    a_stripped_program_is_filtered_by_its_name_alone,
    filters_fit_a_running_process_in_any_layout,
    a_containers_program_is_kept_and_not_the_hosts,
    the_vdso_is_kept,
    kcore_holds_the_running_kernel,
}

/// The ranges that the driver was given.
fn filters(guest: &Guest, scenario: &str) -> Vec<Range<u64>> {
    guest.recorded(scenario);
    let text = guest.text(&format!("{scenario}.filters"));
    let pairs = text.split_whitespace().map(|it| it.split_once('+').unwrap());
    pairs.map(|(start, size)| hex(start)..hex(start) + hex(size)).collect()
}

/// Where the function was, as the program itself says.
fn chosen(guest: &Guest, scenario: &str) -> u64 {
    hex(guest.text(&format!("{scenario}.out")).strip_prefix("chosen ").unwrap())
}

fn filters_reach_the_driver_by_symbol_and_by_address(guest: &Guest) {
    let program = fs::read(guest.folder.join("workload")).unwrap();
    let program = object::File::parse(&*program).unwrap();
    let size = program.symbol_by_name("chosen").unwrap().size();
    let start = chosen(guest, "filter-symbol");
    assert_eq!(filters(guest, "filter-symbol"), std::slice::from_ref(&(start..start + size)));
    assert_eq!(filters(guest, "filter-address"), [0x1000..0x1020, 0x3000..0x3040]);
    guest.refused("filter-machine", &["only within a process"]);
}

fn a_stripped_program_is_filtered_by_its_name_alone(guest: &Guest) {
    let [range] = &filters(guest, "filter-file")[..] else {
        panic!("not one range");
    };
    assert!(range.contains(&chosen(guest, "filter-file")));
    let mapped = guest.recorded("filter-file").mapping("/tmp/a b").addresses.clone();
    // The kernel maps a program's whole extent with its first segment, which on Arm is the code.
    let program = fs::read(guest.folder.join("stripped")).unwrap();
    let program = object::File::parse(&*program).unwrap();
    let holds_entry =
        |it: &object::Segment| (it.address()..it.address() + it.size()).contains(&program.entry());
    let code = program.segments().find(holds_entry).unwrap();
    assert_eq!(*range, mapped.start..mapped.start + code.size());
}

fn filters_fit_a_running_process_in_any_layout(guest: &Guest) {
    for layout in ["layout-apart", "layout-packed"] {
        let program = fs::read(guest.folder.join(layout)).unwrap();
        let program = object::File::parse(&*program).unwrap();
        let function = program.symbol_by_name("chosen").unwrap();
        let said = guest.text(&format!("{layout}.service"));
        let base = hex(said.strip_prefix("chosen ").unwrap()) - function.address();
        let loaded = |address, size| base + address..base + address + size;
        let function = loaded(function.address(), function.size());
        let mut segments = program.segments().map(|it| loaded(it.address(), it.size()));
        let code = segments.find(|it| it.contains(&function.start)).unwrap();
        assert_eq!(filters(guest, layout), [code, function], "{layout}");
    }
}

fn a_containers_program_is_kept_and_not_the_hosts(guest: &Guest) {
    let real = fs::read(guest.folder.join("contained")).unwrap();
    let id = BuildId::of(&real).unwrap();
    let file = guest.recorded("container");
    assert_eq!(file.mapping("/tmp/app/program").build_id.as_deref(), Some(id.as_bytes()));
    assert!(fs::read(guest.path(&format!("cache/tmp/app/program/{id}/elf"))).unwrap() == real);

    // With nothing but the cache, another machine has all the code.
    let elsewhere = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(guest.path("cache"), elsewhere.path().join(".debug")).unwrap();
    let mut info = Command::new(env!("CARGO_BIN_EXE_trace"));
    info.arg("info").arg(guest.path("container.data"));
    let info = info.arg("--symfs").arg(elsewhere.path()).output().unwrap();
    let info = String::from_utf8(info.stdout).unwrap();
    assert!(info.contains("found    /tmp/app/program") && !info.contains("lacking  "), "{info}");
}

fn the_vdso_is_kept(guest: &Guest) {
    let file = guest.recorded("container");
    let id = BuildId::new(file.mapping("[vdso]").build_id.as_ref().unwrap()).unwrap();
    let kept = fs::read(guest.path(&format!("cache/[vdso]/{id}/vdso"))).unwrap();
    assert_eq!(BuildId::of(&kept), Some(id));
    let kept = object::File::parse(&*kept).unwrap();
    assert!(kept.dynamic_symbols().any(|it| it.name().unwrap().ends_with("clock_gettime")));
}

fn kcore_holds_the_running_kernel(guest: &Guest) {
    let file = guest.recorded("kcore");
    let core = fs::read(guest.path("kcore.data/kcore_dir/kcore")).unwrap();
    let core = object::File::parse(&*core).unwrap();
    let stext = guest.text("kcore.stext");
    let text = hex(stext.split(' ').next().unwrap());
    for address in [text, file.mapping("[standin]").addresses.start] {
        let code = core.segments().find_map(|it| it.data_range(address, 256).unwrap());
        assert!(code.unwrap().iter().any(|&byte| byte != 0), "{address:x}");
    }
    assert!(guest.text("kcore.data/kcore_dir/kallsyms").contains(&stext));
    assert!(guest.text("kcore.data/kcore_dir/modules").contains("standin"));
    assert!(guest.text("kcore.perf").contains("[kernel.kallsyms]_text"));
}
