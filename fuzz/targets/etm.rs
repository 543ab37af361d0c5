//! ETMv3, PTM, ETMv4 and ETE. The parts are the settings, the code and the trace.

#![no_main]

use auxtrace_etm::{Config, Decoder, Lister, Profile, Protocol};
use auxtrace_fuzz::{decoder, split, take};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mut settings, code, trace] = split(input);
    let [protocol, profile, stride] = take(&mut settings);
    let base = u64::from_le_bytes(take(&mut settings));
    let protocols = [Protocol::Etm3, Protocol::Ptm, Protocol::Etm4, Protocol::Ete];
    let mut config = Config::new(protocols[usize::from(protocol % 4)]);
    config.profile = [Profile::A, Profile::M7, Profile::M8][usize::from(profile % 3)];
    let registers: &[&str] = match config.protocol {
        Protocol::Etm3 | Protocol::Ptm => &["ETMCR", "ETMCCER", "ETMIDR"],
        _ => &["TRCCONFIGR", "TRCIDR0", "TRCIDR1", "TRCIDR2", "TRCIDR8"],
    };
    for name in registers {
        *config.register(name).unwrap() = u32::from_le_bytes(take(&mut settings));
    }
    decoder::decode(Decoder::new(&config), base, code, trace, stride);
    decoder::list(Lister::new(&config), trace);
});
