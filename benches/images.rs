//! What a large binary costs before any of it is decoded: `cargo bench --bench images`.

use std::sync::LazyLock;

use auxtrace::internals::image::{BuildId, Images, Search};
use auxtrace_synth::{Arch, Assembler, Program};
use tempfile::TempDir;

fn main() {
    LazyLock::force(&SYMFS);
    divan::main();
}

/// Holds `app`: 30 MB of code in 50,000 functions.
static SYMFS: LazyLock<(TempDir, Option<BuildId>)> = LazyLock::new(|| {
    let mut assembler = Assembler::new(Arch::A64, 0x40_0000);
    for number in 0..50_000 {
        assembler.function(&format!("function_{number}")).plain(149).ret();
    }
    let (folder, program) = (tempfile::tempdir().unwrap(), assembler.finish());
    std::fs::write(folder.path().join("app"), program.elf()).unwrap();
    (folder, BuildId::new(&program.build_id()))
});

fn images() -> Images {
    let symfs = vec![SYMFS.0.path().into()];
    Images::new(Search { symfs, ..Search::default() }).unwrap()
}

#[divan::bench]
fn find_check_and_map() -> bool {
    images().binary("/app", SYMFS.1).image().unwrap().executable().is_empty()
}

#[divan::bench(sample_count = 20)]
fn first_name() -> usize {
    let binary = images().binary("/app", SYMFS.1);
    binary.image().unwrap().symbol(Program::FILE_OFFSET).unwrap().name().len()
}
