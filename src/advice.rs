//! Finds the settings that a raw dump was probably made with, by trying the common ones.

use std::io;

use auxtrace_etm::{Config, Profile, Protocol};
use auxtrace_flow::Reason;

use crate::capture::{Capture, Unit};
use crate::flow::{self, Report};

/// How much of the dump each trial decodes.
const SAMPLE: usize = 256 << 10;

type Change = fn(&mut Config);

const ETM4_CHANGES: &[Change] = &[
    // The return stack; cycle counts that commit; Q elements; speculation, first as
    // shallow as the Cortex-M7's.
    |it| it.trcconfigr |= 1 << 12,
    |it| it.trcidr0 &= !(1 << 29),
    |it| it.trcidr0 |= 3 << 15,
    |it| it.trcidr8 = 1,
    |it| it.trcidr8 = 255,
    // VMIDs of 8 and 16 bits; traced WFI and WFE.
    |it| it.trcidr2 = it.trcidr2 & !(0x1f << 10) | 1 << 10,
    |it| it.trcidr2 = it.trcidr2 & !(0x1f << 10) | 2 << 10,
    |it| (it.trcidr2, it.trcidr1) = (it.trcidr2 ^ 1 << 31, it.trcidr1 | 0x30),
    |it| it.profile = Profile::M8,
    |it| it.protocol = Protocol::Ete,
];

const ETM3_CHANGES: &[Change] = &[
    // Cycle counts; context ids of 32 bits; the return stack.
    |it| it.etmcr |= 1 << 12,
    |it| it.etmcr |= 3 << 14,
    |it| it.etmcr |= 1 << 29,
    // Timestamps of 48 bits; traced data barriers; the alternative branch encoding.
    |it| it.etmccer ^= 1 << 29,
    |it| it.etmccer |= 1 << 24,
    |it| it.etmidr ^= 1 << 20,
    |it| it.profile = Profile::M7,
    |it| it.protocol = Protocol::Ptm,
    |it| it.protocol = Protocol::Etm3,
];

/// Options with which the raw dump `capture` would lose far less than `report` says.
pub fn better_settings(capture: &Capture, report: &Report) -> Option<String> {
    let Unit::Etm(given) = capture.sources.first().filter(|_| faults(report) != 0)?.unit else {
        return None;
    };
    let changes = match given.protocol {
        Protocol::Etm3 | Protocol::Ptm => ETM3_CHANGES,
        _ => ETM4_CHANGES,
    };
    let (mut capture, mut left) = (capture.clone(), SAMPLE);
    let runs = capture.streams.iter_mut().flat_map(|stream| &mut stream.runs);
    for span in runs.flat_map(|run| &mut run.spans) {
        span.bytes = span.bytes.slice(0..span.bytes.len().min(left));
        left -= span.bytes.len();
    }
    let mut trial = |config: Config| {
        capture.sources.iter_mut().for_each(|source| source.unit = Unit::Etm(config));
        let options = flow::Options { jobs: Some(1), ..Default::default() };
        let report = flow::run(&capture, &options, &(), &mut io::sink(), &|_| {}).ok()?.report;
        Some((faults(&report), report.instructions, config))
    };

    // One change may show nothing until another is made too, so pairs are tried.
    let first = trial(given)?;
    let mut best = first;
    for count in [1, 2] {
        for (index, one) in changes.iter().enumerate() {
            for two in
                &changes[if count == 1 { index..index + 1 } else { index + 1..changes.len() }]
            {
                let mut config = given;
                [one, two][..count].iter().for_each(|change| change(&mut config));
                let outcome = trial(config)?;
                if outcome.0 * 10 < best.0 && outcome.1 > first.1 {
                    best = outcome;
                }
            }
        }
        if best.0 == 0 {
            break;
        }
    }
    (best.2 != given).then(|| options(given, best.2))
}

/// The bytes lost to gaps that wrong settings can cause.
fn faults(report: &Report) -> u64 {
    use Reason::*;
    let kinds = report.gap_kinds.iter();
    let faults = kinds
        .filter(|it| matches!(it.first.reason, BadPacket | Mismatch | EndlessLoop | NoMapping));
    faults.map(|it| it.bytes + it.count).sum()
}

fn options(mut given: Config, mut better: Config) -> String {
    let mut words = Vec::new();
    if better.protocol != given.protocol {
        words.push(format!("--raw {:?}", better.protocol).to_lowercase());
    }
    if better.profile != given.profile {
        words.push(format!("--core {}", if better.profile == Profile::M7 { "v7m" } else { "v8m" }));
    }
    for name in better.protocol.registers() {
        let changed =
            better.register(name).filter(|value| Some(&**value) != given.register(name).as_deref());
        words.extend(changed.map(|value| format!("--reg {name}={value:#x}")));
    }
    words.join(" ")
}
