//! Runs a small static program under qemu-user, and writes `perf.data` beside it: the trace that
//! hardware would have given. `testdata/make.sh` uses it.

use std::error::Error;
use std::path::PathBuf;

use auxtrace_testing::maker::{Maker, Setup, Unit};
use auxtrace_testing::qemu;
use object::{Architecture, Object};

fn main() -> Result<(), Box<dyn Error>> {
    let binary = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: emulate PROGRAM")?);
    let unit = match object::File::parse(&*std::fs::read(&binary)?)?.architecture() {
        Architecture::Aarch64 => Unit::etm(),
        Architecture::X86_64 => Unit::pt(),
        other => return Err(format!("{other:?} has no trace unit here").into()),
    };
    let folder = binary.parent().ok_or("the program has no folder")?;
    let mut maker = Maker::new(folder, Setup::per_cpu(unit.clone(), 2));
    qemu::record(unit.arch(), &binary, &mut maker)?;
    println!("{}", maker.finish().display());
    Ok(())
}
