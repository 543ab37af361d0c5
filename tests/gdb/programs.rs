//! A compiled program on each architecture, against its run under qemu-user.

use std::fs;
use std::path::Path;
use std::process::Command;

use auxtrace_isa::{Instructions, Isa, Kind};
use object::{Object, ObjectSymbol};
use tempfile::TempDir;

use crate::maker::{Maker, Setup, Unit};
use crate::qemu::{self, Loaded};
use crate::support::{Outcome, gdb};

struct Run {
    folder: TempDir,
    words: &'static str,
    /// Up to the place where GDB starts.
    addresses: Vec<u64>,
}

fn sources() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("app.c"), include_str!("app.c")).unwrap();
    fs::write(folder.path().join("library.c"), include_str!("library.c")).unwrap();
    folder
}

fn run_in(folder: &Path, line: &str) {
    let words: Vec<_> = line.split_whitespace().collect();
    let output = Command::new(words[0]).args(&words[1..]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

/// A PIE and its library, bound lazily, traced from the call of `work`.
fn hosted(unit: Unit, target: &str) -> Run {
    let (folder, arch) = (sources(), unit.arch());
    let compile = format!("{target}-gcc -O1 -g -Wl,--build-id,-z,lazy");
    run_in(folder.path(), &format!("{compile} -shared -fpic library.c -o libfill.so"));
    run_in(
        folder.path(),
        &format!("{compile} -pie -fpie app.c libfill.so -Wl,-rpath,$ORIGIN -o app"),
    );
    let (app, root) = (folder.path().join("app"), Path::new("/usr").join(target));
    let mut qemu = Command::new(qemu::program(arch));
    let (mut addresses, printed, _) =
        qemu::log_any(qemu.current_dir(&folder).arg("-L").arg(&root).arg(&app));

    let (mut loaded, mut start) = (Vec::new(), 0);
    for (bias, name) in printed.lines().filter_map(|line| line.split_once(' ')) {
        let bias = u64::from_str_radix(bias, 16).unwrap();
        let copy = Path::new(name).file_name().map_or(app.clone(), |it| folder.path().join(it));
        if name.is_empty() {
            let file = fs::read(&app).unwrap();
            start = bias
                + object::File::parse(&*file).unwrap().symbol_by_name("work").unwrap().address();
        } else if name.starts_with('/') && !copy.exists() {
            fs::copy(root.join(&name[1..]), &copy).or_else(|_| fs::copy(name, &copy)).unwrap();
        }
        loaded.extend(Loaded::new(&copy, bias).ok());
    }
    addresses.drain(..addresses.iter().position(|&it| it == start).unwrap() - 1);
    // qemu names a REP instruction once for each round.
    addresses.dedup();
    let (&fault, before) = addresses.split_last().unwrap();
    let mut maker = Maker::new(folder.path(), Setup::per_cpu(unit, 2));
    qemu::record_until(arch, &loaded, before, Some(fault), &mut maker).unwrap();
    maker.finish();
    // In ETM the exception is an interrupt, which is no fault.
    addresses.truncate(addresses.len() - usize::from(target.starts_with("aarch64")));
    Run { folder, words: "perf.data --symfs .", addresses }
}

/// A static program, and a raw dump of ETMv4 that ends in the exception with this number.
fn bare(target: &str, isa: Isa, exception: u8) -> Run {
    let folder = sources();
    let flags = "-O1 -g -ffreestanding -nostdlib -fuse-ld=lld -Wl,-e,main,--build-id";
    run_in(folder.path(), &format!("clang-19 --target={target} {flags} app.c library.c -o app"));
    let app = folder.path().join("app");
    let (addresses, ..) =
        qemu::log_any(Command::new("qemu-arm").current_dir(&folder).args(["-cpu", "max", "app"]));
    let long_address = |address: u64| {
        let [first, second, third, fourth] = (address as u32).to_le_bytes();
        match isa {
            Isa::T32 => [0x9b, first >> 1, second, third, fourth],
            _ => [0x9a, (address >> 2) as u8 & 0x7f, second >> 1, third, fourth],
        }
    };
    // A-Sync, Trace Info, Trace On and a context.
    let mut trace = [&[0; 11][..], &[0x80, 1, 0, 4, 0x81, 0], &long_address(addresses[0])].concat();
    let loaded = Loaded::new(&app, 0).unwrap();
    for pair in addresses.windows(2) {
        let code = loaded.code_from(pair[0]).unwrap();
        let instruction = Instructions::new(isa, code, 0, pair[0]).next().unwrap().unwrap();
        let is_taken = pair[1] != pair[0] + u64::from(instruction.size);
        trace.extend((instruction.kind != Kind::Plain).then_some(0xf6 | u8::from(is_taken)));
        if is_taken && !matches!(instruction.kind, Kind::Jump | Kind::Call) {
            trace.extend(long_address(pair[1]));
        }
    }
    trace.extend([0x06, exception << 1 | 1]);
    trace.extend(long_address(addresses[addresses.len() - 1]));
    fs::write(folder.path().join("trace.bin"), trace).unwrap();
    Run { folder, words: "trace.bin --raw etm4 --image app", addresses }
}

impl Run {
    #[track_caller]
    fn gdb<const N: usize>(&self, commands: [&str; N]) -> [Outcome; N] {
        gdb(self.folder.path(), self.words, commands)
    }

    fn check(&self) {
        self.steps_by_instruction();
        self.steps_by_line();
        self.leaves_recursive_calls();
        self.invents_nothing();
    }

    fn steps_by_instruction(&self) {
        let [start, back, forth, first, last] =
            self.gdb(["bt", "reverse-stepi 30", "stepi 10", "reverse-continue", "continue"]);
        let from_end = |count: usize| self.addresses[self.addresses.len() - 1 - count];
        assert_eq!([start.pc, back.pc, forth.pc, last.pc], [0, 30, 20, 0].map(from_end));
        assert_eq!(first.pc, self.addresses[0]);
        first.says("No more reverse-execution history");
        assert!(start.frames().ends_with(&["fill", "work", "main"]), "{start:?}");
    }

    /// The first call of `fill` goes through the dynamic linker, if there is one.
    fn steps_by_line(&self) {
        let arrive = "tbreak app.c:10";
        let [_, _, _, into, stack, out, back_into, back_out] = self.gdb([
            "reverse-continue",
            arrive,
            "continue",
            "step",
            "bt",
            "finish",
            "reverse-step",
            "reverse-finish",
        ]);
        into.says("library.c:");
        assert_eq!(stack.frames(), ["fill", "work", "main"]);
        out.says("fill(&local[0])");
        back_into.says("library.c:");
        back_out.says("fill(&local[0])");

        // GDB may take several steps backwards over one line.
        let [_, _, _, over, back, stack] =
            self.gdb(["reverse-continue", arrive, "continue", "next 2", "reverse-next 2", "bt"]);
        over.says("fill(nowhere)");
        back.says("fill(&local[");
        assert_eq!(stack.frames(), ["work", "main"]);
    }

    fn leaves_recursive_calls(&self) {
        let [_, _, _, outer, _, over, _, _, inner, _, middle, _, left] = self.gdb([
            "break library.c:9",
            "reverse-continue",
            "delete",
            "bt",
            "reverse-next 2",
            "bt",
            "tbreak library.c:9",
            "continue",
            "bt",
            "finish",
            "bt",
            "reverse-finish",
            "bt",
        ]);
        let depth = |it: &Outcome| it.frames().iter().filter(|&&it| it == "descend").count();
        assert!(depth(&over) <= 1, "{over:?}");
        assert_eq!([&outer, &inner, &middle, &left].map(depth), [1, 3, 2, 1]);
    }

    fn invents_nothing(&self) {
        let [global, constant, locals, pointer, registers, write] = self.gdb([
            "print total",
            "print limit",
            "frame apply all -q print local",
            "frame apply all -s print &local",
            "info registers",
            "set var total = 1",
        ]);
        global.says("Cannot access memory");
        constant.says("= 42");
        assert!(!locals.text.contains("= {"), "{locals:?}");
        pointer.says("<address_not_in_trace+");
        let known = registers.text.lines().filter(|it| it.contains(" 0x"));
        let known: Vec<_> = known.filter_map(|it| it.split(' ').next()).collect();
        let needed = ["pc", "rip", "sp", "rsp", "cpsr", "xpsr"];
        let is_needed = |name| needed.contains(name);
        assert!(known.len() >= 2 && known.iter().all(is_needed), "{registers:?}");
        write.says("Cannot access memory");
    }

    fn starts_at_the_fault(&self, name: &str) {
        let [start] = self.gdb(["bt"]);
        start.says(&format!("The thread ends in {name}"));
        assert_eq!(start.frames(), ["store", "fill", "work", "main"]);
    }
}

#[test]
fn x86_64() {
    let mut run = hosted(Unit::pt(), "x86_64-linux-gnu");
    run.check();
    let trace = env!("CARGO_BIN_EXE_trace");
    run_in(run.folder.path(), "objcopy --only-keep-debug libfill.so libfill.debug");
    run_in(run.folder.path(), "objcopy --strip-all --add-gnu-debuglink=libfill.debug libfill.so");
    run_in(run.folder.path(), &format!("{trace} archive --symfs . -o archive"));
    run_in(run.folder.path(), "rm app libfill.so libfill.debug");
    run.words = "archive";
    run.starts_at_the_fault("an exception");
}

#[test]
fn aarch64() {
    hosted(Unit::etm(), "aarch64-linux-gnu").check();
}

#[test]
fn aarch32() {
    for (target, isa) in [("armv7a-none-eabi", Isa::A32), ("thumbv7a-none-eabi -mthumb", Isa::T32)]
    {
        let run = bare(target, isa, 12);
        run.check();
        run.starts_at_the_fault("DataFault");
    }
}

#[test]
fn cortex_m() {
    let run = bare("thumbv7m-none-eabi", Isa::T32, 3);
    run.check();
    run.starts_at_the_fault("HardFault");
}

#[test]
fn firmware_starts_at_its_fault_and_not_in_the_handler() {
    let words = "trace.bin --raw etm4 --frames --reg TRCCONFIGR=0x810 --reg ITMTCR=0x10000 --image firmware.elf";
    let [start, _, handler, back, again] = gdb(
        Path::new("testdata/board"),
        words,
        ["bt", "stepi", "bt", "reverse-stepi", "reverse-stepi"],
    );
    start.says("HardFault");
    assert_eq!(start.frames(), ["parse_command", "uart_handler", "read_sensor", "main"]);
    assert_eq!(handler.frames()[..2], ["hard_fault_handler", "parse_command"]);
    assert_eq!([back.pc, again.pc], [start.pc, start.pc - 2]);
}
