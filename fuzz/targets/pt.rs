//! Intel PT. The parts are the settings, the code and the trace.

#![no_main]

use auxtrace_fuzz::{decoder, split, take};
use auxtrace_pt::{Config, Decoder, Erratum, Lister};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mut settings, code, trace] = split(input);
    let [flags, mtc_period, nominal_ratio, stride] = take(&mut settings);
    let base = u64::from_le_bytes(take(&mut settings));
    let ratio = [(); 2].map(|()| u32::from_le_bytes(take(&mut settings)));
    let [errata, filter] = [(); 2].map(|()| u16::from_le_bytes(take(&mut settings)));
    let errata = (0..).zip(Erratum::ALL.iter().copied()).filter(|(bit, _)| errata >> bit & 1 != 0);
    let flag = |bit: u8| flags >> bit & 1 != 0;
    let mut config = Config::default();
    config.more_errata = errata.map(|(_, erratum)| erratum).collect();
    config.tsc = flag(0);
    config.no_return_compression = flag(1);
    config.no_branches = flag(2);
    config.no_tnt = flag(7);
    config.mtc_period = flag(3).then_some(mtc_period);
    config.tsc_ctc_ratio = flag(4).then_some(ratio.into());
    config.nominal_ratio = flag(5).then_some(nominal_ratio);
    config.filters = Vec::from_iter(flag(6).then_some(base..base.saturating_add(filter.into())));
    decoder::decode(Decoder::new(&config), base, code, trace, stride);
    decoder::list(Lister::new(&config), trace);
});
