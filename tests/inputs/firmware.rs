//! A board's trace: exceptions, instrumentation and images for flashing.

use crate::support::{Scratch, assert_says};

const RAW: &str = "trace.bin --raw etm4 --frames --reg TRCCONFIGR=0x810 --reg ITMTCR=0x10000";

fn board() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("trace.bin", include_bytes!("../../testdata/board/trace.bin"));
    scratch.write("firmware.elf", include_bytes!("../../testdata/board/firmware.elf"));
    scratch
}

#[track_caller]
fn lines(scratch: &Scratch, line: &str) -> Vec<String> {
    let ran = scratch.trace(line);
    assert_eq!(ran.code, 0, "{line}: {}", ran.err);
    ran.out.lines().map(Into::into).collect()
}

#[test]
fn an_itms_events_come_among_the_exceptions() {
    let line = format!("show events {RAW} --image firmware.elf --strict -F source,event,fields");
    let expected = [
        "1 itm port=1 bits=32 value=0x200",
        "2 exception number=19 name=IRQ3",
        "1 dwt-exception action=enter number=19 name=IRQ3",
        "2 exception-return -",
        "1 dwt-exception action=exit number=19 name=IRQ3",
        "1 itm port=1 bits=32 value=0x207",
        "2 exception number=19 name=IRQ3",
        "1 dwt-exception action=enter number=19 name=IRQ3",
        "2 exception number=3 name=HardFault",
        "1 dwt-exception action=enter number=3 name=HardFault",
    ];
    assert_eq!(lines(&board(), &line)[1..], expected);
}

#[test]
fn a_serial_wire_dump_needs_no_sync_packet() {
    let scratch = Scratch::new();
    scratch.write("swo.bin", [0x01, b'h', 0x30, 0x01, b'i', 0x20, 0x04, 0x01, b'!']);
    let ran = scratch.trace("show events swo.bin --raw itm -F cycles,fields");
    assert_eq!(ran.out, "3 port=0 bits=8 value=0x68\n5 port=0 bits=8 value=0x69\n");
    assert_says(&ran.err, &["3 bytes of ITM or STM trace"]);
    scratch.assert_fails("show branches swo.bin --raw itm", 1, &["trace show events"]);
}

#[test]
fn an_itm_needs_a_trace_id_of_its_own() {
    let scratch = board();
    scratch.assert_fails("show events trace.bin --raw itm --frames", 1, &["0x1 (", "--trace-id"]);
    assert_eq!(lines(&scratch, "show events trace.bin --raw itm --frames --trace-id 1").len(), 6);
    scratch.assert_fails(&format!("show events {RAW} --trace-id 1"), 2, &["id of its own"]);
}

#[test]
fn an_archive_cannot_give_a_trace_id_of_eight_bits() {
    let scratch = Scratch::new();
    scratch.write("run/capture", [0x01, b'h']);
    let raw = r#"{"protocol": "itm", "frames": false, "trace_ids": [128], "registers": []}"#;
    scratch.write(
        "run/trace-archive.json",
        format!(r#"{{"version": 1, "raw": {raw}, "images": []}}"#),
    );
    scratch.assert_fails("show events run", 1, &["trace id 0x80 is not from 0x0 to 0x7f"]);
}

#[test]
fn an_archives_image_has_a_path_inside_it() {
    let scratch = board();
    scratch.write("run/capture", scratch.read("trace.bin"));
    scratch.write("run/boot/firmware.elf", scratch.read("firmware.elf"));
    let name_it = |file: &str| {
        let manifest = format!(r#"{{"version": 1, "images": [{{"file": "{file}"}}]}}"#);
        scratch.write("run/trace-archive.json", manifest);
    };
    name_it("/boot/firmware.elf");
    let info = scratch.info("run --raw etm4 --frames --trace-id 2");
    assert_eq!(info["binaries"][0]["found"], "run/boot/firmware.elf");
    name_it("../firmware.elf");
    scratch.assert_fails("info run --raw etm4 --frames", 1, &["../firmware.elf", "outside"]);
}

#[test]
fn info_says_how_each_thread_ended() {
    let scratch = board();
    let info = scratch.info(&format!("{RAW} --image firmware.elf"));
    assert_eq!(info["other_sources"][0]["protocol"], "ITM");
    let thread = &info["threads"][0];
    assert_eq!((&thread["first_time"], &thread["ending"]), (&1000.into(), &"exception".into()));
    assert_eq!(
        (&thread["cause"], &thread["function"]),
        (&"HardFault".into(), &"parse_command".into())
    );

    // ETMv4 of user space: one instruction, and then a data fault or a system call.
    scratch.write("code", 0xd503_201f_u32.to_le_bytes().repeat(4));
    for (number, ending) in
        [(12, "last seen: DataFault at 0x1004"), (2, "last seen: a system call")]
    {
        let start = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 1, 0, 0x82, 0, 8, 0, 0, 0x30];
        scratch.write("etm", [&start[..], &[0x06, number << 1 | 1, 0x9a, 1, 8, 0, 0]].concat());
        assert_says(&scratch.trace("info etm --raw etm4 --image code@0x1000").out, &[ending]);
    }
}

#[test]
fn hex_files_and_s_records_give_the_same_code_as_the_elf_file() {
    let scratch = board();
    let insns = |image: &str| {
        lines(&scratch, &format!("show insns {RAW} --core v7m --strict -F ip --image {image}"))
    };
    let expected = insns("firmware.elf");
    for format in ["ihex", "srec"] {
        scratch.tool(&format!("llvm-objcopy-19 -O {format} firmware.elf clean"));
        let text = String::from_utf8(scratch.read("clean")).unwrap().replace('\r', "");
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let untidy = format!("\u{feff}\r\n{}\x1a", text.to_lowercase().replace('\n', " \r\n\r\n"));
        for file in [text.clone().into_bytes(), text.repeat(2).into(), untidy.into(), utf16] {
            scratch.write("flash", file);
            assert_eq!(insns("flash"), expected);
        }
        assert_eq!(insns("flash@0x8000000"), expected);
        lines(&scratch, &format!("archive {RAW} --core v7m --image flash -o {format}.tar"));
        assert_eq!(lines(&scratch, &format!("show insns {format}.tar -F ip")), expected);

        scratch.write("flash", text.replacen("00000120", "00000121", 1));
        scratch.assert_fails(&format!("info {RAW} --image flash"), 1, &["line 2", "checksum"]);
    }
    for (text, complaint) in [
        ("", "empty"),
        (":0100000001FE\n", "cut short"),
        (":0100000001FE\n:0100000002FD\n:00000001FF", "the byte at 0x0"),
        ("S104000001FA\nS\u{e9}", "line 2"),
    ] {
        scratch.write("flash", text);
        scratch.assert_fails(&format!("info {RAW} --image flash"), 1, &[complaint]);
    }
}

#[test]
fn an_itms_packets_are_listed_at_their_offsets() {
    let scratch = board();
    let packets =
        lines(&scratch, &format!("show packets {RAW} --core v7m -F offset,source,bytes,packet"));
    let write =
        packets.iter().find(|line| line.ends_with(" 1 0b00020000 itm port=1 bits=32 value=0x200"));
    let offset: usize = write.unwrap().split(' ').next().unwrap().parse().unwrap();
    // At an even offset in a frame, the lowest bit is kept elsewhere.
    assert_eq!(scratch.read("trace.bin")[offset] | 1, 0x0b);
    assert!(
        packets.iter().any(|line| line.ends_with("name=HardFault") && line.contains("Exception 3"))
    );
}
