//! From packets to a tape, on one thread, for each protocol and kind of trace: `cargo bench --bench walk`.
//!
//! AArch32 trace is also given to OpenCSD, which needs a C compiler and its headers.

use std::fs;
use std::process::Command;
use std::time::Instant;

use auxtrace_etm::Protocol;
use auxtrace_flow::{Code, Decoder, Scope, Tape, Walker, WalkerState, Workspace};
use auxtrace_synth::{Arch, Odds, Program, Runner, aarch32, etm, pt};

const INSTRUCTIONS: usize = 5_000_000;
const CHUNK: usize = 256 << 10;

/// A name, the functions in each of two binaries, the flow, and the bytes between sync points.
const KINDS: [(&str, usize, Odds, usize); 4] = [
    ("random", 200, Odds::CALM, 4096),
    ("repetitive", 200, Odds { whim: 24, ..Odds::CALM }, 4096),
    ("restart-heavy", 200, Odds { interrupt: 300, whim: 24, ..Odds::CALM }, 256),
    (
        "kernel-like",
        20_000,
        Odds { interrupt: 2000, traced_kernel: 1, whim: 4, ..Odds::CALM },
        4096,
    ),
];

fn main() {
    println!("{:<24} {:>8} {:>10} {:>10}", "", "MB/s", "M insns/s", "OpenCSD's");
    for (kind, functions, odds, period) in KINDS {
        let run = |arch| {
            let programs = [0x40_0000, 0x7f12_3400_0000]
                .map(|base| Program::random(arch, base, functions, base));
            let flow = Runner::new(&programs, odds, 1).flow(INSTRUCTIONS);
            (flow, programs.map(|program| (program.base, program.code)))
        };
        let (flow, code) = run(Arch::A64);
        let trace =
            etm::encode(&flow, etm::Options { sync_period: period, ..Default::default() }, 1);
        let decoder = auxtrace_etm::Decoder::new(&auxtrace_etm::Config::new(Protocol::Etm4));
        println!("{}", time(&format!("ETMv4, {kind}"), &decoder, &trace, &code));

        let (flow, code) = run(Arch::X86_64);
        let options = pt::Options { psb_period: period, aligned_tips: true, ..Default::default() };
        let decoder = auxtrace_pt::Decoder::new(&auxtrace_pt::Config::default());
        println!(
            "{}",
            time(&format!("PT, {kind}"), &decoder, &pt::encode(&flow, options, 1), &code)
        );
    }
    aarch32("ETMV3", Protocol::Etm3, aarch32::Protocol::Etm3);
    aarch32("PTM", Protocol::Ptm, aarch32::Protocol::Ptm);
    aarch32("ETMV4I", Protocol::Etm4, aarch32::Protocol::Etm4);
}

/// `name` is OpenCSD's for the protocol.
fn aarch32(name: &str, decoded: Protocol, encoded: aarch32::Protocol) {
    let options = aarch32::Options {
        cycle_accurate: false,
        broadcast: false,
        data: false,
        for_opencsd: true,
        ..aarch32::Options::random(encoded, 1)
    };
    let (run, mut config) =
        (aarch32::Run::random(options, INSTRUCTIONS, 1), auxtrace_etm::Config::new(decoded));
    for (name, value) in options.registers() {
        config.register(name).into_iter().for_each(|register| *register = value);
    }
    let (decoder, base) = (auxtrace_etm::Decoder::new(&config), aarch32::Code::BASE);
    let ours = time(
        &format!("{}, AArch32", decoded.select(["ETMv3", "PTM", "ETMv4", "ETE"])),
        &decoder,
        &run.trace,
        &[(base, run.code.bytes.clone())],
    );

    let folder = tempfile::tempdir().unwrap();
    run.write_snapshot(folder.path()).unwrap();
    fs::write(folder.path().join("opencsd.c"), include_str!("opencsd.c")).unwrap();
    let registers: String =
        options.registers().iter().map(|(_, value)| format!(" {value}")).collect();
    let script = format!(
        "cc -O2 opencsd.c -lopencsd_c_api && ./a.out {name} trace.bin code.bin {base}{registers}"
    );
    let output =
        Command::new("sh").args(["-c", &script]).current_dir(folder.path()).output().unwrap();
    let said: Vec<f64> =
        String::from_utf8_lossy(&output.stdout).split_whitespace().flat_map(str::parse).collect();
    match said[..] {
        [instructions, seconds] => println!("{ours} {:>10.1}", instructions / seconds / 1e6),
        _ => println!("{ours} {:>10}", "failed"),
    }
}

/// A row of the table, for the best of a few runs. Each starts with nothing decoded or remembered.
fn time(name: &str, decoder: &impl Decoder, trace: &[u8], code: &[(u64, Vec<u8>)]) -> String {
    let run = |_| {
        let memory: Vec<_> =
            code.iter().map(|(base, bytes)| (*base, Code::new(bytes.clone()))).collect();
        let (start, scope, mut decoder) = (Instant::now(), Scope::default(), decoder.clone());
        let (mut workspace, mut track, mut tape) =
            (Workspace::new(&memory), WalkerState::new(&scope), Tape::default());
        let (mut reached, mut instructions) = (0, 0);
        for end in (CHUNK..trace.len()).step_by(CHUNK).chain([trace.len()]) {
            let mut walker =
                Walker::new(track, decoder.rules(), reached, &scope, &mut workspace, tape);
            reached = decoder.decode(&trace[..end], reached, &mut walker);
            (track, tape) = walker.suspend(reached);
            instructions += tape.totals(0..tape.steps.len()).instructions;
            tape.clear();
        }
        (start.elapsed(), instructions)
    };
    let (elapsed, instructions) = (0..5).map(run).min().unwrap();
    assert!(
        instructions > INSTRUCTIONS as u64 * 9 / 10,
        "{name}: only {instructions} were decoded"
    );
    let [bytes, instructions] =
        [trace.len() as u64, instructions].map(|count| count as f64 / elapsed.as_secs_f64() / 1e6);
    format!("{name:<24} {bytes:>8.0} {instructions:>10.0}")
}
