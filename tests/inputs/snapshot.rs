//! Arm snapshot directories, as tools and people write them.

use std::fs;

use auxtrace_synth::etm::{self, Buffer, Encoder, Formatter, Options};
use auxtrace_synth::{Program, Step};

use crate::port::{in_dstream_blocks, through_port};
use crate::support::{Scratch, assert_says, branches, flow, program};

const INI_FILES: [&str; 4] = ["snapshot.ini", "trace.ini", "cpu_16.ini", "etm_16.ini"];

/// It needs the return stack, so it decodes only if the registers were read.
fn options() -> Options {
    Options { return_stack: 15, ..Options::default() }
}

pub struct Snapshot {
    pub scratch: Scratch,
    pub flow: Vec<Step>,
    program: Program,
    trace: Vec<u8>,
}

impl Snapshot {
    /// In the folder `s`, with one source whose id is 0x10.
    pub fn new() -> Self {
        let (scratch, programs) = (Scratch::new(), [program(1)]);
        let flow = flow(&programs, 1);
        let trace = etm::encode(&flow, options(), 1);
        fs::create_dir(scratch.path("s")).unwrap();
        let frames = etm::frames(0x10, &trace);
        etm::write_snapshot(
            &scratch.path("s"),
            &programs,
            &[(0x10, options())],
            Buffer::Frames(&frames),
        )
        .unwrap();
        let [program] = programs;
        Self { scratch, flow, program, trace }
    }

    fn edit(&self, file: &str, edit: impl Fn(&str) -> String) {
        let name = format!("s/{file}");
        self.scratch.write(&name, edit(str::from_utf8(&self.scratch.read(&name)).unwrap()));
    }

    fn replace(&self, file: &str, from: &str, to: &str) {
        self.edit(file, |text| {
            assert!(text.contains(from), "{file} has no `{from}`");
            text.replace(from, to)
        });
    }

    #[track_caller]
    fn assert_decodes(&self) {
        self.scratch.assert_decodes("s", &self.flow);
    }
}

#[test]
fn ini_files_read_the_same_however_they_were_saved() {
    let edits: [fn(&str) -> String; 10] = [
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("\u{feff}{text}"),
        |text| text.to_uppercase(),
        |text| text.to_lowercase(),
        |text| text.replace('=', " =\t").replace('\n', "  \n\n\t").replace('[', "[ "),
        |text| format!("; a note\n{}", text.replace('\n', "\n  # key=value\n")),
        |text| text.replace('\n', " ; a note\n"),
        |text| text.trim_end().to_owned(),
        |text| {
            text.lines()
                .map(|line| format!("{line}\n").repeat(1 + usize::from(line.contains('='))))
                .collect()
        },
    ];
    for (number, edit) in edits.into_iter().enumerate() {
        println!("edit {number}");
        let snapshot = Snapshot::new();
        INI_FILES.iter().for_each(|file| snapshot.edit(file, edit));
        snapshot.assert_decodes();
    }

    let snapshot = Snapshot::new();
    let text = String::from_utf8(snapshot.scratch.read("s/etm_16.ini")).unwrap();
    let utf16: Vec<_> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    snapshot.scratch.write("s/etm_16.ini", utf16);
    snapshot.assert_decodes();
}

#[test]
fn the_forms_that_debuggers_write_are_read() {
    for (file, from, to) in [
        ("etm_16.ini", "TRCCONFIGR=", "TRCCONFIGR(0x004)="),
        ("etm_16.ini", "TRCCONFIGR=", "TRCCONFIGR(id:0x4, size:32) = "),
        ("etm_16.ini", "type=ETM4", "type=ETM4.2"),
        ("etm_16.ini", "TRCTRACEIDR=0x10", "TRCTRACEIDR=16"),
        ("cpu_16.ini", "[dump0]", "[dump.text]\nspace=N"),
        ("cpu_16.ini", "file=code0.bin", "file=.\\Code0.BIN"),
        ("trace.ini", "buffers=buffer0", "buffers=buffer0,"),
        ("trace.ini", "[source_buffers]\netm_16=sink\n", ""),
        ("trace.ini", "cpu_16=etm_16", "cpu_16=no_such_device\ncpu_16=etm_16"),
    ] {
        println!("{to}");
        let snapshot = Snapshot::new();
        snapshot.replace(file, from, to);
        snapshot.assert_decodes();
    }
    let snapshot = Snapshot::new();
    snapshot.replace("trace.ini", "cpu_16=etm_16", "cpu_16=@address:0x8000");
    snapshot.replace("etm_16.ini", "[regs]", "location=address:0x8000\n[regs]");
    snapshot.scratch.assert_decodes("s/snapshot.ini", &snapshot.flow);
}

