//! How PT was programmed, from AUXTRACE_INFO, the event's attr and the CPUID feature.

use std::ops::Range;

use auxtrace_pt::{Config, Cpu};

use crate::capture::perf::buffer::Place;
use crate::capture::perf::scan::Scan;
use crate::perfdata::{Attr, Features, IntelPtInfo, TimeConv, feature};
use crate::sideband::{Clock, Sideband};

pub(in crate::capture::perf) fn clock(
    info: &IntelPtInfo,
    attr: &Attr,
    scan: &Scan,
) -> Option<Clock> {
    let clock = Clock::new(&TimeConv {
        shift: info.time_shift,
        mult: info.time_mult,
        zero: info.time_zero,
        cap_user_time_zero: info.cap_user_time_zero && attr.config & info.tsc_bit != 0,
        ..TimeConv::default()
    })?;
    // Samples have no reference, but their time gives the TSC as well.
    let first = scan.buffers.values().flat_map(|buffer| &buffer.pieces).next();
    let sampled = match first.map(|piece| piece.place) {
        Some(Place::Sample { moment, .. }) if scan.has_times => clock.reaches(moment, 0),
        _ => 0,
    };
    Some(clock.for_tsc_packets(scan.reference.unwrap_or(sampled)))
}

pub(in crate::capture::perf) fn config(
    info: &IntelPtInfo,
    attr: &Attr,
    features: &Features,
    sideband: &Sideband,
) -> Config {
    // The kernel sets BranchEn itself, unless it is told to pass the bit through.
    const PASS_THROUGH: u64 = 1;
    const BRANCH_EN: u64 = 1 << 13;
    const DIS_TNT: u64 = 1 << 55;
    let on = |mask: u64| attr.config & mask != 0;
    let mtc_period =
        (attr.config & info.mtc_freq_bits).unbounded_shr(info.mtc_freq_bits.trailing_zeros());
    let positive = |value: u64| u32::try_from(value).ok().filter(|&value| value > 0);
    let mut config = Config::default();
    config.cpu = features.string(feature::CPUID).and_then(|text| cpu(&text));
    config.tsc = on(info.tsc_bit);
    config.no_branches = on(PASS_THROUGH) && !on(BRANCH_EN);
    config.no_return_compression = on(info.noretcomp_bit);
    config.no_tnt = on(DIS_TNT);
    config.mtc_period = on(info.mtc_bit).then_some(mtc_period as u8 & 0xf);
    config.tsc_ctc_ratio = positive(info.tsc_ctc_numerator).zip(positive(info.tsc_ctc_denominator));
    config.nominal_ratio = positive(info.max_non_turbo_ratio).and_then(|it| it.try_into().ok());
    config.filters = filters(&info.filter, sideband).unwrap_or_default();
    config
}

/// Reads `GenuineIntel,FAMILY,MODEL,STEPPING`.
fn cpu(cpuid: &str) -> Option<Cpu> {
    let mut fields = cpuid.strip_prefix("GenuineIntel,")?.split(',');
    Some(Cpu {
        family: fields.next()?.parse().ok()?,
        model: fields.next()?.parse().ok()?,
        stepping: fields.next()?.parse().ok()?,
    })
}

/// The addresses that the kernel's `filter START/SIZE[@FILE]` selects. With a file, START is an
/// offset in it.
fn filters(text: &str, sideband: &Sideband) -> Option<Vec<Range<u64>>> {
    /// Twice what any processor has.
    const MAX_FILTERS: usize = 8;
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    };
    let mut words = text.split([' ', ',', '\n']).filter(|word| !word.is_empty());
    let mut ranges = Vec::new();
    for _ in 0..MAX_FILTERS {
        let (Some(action), Some(range)) = (words.next(), words.next()) else {
            break;
        };
        if action == "filter" {
            let (range, file) =
                range.split_once('@').map_or((range, None), |it| (it.0, Some(it.1)));
            let (start, size) = range.split_once('/')?;
            let (start, size) = (number(start)?, number(size)?);
            let starts = file.map_or(vec![start], |file| sideband.addresses_of(file, start));
            ranges.extend(starts.into_iter().map(|start| start..start.saturating_add(size)));
        }
    }
    Some(ranges)
}
