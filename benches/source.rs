//! Times `report` beside `profile --format counts`, and `llvm-sample` beside llvm-profgen:
//! `cargo bench --bench source [-- CAPTURE --symfs DIR [--binary FILE]]`.

mod runs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use auxtrace_synth::Arch;
use auxtrace_testing::maker::{Maker, Setup, Unit};
use auxtrace_testing::qemu;
use clap::Parser;

const FUNCTIONS_PER_FILE: usize = 250;

/// Each function has three levels of inlined templates, and a part that never runs.
const PRELUDE: &str = "extern volatile unsigned sink;
template <int N> inline unsigned mix(unsigned x) { return x * (2 * N + 1) ^ x >> N % 31; }
template <int N> inline unsigned pick(unsigned x) { return x & 4 ? mix<N>(x) : sink = mix<N + 1>(x); }
template <int N> inline unsigned spin(unsigned x) {
    for (unsigned trips = x % 5 + 2; trips--;) x += pick<N>(x);
    if (sink == 1) x = pick<N + 2>(x) + pick<N + 3>(sink);
    return x;
}
";

#[derive(Parser)]
struct Args {
    /// Without one, a large C++ program is generated, built with clang and run under qemu-user
    capture: Option<PathBuf>,
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// The capture's program, if it has debug information
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// Of the generated program
    #[arg(long, default_value_t = 40)]
    files: usize,
    /// Of each command; the fastest counts
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let (mut args, scratch) = (Args::parse(), tempfile::tempdir()?);
    let folder = scratch.path();
    let capture = args.capture.take().unwrap_or_else(|| {
        (args.symfs, args.binary) = (Some(folder.into()), Some(folder.join("app")));
        generate(folder, args.files)
    });
    println!("{:<40} {:>8} {:>6}", "", "seconds", "MB");
    let measure = |name: &str, command: &Command| {
        let runs::Cost { seconds, megabytes } = runs::cost(command, args.runs);
        println!("{name:<40} {seconds:>8.3} {megabytes:>6}");
        seconds
    };
    let jobs = std::thread::available_parallelism()?.get();
    let trace = |words: &str, out: &str, binary: Option<&Path>| {
        let mut command = runs::trace(words, &capture, args.symfs.as_deref(), jobs);
        command.args(binary.into_iter().flat_map(|it| ["--binary".as_ref(), it]));
        measure(&format!("trace {words}"), command.arg("-o").arg(folder.join(out)))
    };
    let counts = trace("profile --format counts", "out", None);
    let report = trace("report", "out", None);
    println!("report takes {:.2}x counts", report / counts);

    let Some(binary) = args.binary.as_deref() else { return Ok(()) };
    println!("\n{} has {} MB", binary.display(), fs::metadata(binary)?.len() >> 20);
    trace("report --by line", "out", None);
    trace("profile --format lcov", "out", Some(binary));
    let ours = trace("profile --format llvm-sample", "out", Some(binary));
    trace("profile --format llvm", "ranges", Some(binary));
    let mut profgen = Command::new("llvm-profgen-19");
    profgen.args(["--use-offset=0", "--format=text", "--binary"]).arg(binary);
    profgen.arg("--unsymbolized-profile").arg(folder.join("ranges"));
    let theirs = measure("llvm-profgen", profgen.arg("--output").arg(folder.join("theirs")));
    println!("llvm-sample, with decoding, is {:.1}x as fast as llvm-profgen alone", theirs / ours);
    Ok(())
}

/// Builds `app` in `folder`, and gives the capture of its run.
fn generate(folder: &Path, files: usize) -> PathBuf {
    let mut clang = Command::new("clang++-19");
    clang
        .args("-O2 -g -fdebug-info-for-profiling -no-pie -Wl,--build-id -o app main.cc".split(' '));
    let mut main = String::from("volatile unsigned sink;\nint main() {\nunsigned x = 1;\n");
    for file in 0..files {
        let mut text = String::from(PRELUDE);
        for n in file * FUNCTIONS_PER_FILE..(file + 1) * FUNCTIONS_PER_FILE {
            text += &format!(
                "unsigned f{n}(unsigned x) {{\n  return spin<{n}>(spin<{n} + 4>(x));\n}}\n"
            );
            main += &format!("unsigned f{n}(unsigned); x = f{n}(x);\n");
        }
        fs::write(folder.join(format!("{file}.cc")), text).unwrap();
        clang.arg(format!("{file}.cc"));
    }
    fs::write(folder.join("main.cc"), main + "}\n").unwrap();
    assert!(clang.current_dir(folder).status().expect("this needs clang 19").success());
    let mut maker = Maker::new(folder, Setup::per_cpu(Unit::pt(), 2));
    qemu::record_own_code(Arch::X86_64, &folder.join("app"), &mut maker).unwrap();
    maker.finish()
}