#[test]
fn what_is_wrong_or_ambiguous_is_named_with_its_file() {
    for (file, from, to, complaint) in [
        ("cpu_16.ini", "address=0x400000", "address=00400000", "ambiguous"),
        ("cpu_16.ini", "address=0x400000", "address=c0008000", "hex needs 0x"),
        ("cpu_16.ini", "address=0x400000", "", "`address=` is missing"),
        ("cpu_16.ini", "[dump0]", "[dump0]\nspace=EL9", "`EL9` is no address space"),
        ("etm_16.ini", "[regs]", "[regs]\nTRCCONFIGR=0x1", "TRCCONFIGR is both"),
        ("etm_16.ini", "[regs]", "[regs]\nstray words", "`stray words` is not KEY=VALUE"),
        ("etm_16.ini", "TRCIDR8=0x0", "TRCIDR8=0x100000000", "too large"),
        ("trace.ini", "format=coresight", "format=csv", "`csv` is none of"),
        ("snapshot.ini", "version=1.0", "version=2.0", "only 1.0"),
    ] {
        let snapshot = Snapshot::new();
        snapshot.replace(file, from, to);
        snapshot.scratch.assert_fails("info s", 1, &[file, complaint]);
    }
}

#[test]
fn names_stay_inside_the_folder() {
    let snapshot = Snapshot::new();
    let scratch = &snapshot.scratch;
    let code = scratch.write("code.bin", &snapshot.program.code);
    snapshot.replace("cpu_16.ini", "code0.bin", "../code.bin");
    assert_says(&scratch.trace("info s").out, &["lacking", "leads outside its folder"]);
    snapshot.replace("cpu_16.ini", "../code.bin", code.to_str().unwrap());
    scratch.assert_fails("show branches s", 1, &["code.bin"]);

    scratch.write("trace.bin", scratch.read("s/trace.bin"));
    snapshot.replace("trace.ini", "trace.bin", "../trace.bin");
    scratch.assert_fails("info s", 1, &["leads outside its folder"]);
}

#[test]
fn dumps_have_offsets_lengths_and_spaces_and_the_first_counts() {
    let snapshot = Snapshot::new();
    let (base, code) = (snapshot.program.base, &snapshot.program.code);
    snapshot.scratch.write("s/padded.bin", [&[0; 100][..], code].concat());
    snapshot.scratch.write("s/other.bin", program(2).code);
    let dumps = format!(
        "[dump]\nfile=other.bin\naddress={base}\nspace=S\n\
         [dump]\nfile=other.bin\naddress={base}\nspace=EL2\n\
         [dump]\nfile=padded.bin\naddress={}\noffset=164\nlength=0xffffffff\nspace=EL1N\n\
         [dump]\nfile=code0.bin\naddress={base}\nlength=64\n\
         [dump]\nfile=other.bin\naddress={base}\n",
        base + 64
    );
    snapshot.edit("cpu_16.ini", |text| text.split("[dump").next().unwrap().to_owned() + &dumps);
    snapshot.assert_decodes();
    assert_says(&snapshot.scratch.trace("info s").out, &["padded.bin holds only"]);
}

#[test]
fn a_missing_dump_is_named_and_can_be_given() {
    let snapshot = Snapshot::new();
    let scratch = &snapshot.scratch;
    fs::rename(scratch.path("s/code0.bin"), scratch.path("moved.bin")).unwrap();
    scratch.assert_fails("show branches s", 1, &["code0.bin"]);
    scratch.assert_decodes("s --image moved.bin@400000", &snapshot.flow);
}

#[test]
fn every_buffer_format_is_read_from_one_file_or_several() {
    let snapshot = Snapshot::new();
    let frames = etm::frames(0x10, &snapshot.trace);
    let wire = through_port(&frames, 3, 1).0;
    snapshot.replace(
        "trace.ini",
        "file=trace.bin\nformat=coresight",
        "file=a.bin, b.bin,\nformat=?",
    );
    let text = String::from_utf8(snapshot.scratch.read("s/trace.ini")).unwrap();
    for (format, bytes) in [
        ("source_data", &snapshot.trace),
        ("coresight", &frames),
        ("coresight", &wire),
        ("dstream_coresight", &in_dstream_blocks(&wire)),
    ] {
        for cut in [bytes.len(), 160, 161] {
            println!("{format}, cut at {cut}");
            snapshot.scratch.write("s/trace.ini", text.replace('?', format));
            snapshot.scratch.write("s/a.bin", &bytes[..cut]);
            snapshot.scratch.write("s/b.bin", &bytes[cut..]);
            snapshot.assert_decodes();
        }
    }
}

