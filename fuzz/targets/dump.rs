//! Raw dumps, with formatter frames and a trace port's syncs, and their whole decode. The parts
//! are the settings, `--reg` options a line each, the code and the dump.

#![no_main]

use auxtrace::Opener;
use auxtrace::raw::{Port, Raw, RawProtocol::*};
use auxtrace_fuzz::{capture, scratch, split, take};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mut settings, registers, code, dump] = split(input);
    let [protocol, framing] = take(&mut settings).map(usize::from);
    // ELF, Intel HEX and S-record files need none.
    let address = Some(u64::from_le_bytes(take(&mut settings))).filter(|&it| it != u64::MAX);
    let registers = String::from_utf8_lossy(registers);
    let mut raw = Raw::new([Etm3, Ptm, Etm4, Ete, Pt, Itm, Stm][protocol % 7]);
    raw.frames = framing % 5 != 0;
    raw.port = [None, None, Some(Port::None), Some(Port::Syncs), Some(Port::Dstream)][framing % 5];
    raw.trace_ids = settings.to_vec();
    raw.registers = registers.lines().filter_map(|line| line.parse().ok()).collect();
    if raw.check().is_ok() {
        let opener = Opener::new().raw(raw).image(scratch("code", code), address);
        capture::open(&scratch("dump", dump), opener);
    }
});
