//! The clock alone.

use auxtrace_flow::Decoder as _;
use auxtrace_pt::Packet::*;
use auxtrace_pt::{Clock, Config, Decoder, Packet};
use auxtrace_synth::pt::Packets;

/// The time after each packet that follows a TSC of 10,000. A crystal tick is 12.5 TSC ticks.
fn times(mtc_period: u8, packets: &[Packet]) -> Vec<u64> {
    let mut config = Config::default();
    config.mtc_period = Some(mtc_period);
    config.tsc_ctc_ratio = Some((25, 2));
    config.nominal_ratio = Some(20);
    let mut clock = Clock::new(&config);
    [Mtc(1), Cyc(5)].into_iter().for_each(|it| clock.update(it));
    assert_eq!(clock.now(), None);
    clock.update(Tsc(10_000));
    let step = |&packet| {
        clock.update(packet);
        clock.now().unwrap()
    };
    packets.iter().map(step).collect()
}

fn tma(ctc: u16, fast_counter: u16) -> Packet {
    Tma { ctc, fast_counter }
}

#[test]
fn mtc_counts_from_the_crystal_tick_that_tma_gives() {
    let got = times(2, &[tma(0x13f5, 7), Mtc(0xfe), Mtc(0xff), Mtc(2), Mtc(2)]);
    assert_eq!(got, [10_000, 10_030, 10_080, 10_230, 23_030]);
}

#[test]
fn a_long_mtc_period_has_bits_that_tma_lacks() {
    let got = times(12, &[tma(0xf000, 0), Mtc(0x70), Mtc(0x71)]);
    assert_eq!(got, [10_000, 61_200, 112_400]);
}

#[test]
fn an_mtc_from_just_before_the_tsc_is_no_wrap() {
    assert_eq!(times(2, &[Mtc(1), tma(5, 0), Mtc(1), Mtc(2)])[3], 10_037);
}

#[test]
fn without_tma_mtc_counts_from_the_first() {
    let got = times(2, &[CorruptTma, Mtc(9), Mtc(11)]);
    assert_eq!(got, [10_000, 10_000, 10_100]);
}

#[test]
fn cycles_scale_with_the_core_ratio_and_lose_no_fraction() {
    let got = times(0, &[Cyc(9), Cbr(30), Cyc(1), Cyc(1), Cyc(1), Cbr(10), Cyc(4)]);
    assert_eq!(got, [0, 0, 0, 1, 2, 2, 10].map(|it| 10_000 + it));
}

#[test]
fn only_a_tsc_takes_time_back() {
    let packets = [tma(0, 0), Cbr(20), Cyc(60), Mtc(1), Cyc(5), Cyc(15), Tsc(10_065)];
    assert_eq!(times(2, &packets)[2..], [60, 60, 60, 70, 65].map(|it| 10_000 + it));
}

#[test]
fn cycles_span_an_mtc_that_has_no_cyc_of_its_own() {
    let got = times(2, &[tma(0, 0), Cbr(20), Cyc(30), Psb, Mtc(1), Cyc(30)]);
    assert_eq!(got[4..], [10_050, 10_060]);
}

#[test]
fn the_first_time_is_the_first_after_a_psb() {
    let mut packets = Packets::new();
    packets.tsc(1).psb().raw(&[0xc9]).tsc(2).psb().mtc(1).tsc(3).psb_end();
    let (decoder, trace) = (Decoder::new(&Config::default()), packets.take());
    assert_eq!(decoder.first_time(&trace), Some(3));
    assert_eq!(decoder.first_time(&trace[..trace.len() - 1]), None);
}
