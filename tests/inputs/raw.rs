//! Bare trace, with `--raw`.

use auxtrace_synth::etm::{self, Formatter, Options};
use auxtrace_synth::{Step, oracle};

use crate::port::{in_dstream_blocks, through_port};
use crate::support::{Scratch, assert_says, branches, flow, program};

/// Leaves `app.elf` and `app.bin`, and gives a flow through them with its trace.
fn traced(scratch: &Scratch, options: Options, seed: u64) -> (Vec<Step>, Vec<u8>) {
    let programs = [program(1)];
    scratch.write("app.elf", programs[0].elf());
    scratch.write("app.bin", &programs[0].code);
    let flow = flow(&programs, seed);
    let trace = etm::encode(&flow, options, seed);
    (flow, trace)
}

#[test]
fn the_defaults_decode_every_wrapping_against_every_kind_of_image() {
    let scratch = Scratch::new();
    let (flow, trace) = traced(&scratch, Options::default(), 1);
    let frames = etm::frames(0x2a, &trace);
    let wire = through_port(&frames, 2, 1).0;
    scratch.write("bare", &trace);
    for image in ["app.elf", "app.elf@0x400000", "app.bin@0x400000"] {
        scratch.assert_decodes(&format!("bare --raw etm4 --image {image}"), &flow);
    }
    for (port, dump) in
        [("none", &frames), ("syncs", &wire), ("dstream", &in_dstream_blocks(&wire))]
    {
        scratch.write("dump", dump);
        scratch.assert_decodes("dump --raw etm4 --frames --image app.elf", &flow);
        scratch.assert_decodes(&format!("-i dump --raw etm4 --port {port} --image app.elf"), &flow);
    }
    let piped = scratch.trace_fed("show branches - --raw etm4 --image app.elf -F from,to", trace);
    assert!(piped.out == branches(&flow));
}

#[test]
fn registers_override_the_defaults() {
    let scratch = Scratch::new();
    let (flow, trace) = traced(&scratch, Options { return_stack: 15, ..Options::default() }, 1);
    scratch.write("bare", trace);
    scratch.assert_decodes("bare --raw etm4 --image app.elf --reg trcconfigr(0x004)=0x1000", &flow);
    scratch.assert_fails(
        "show branches bare --raw etm4 --image app.elf --strict",
        3,
        &["--reg TRCCONFIGR=0x1000"],
    );
}

#[test]
fn all_ids_with_a_sync_packet_are_decoded_unless_one_is_chosen() {
    let scratch = Scratch::new();
    let [(_, first), (flow, second)] =
        [1, 2].map(|seed| traced(&scratch, Options::default(), seed));
    let mut formatter = Formatter::new(None);
    formatter.interleave(&[(1, &[5; 99]), (2, &first), (3, &second)], 30, 1);
    scratch.write("dump", formatter.take());

    let info = scratch.info("dump --raw etm4 --frames");
    let ids = |list: &str| {
        info[list].as_array().unwrap().iter().map(|it| it["trace_id"].clone()).collect::<Vec<_>>()
    };
    assert_eq!((ids("sources"), ids("unclaimed_ids")), (vec![2.into(), 3.into()], vec![1.into()]));
    for choice in ["--trace-id 3", "--reg TRCTRACEIDR=0x3"] {
        scratch
            .assert_decodes(&format!("dump --raw etm4 --frames --image app.elf {choice}"), &flow);
    }
    scratch.assert_fails(
        "info dump --raw etm4 --frames --trace-id 1",
        1,
        &["0x1 (99 bytes)", "--trace-id 0x2"],
    );
}

#[test]
fn good_frames_without_a_sync_packet_are_diagnosed_and_one_sync_is_enough() {
    let scratch = Scratch::new();
    let options = Options { sync_period: 1 << 30, ..Options::default() };
    let (flow, trace) = traced(&scratch, options, 1);
    let unsynced = &trace[etm::A_SYNC.len()..];
    for syncs in [false, true] {
        let write = |trace: &[u8]| {
            let frames = etm::frames(0x2, trace);
            scratch.write("dump", if syncs { through_port(&frames, 5, 1).0 } else { frames });
        };
        let line = "show branches dump --raw etm4 --frames --image app.elf -F from,to";
        write(unsynced);
        scratch.assert_fails(
            line,
            1,
            &[&format!("0x2 ({} bytes)", unsynced.len()), "periodic sync is missing"],
        );
        write(&[unsynced, &trace].concat());
        let ran = scratch.trace(line);
        assert!(ran.code == 0 && ran.out == branches(&flow), "{}", ran.err);
    }
}

