//! Seeds for the readers of binaries and of text.

use std::fs;
use std::io::Write;
use std::process::Command;

use auxtrace::tracepoint::TracingData;
use auxtrace_synth::{Arch, Program};

use crate::{corpus, seed};

const KALLSYMS: &[u8] = b"0000000000400000 T _text\n0000000000400040 t work\t[module]\n";
const ADD_SYMBOLS: &str = "objcopy --add-section .gnu_debugdata=a.xz out";

pub fn images() {
    for arch in [Arch::A64, Arch::X86_64] {
        let elf = Program::random(arch, 0x40_0000, 3, 1).elf();
        seed("image", &format!("{arch:?}"), &[&elf, KALLSYMS]);
        seed("image", "apk", &[&apk(&elf)]);
    }
    // Relocations, a PLT and line tables take a compiler.
    let folder = tempfile::tempdir().unwrap();
    let source = "int away(int); static int near(int n) { return away(n) + 1; }
                  int _ZN1a1bEi(int n) { return n ? near(n) : 0; }";
    fs::write(folder.path().join("a.c"), source).unwrap();
    let library = "cc a.c -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro";
    for (name, command) in [
        ("module", "cc a.c -c -o out".into()),
        ("library", format!("{library} -g -o out")),
        ("inlined", format!("{library} -O2 -gdwarf-4 -o out")),
        ("ranges", format!("{library} -O2 -gdwarf-5 -ffunction-sections -o out")),
        ("split", format!("{library} -O2 -g -gsplit-dwarf -o out")),
        ("compressed", format!("{library} -O2 -g -gz -o out")),
        ("stripped", format!("{library} -o a && xz a && {library} -s -o out && {ADD_SYMBOLS}")),
    ] {
        let status = Command::new("sh").args(["-c", &command]).current_dir(&folder).status();
        assert!(status.unwrap().success(), "{command}");
        seed("image", name, &[&fs::read(folder.path().join("out")).unwrap()]);
    }

    let words = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let header = words(&[1 << 32 | 0x4a69_5444, 62 << 32 | 40, 7 << 32, 1, 0]);
    let load = words(&[66 << 32, 2, 7, 0x1000, 0x1000, 8, 1]);
    let moved = words(&[64 << 32 | 1, 3, 7, 0x2000, 0x1000, 0x2000, 8, 1]);
    seed("image", "jitdump", &[&[&header[..], &load, b"f\0", &[0x90; 8], &moved].concat()]);
}

fn apk(library: &[u8]) -> Vec<u8> {
    let mut zip = rawzip::ZipArchiveWriter::new(Vec::new());
    let (mut entry, config) = zip.new_file("a.so").start().unwrap();
    let mut writer = config.wrap(&mut entry);
    writer.write_all(library).unwrap();
    let (_, descriptor) = writer.finish().unwrap();
    entry.finish(descriptor).unwrap();
    zip.finish().unwrap()
}

const FORMAT: &str = r#"name: probe
ID: 1
format:
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;
	field:short delta;	offset:2;	size:2;	signed:1;
	field:char comm[4];	offset:4;	size:4;	signed:0;
	field:const void * at;	offset:8;	size:8;	signed:0;
	field:__data_loc char[] path;	offset:16;	size:4;	signed:0;
	field:__rel_loc s16[] steps;	offset:20;	size:4;	signed:1;

print fmt: "#;

const PRINTS: [&str; 4] = [
    r#""%s %-5d %pS %s", REC->comm, REC->delta, REC->at, __get_str(path)"#,
    r#""%s", REC->delta & 3 ? __print_flags(REC->delta, "|", { 1, "A" }, { 1 << 1, "B" }) : "-""#,
    r#""%s %#llx", __print_symbolic(REC->delta, { -3, "back" }), (u64)REC->at / (REC->delta + 4)"#,
    r#""%s %*s %pI4 %c", __print_hex(REC->comm, 4), 6, REC->comm, REC->comm, REC->comm[1]"#,
];

/// Each line is a path and its text.
const SYSFS: &str = "bus/event_source/devices/cpu/type 4
bus/event_source/devices/cpu/format/event config:0-7,32-35
bus/event_source/devices/cpu/format/umask config:8-15
bus/event_source/devices/cpu/format/cmask config:24-31
bus/event_source/devices/cpu/format/ldlat config1:0-15
bus/event_source/devices/cpu/events/mem-loads event=0xcd,umask=0x1,ldlat=3
bus/event_source/devices/cs_etm/type 9
bus/event_source/devices/cs_etm/format/cycacc config:12
bus/event_source/devices/cs_etm/format/sinkid config2:0-31
bus/event_source/devices/cs_etm/sinks/tmc_etr0 0xa0b1c2d3
tracing/events/sched/sched_switch/id 300";

const EVENTS: [&str; 6] = [
    "{cycles/period=1000,name='a,b'/,faults}:uk,r1a8:pp",
    "cpu/event=0x3c,umask=1,call-graph=fp,max-stack=4/u,mem-loads",
    "{cs_etm/@tmc_etr0,cycacc/u,cpu-clock/aux-sample-size=4096/}",
    "sched:sched_*",
    "mem:0x1000/8:rw",
    "L1-dcache-load-misses",
];

const EVENT_LIST: &str = r#"[{"EventName": "A.B", "EventCode": "0xB7, 0xBB", "UMask": "0x1",
  "CounterMask": "1", "MSRIndex": "0x3F6", "MSRValue": "0x20", "SampleAfterValue": "100003"}]"#;

pub fn texts() {
    let record =
        b"\x01\0\xfd\xffsh\0\0\0\x10\0\0\0\0\0\0\x18\0\x04\0\x04\0\x04\0/ab\0\xff\xff\x02\0";
    for (number, print) in PRINTS.iter().enumerate() {
        let format = format!("{FORMAT}{print}\n");
        seed("text", &format!("format-{number}"), &[b"format", format.as_bytes(), record]);
        let mut data = TracingData::with_format("system", &format);
        data.printk_formats = "0x1000 : \"idle\"\n".into();
        seed("text", "tracing-data", &[b"tracing data", &data.to_bytes(), record]);
    }
    for (path, text) in SYSFS.lines().filter_map(|line| line.split_once(' ')) {
        fs::write(corpus(&format!("fixtures/sysfs/{path}")), text).unwrap();
    }
    for (number, event) in EVENTS.iter().enumerate() {
        seed("text", &format!("event-{number}"), &[b"event", event.as_bytes()]);
    }
    seed("text", "event-list", &[b"event list", b"a.b:u", EVENT_LIST.as_bytes()]);
    seed("text", "itrace", &[b"itrace", b"i100usl64s3bcr"]);
    seed("text", "length", &[b"length", b"1.5us"]);
}

pub fn gdb_requests() {
    let begin = |command| format!("qRcmd,{}", hex::encode(format!("begin {command} 1 4096")));
    let sessions = [
        "qSupported:swbreak+ QStartNoAckMode ? qC qXfer:threads:read::0,fff Hg3e8 T3e8 g".into(),
        "qXfer:features:read:target.xml:0,40 qXfer:libraries:read::0,fff m401000,8 X0,0: D".into(),
        format!("{} Z0,401136,1 bc g z0,401136,1 Hc-1 c C0b k", begin("continue")),
        format!("{} bs bs g bc {} s s S05 g", begin("finish"), begin("step")),
    ];
    for (number, session) in (0..).zip(sessions) {
        let requests: String = session.split(' ').map(|it| format!("${it}#00")).collect();
        seed("gdb", &number.to_string(), &[&[number], requests.as_bytes()]);
    }
}
