//! Seeds for the decoders, and for the dumps, snapshots and archives that hold their trace.

use std::path::Path;

use auxtrace_synth::aarch32::{self, Protocol};
use auxtrace_synth::{Arch, Odds, Program, Runner, etm, pt};

use crate::seed;

const BASE: u64 = 0x40_0000;
const INSTRUCTIONS: usize = 400;

struct Trace<'a> {
    name: String,
    /// As the targets number them.
    protocol: u8,
    registers: Vec<(&'a str, u32)>,
    base: u64,
    code: &'a [u8],
    bytes: &'a [u8],
}

pub fn arm() {
    for number in 0..24 {
        let folder = tempfile::tempdir().unwrap();
        let (programs, options) =
            ([Program::random(Arch::A64, BASE, 3, number)], etm::Options::random(number));
        let flow = Runner::new(&programs, Odds::WILD, number).flow(INSTRUCTIONS);
        let (bytes, values) = (&etm::encode(&flow, options, number), options.registers());
        let trace = Trace {
            name: format!("a64-{number}"),
            protocol: 2 + u8::from(options.ete),
            registers: vec![
                ("TRCCONFIGR", values.trcconfigr),
                ("TRCIDR0", values.trcidr0),
                ("TRCIDR1", values.trcidr1),
                ("TRCIDR2", values.trcidr2),
                ("TRCIDR8", values.trcidr8),
            ],
            base: BASE,
            code: &programs[0].code,
            bytes,
        };
        trace.seed_arm(number);
        let buffer = etm::Buffer::Frames(&etm::frames(0x10, bytes));
        etm::write_snapshot(folder.path(), &programs, &[(0x10, options)], buffer).unwrap();
        snapshot(&trace.name, folder.path());

        let protocol = number as usize % 3;
        let options = aarch32::Options::random(
            [Protocol::Etm3, Protocol::Ptm, Protocol::Etm4][protocol],
            number,
        );
        let run = aarch32::Run::random(options, INSTRUCTIONS, number);
        let mut registers = options.registers();
        registers.retain(|(name, _)| !name.ends_with("TRACEIDR"));
        let trace = Trace {
            name: format!("aarch32-{number}"),
            protocol: protocol as u8,
            registers,
            base: aarch32::Code::BASE,
            code: &run.code.bytes,
            bytes: &run.trace,
        };
        trace.seed_arm(number);
        let folder = tempfile::tempdir().unwrap();
        run.write_snapshot(folder.path()).unwrap();
        snapshot(&trace.name, folder.path());
    }
}

pub fn intel() {
    for number in 0..24 {
        let (programs, options) =
            ([Program::random(Arch::X86_64, BASE, 3, number)], pt::Options::random(number));
        let flags = 0x38
            | u8::from(options.timing != pt::Timing::None)
            | u8::from(!options.return_compression) << 1;
        let settings = [
            &[flags, pt::MTC_PERIOD, pt::CORE_RATIO, 0][..],
            &BASE.to_le_bytes(),
            &[pt::TSC_PER_CTC, 1, (1 << number) & 0x3ff].map(u32::to_le_bytes).concat(),
        ];
        let flow = Runner::new(&programs, Odds::WILD, number).flow(INSTRUCTIONS);
        let trace = Trace {
            name: format!("pt-{number}"),
            protocol: 4,
            registers: vec![("IA32_RTIT_CTL", 0x2603), ("CPUID_1_EAX", 0x506e3)],
            base: BASE,
            code: &programs[0].code,
            bytes: &pt::encode(&flow, options, number),
        };
        seed("pt", &trace.name, &[&settings.concat(), trace.code, trace.bytes]);
        trace.seed_dump(0, trace.bytes);
    }
}

/// The sample board with its firmware in each form, and instrumentation trace alone.
pub fn board() {
    let dump = include_bytes!("../../testdata/board/trace.bin");
    let settings = |protocol, framing| [&[protocol, framing][..], &[0xff; 8]].concat();
    let elf = &include_bytes!("../../testdata/board/firmware.elf")[..];
    let hex = &b":020000040800F2\n:04000000FEE700BF58\n:00000001FF\n"[..];
    let s_records = &b"S30908000000FEE700BF4A\nS70508000000F2\n"[..];
    for (name, image) in [("elf", elf), ("hex", hex), ("s-records", s_records)] {
        let registers = b"TRCCONFIGR=0x810\nITMTCR=0x10000";
        seed("dump", name, &[&settings(2, 1), registers, image, dump]);
    }

    // Each has a sync packet, then data and a timestamp.
    let itm = &[0, 0, 0, 0, 0, 0x80, 0x01, b'a', 0x0e, 0x13, 0x10, 0xc0, 0x81, 0x02][..];
    let stm = &[&[0xff; 10][..], &[0x0f, 0x0f, 0x30, 0x01, 0x41, 0x21, 0x6f, 0x21]].concat()[..];
    for (name, kind, protocol, trace) in [("itm", 1, 5, itm), ("stm", 0, 6, stm)] {
        seed("instrumentation", name, &[&[kind], trace]);
        seed("dump", name, &[&settings(protocol, 0), b"", elf, trace]);
    }
}

impl Trace<'_> {
    fn seed_arm(&self, number: u64) {
        let mut settings = [&[self.protocol, 0, 0][..], &self.base.to_le_bytes()].concat();
        settings.extend(self.registers.iter().flat_map(|(_, value)| value.to_le_bytes()));
        seed("etm", &self.name, &[&settings, self.code, self.bytes]);

        let mut formatter = etm::Formatter::new(Some(4));
        formatter.interleave(&[(0x10, self.bytes), (0x12, self.bytes)], 40, number);
        formatter.barrier();
        formatter.write(0x10, self.bytes);
        let frames = formatter.take();
        // A full sync before each frame, and a half sync within it.
        let synced = |frame: &[u8]| {
            [&[0xff, 0xff, 0xff, 0x7f], &frame[..6], &[0xff, 0x7f], &frame[6..]].concat()
        };
        let port: Vec<u8> = frames.chunks(16).flat_map(synced).collect();
        let blocks = port.chunks(504).flat_map(|block| [block, &[0; 8]].concat());
        match number % 4 {
            0 => self.seed_dump(0, self.bytes),
            1 => self.seed_dump(1, &frames),
            2 => self.seed_dump(1, &port),
            _ => self.seed_dump(4, &Vec::from_iter(blocks)),
        }
    }

    fn seed_dump(&self, framing: u8, dump: &[u8]) {
        let settings = [&[self.protocol, framing][..], &self.base.to_le_bytes()].concat();
        let lines = self.registers.iter().map(|(name, value)| format!("{name}={value:#x}\n"));
        seed(
            "dump",
            &self.name,
            &[&settings, String::from_iter(lines).as_bytes(), self.code, dump],
        );
    }
}

/// Seeds the files in `folder`, as a snapshot and as what `trace archive` makes of it.
fn snapshot(name: &str, folder: &Path) {
    let archive = auxtrace::Opener::new().open(folder).unwrap().archive();
    let mut whole = Vec::new();
    archive.unwrap().write(&mut whole).unwrap();

    let mut parts = Vec::new();
    for entry in tar::Archive::new(&whole[..]).entries().unwrap() {
        let mut entry = entry.unwrap();
        parts.push(entry.path_bytes().to_vec());
        parts.push(Vec::new());
        std::io::copy(&mut entry, parts.last_mut().unwrap()).unwrap();
    }
    seed("archive", name, &Vec::from_iter(parts.iter().map(Vec::as_slice)));
    seed("archive", "whole", &[&whole]);
}