#[test]
fn the_wrong_framing_or_protocol_is_diagnosed() {
    let scratch = Scratch::new();
    let (_, trace) = traced(&scratch, Options::default(), 1);
    scratch.write("framed", etm::frames(0x10, &trace));
    scratch.write("bare", &trace);
    assert_says(
        &scratch.trace("show branches framed --raw etm4 --image app.elf").err,
        &["add --frames"],
    );
    scratch.assert_fails("info bare --raw etm4 --frames", 1, &["leaving out --frames"]);
    scratch.assert_fails("info bare --raw pt", 1, &["--raw etm4"]);
    scratch.assert_fails("info bare", 1, &["bare", "--raw"]);
    scratch.assert_fails("show branches bare --raw etm4", 1, &["--image"]);
    assert_says(
        &scratch.trace("info bare --raw etm3 --image app.elf").out,
        &["app.elf is not 32-bit Arm code"],
    );
}

#[test]
fn options_that_make_no_sense_are_wrong_usage() {
    let scratch = Scratch::new();
    for (options, complaint) in [
        ("--raw etm4 --reg TRCCONFIG=1", "TRCCONFIGR"),
        ("--raw etm4 --reg ETMCR=1", "TRCCONFIGR"),
        ("--raw etm4 --reg TRCCONFIGR", "TRCCONFIGR=0x1000"),
        ("--raw etm4 --reg TRCCONFIGR=0x100000000", "32 bits"),
        ("--raw etm4 --frames --trace-id 0x70", "0x6f"),
        ("--raw pt --frames", "no frames"),
        ("--frames", "--raw"),
    ] {
        scratch.assert_fails(&format!("info dump {options}"), 2, &[complaint]);
    }
}

#[test]
fn the_core_profile_comes_from_the_image() {
    if !oracle::available("llvm-mc-19") || !oracle::available("ld.lld") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("dump", etm::A_SYNC);
    for (cpu, options, profile) in [
        ("cortex-m4", "", "Armv7-M"),
        ("cortex-m33", "", "Armv8-M"),
        ("cortex-m33", "--core v7m", "Armv7-M"),
        ("cortex-r5", "", "TRCIDR8=0x0"),
    ] {
        scratch.write("a.s", ".thumb\n.globl _start\n_start: nop\n");
        scratch.tool(&format!("llvm-mc-19 -triple=thumb-none-eabi -mcpu={cpu} -arm-add-build-attributes -filetype=obj a.s -o a.o"));
        scratch.tool("ld.lld a.o -o a");
        let info = scratch.info(&format!("dump --raw etm4 --image a {options}"));
        assert!(
            info["sources"][0]["settings"].as_str().unwrap().ends_with(profile),
            "{cpu}: {info}"
        );
    }
}

#[test]
fn flat_pieces_give_the_profile_of_the_whole_dump() {
    let scratch = Scratch::new();
    scratch.write("dump", traced(&scratch, Options::default(), 1).1);
    let code = scratch.read("app.bin");
    scratch.write("low", &code[..0x104]);
    scratch.write("high", &code[0x104..]);
    let profile = |options: &str| {
        let ran =
            scratch.trace(&format!("profile dump --raw etm4 --format bolt --strict {options}"));
        assert_eq!(ran.code, 0, "{}", ran.err);
        ran.out
    };
    let whole = profile("--image app.bin@400000");
    for binary in ["", "--binary low", "--binary ./high"] {
        assert_eq!(profile(&format!("--image high@400104 --image low@400000 {binary}")), whole);
    }
}

#[test]
fn a_dump_that_begins_with_an_elf_header_can_be_flat() {
    let scratch = Scratch::new();
    let (flow, trace) = traced(&scratch, Options::default(), 1);
    scratch.write("dump", trace);
    // The code is not where the header says.
    let header = &scratch.read("app.elf")[..0x100];
    scratch.write("memory", [header, &scratch.read("app.bin")].concat());
    scratch.assert_fails(
        "show branches dump --raw etm4 --image memory@3fff00",
        1,
        &["--flat-image"],
    );
    scratch.assert_decodes("dump --raw etm4 --flat-image memory@3fff00", &flow);
    assert_eq!(scratch.trace("archive dump --raw etm4 --flat-image memory@3fff00 -o tar").code, 0);
    scratch.assert_decodes("tar", &flow);
}