#[test]
fn stm_and_itm_are_skipped_but_an_unknown_id_is_a_gap() {
    let snapshot = Snapshot::new();
    let mut formatter = Formatter::new(None);
    formatter.interleave(&[(0x10, &snapshot.trace), (0x20, &[7; 300]), (0x21, &[9; 200])], 20, 1);
    let scratch = &snapshot.scratch;
    scratch.write("s/trace.bin", formatter.take());
    scratch.assert_fails("show branches s --strict", 3, &["0x20"]);

    for (kind, register) in [("STM", "STMTCSR=0x00a00007"), ("ITM", "ITMTCR=0x00210006")] {
        let device =
            format!("[device]\nname={kind}\nclass=trace_source\ntype={kind}\n[regs]\n{register}");
        scratch.write(&format!("s/{kind}.ini"), device);
        snapshot.replace("snapshot.ini", "[trace]", &format!("more={kind}.ini\n[trace]"));
        snapshot.replace(
            "trace.ini",
            "[source_buffers]",
            &format!("[source_buffers]\n{kind}=sink"),
        );
    }
    snapshot.assert_decodes();
    let others = serde_json::json!([{"protocol": "STM", "trace_id": 0x20, "bytes": 300}, {"protocol": "ITM", "trace_id": 0x21, "bytes": 200}]);
    assert_eq!(scratch.info("s")["other_sources"], others);
}

#[test]
fn buffers_come_in_their_listed_order_whatever_their_timestamps() {
    let (scratch, programs) = (Scratch::new(), [program(1)]);
    let options = Options { timestamps: true, ..Options::default() };
    etm::write_snapshot(
        &scratch.path(""),
        &programs,
        &[(1, options), (2, options)],
        Buffer::Bare(&[]),
    )
    .unwrap();
    let flows = [flow(&programs, 1), flow(&programs, 2)];
    for (id, flow) in (1..).zip(&flows) {
        let mut encoder = Encoder::new(options, id);
        for (time, step) in (1000 * id..).zip(flow) {
            encoder.time(time);
            encoder.step(step);
        }
        scratch.write(&format!("{id}.bin"), encoder.take());
    }
    let buffers = [1, 2]
        .map(|id| format!("[b{id}]\nname=n{id}\nfile={id}.bin\nformat=source_data\n"))
        .concat();
    let links =
        "[source_buffers]\netm_1=n1\netm_2=n2\n[core_trace_sources]\ncpu_1=etm_1\ncpu_2=etm_2";
    scratch.write("trace.ini", format!("[trace_buffers]\nbuffers=b2,b1\n{buffers}{links}"));
    let ran = scratch.trace("show branches . -F from,to");
    assert!(ran.out == branches(&flows[1]) + &branches(&flows[0]), "{}", ran.err);
}

#[test]
fn past_a_limit_the_snapshot_is_refused() {
    let devices = format!("[device_list]\n{}", "device=cpu_16.ini\n".repeat(4097));
    let buffers = format!("buffers={}", "more,".repeat(4096));
    let comment = format!(";{}\n[regs]", " ".repeat(16 << 20));
    for (file, from, to, complaint) in [
        ("snapshot.ini", "[device_list]", devices, "4096 device files"),
        ("trace.ini", "buffers=", buffers, "over 4096 buffers"),
        ("etm_16.ini", "[regs]", comment, "over 16 MiB"),
    ] {
        let snapshot = Snapshot::new();
        snapshot.replace(file, from, &to);
        snapshot.scratch.assert_fails("info s", 1, &[file, complaint]);
    }
}

#[test]
fn a_tar_file_may_hold_hard_links_and_what_macos_adds() {
    let snapshot = Snapshot::new();
    for name in ["._s", ".DS_Store", "s/._snapshot.ini", "__MACOSX/s/._trace.ini"] {
        snapshot.scratch.write(name, "\0\x05\x16\x07");
    }
    snapshot.scratch.tool("ln s/code0.bin s/a.bin");
    snapshot.scratch.tool("tar --sort=name -cf s.tar ._s .DS_Store __MACOSX s");
    snapshot.scratch.assert_decodes("s.tar", &snapshot.flow);
}

#[test]
fn a_tar_file_may_hold_the_path_to_the_folder_and_notes() {
    let Snapshot { scratch, flow, .. } = Snapshot::new();
    scratch.write("home/me/README", "notes");
    scratch.tool("mv s home/me");
    scratch.tool("tar -cf s.tar home");
    scratch.assert_decodes("s.tar", &flow);
}

#[test]
fn an_output_in_the_folder_replaces_only_what_is_not_read() {
    let Snapshot { scratch, .. } = Snapshot::new();
    for _ in 0..2 {
        scratch.tool(&format!("{} decode s -o s/out", env!("CARGO_BIN_EXE_trace")));
    }
    for file in INI_FILES.into_iter().chain(["code0.bin"]) {
        scratch.assert_fails(&format!("decode s -o s/{file}"), 1, &["is an input"]);
    }
}
