//! Intel Processor Trace.

use std::ops::Range;

use auxtrace_flow::{ExceptionName, Lister};
use auxtrace_pt::{Config, Cpu};
use object::elf::{EM_386, EM_X86_64};

use super::{AnyDecoder, Architecture, Core, Protocol, ReadRegister, Settings, Unit};
use crate::perfdata::{Attr, Features, IntelPtInfo, feature};

pub const PT: Protocol = Protocol {
    name: "Intel PT",
    keyword: "pt",
    architecture: Architecture {
        name: "x86",
        elf_machines: &[EM_X86_64, EM_386],
        uname: ["i686", "x86_64"],
    },
    sync: b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82",
    registers: &REGISTERS,
    is_unused_register: |_| false,
    register_bits: 64,
    coresight: None,
    unit: from_registers,
};

const REGISTERS: [&str; 13] = [
    "IA32_RTIT_CTL",
    "CPUID_1_EAX",
    "CPUID_15_EAX",
    "CPUID_15_EBX",
    "MSR_PLATFORM_INFO",
    "IA32_RTIT_ADDR0_A",
    "IA32_RTIT_ADDR0_B",
    "IA32_RTIT_ADDR1_A",
    "IA32_RTIT_ADDR1_B",
    "IA32_RTIT_ADDR2_A",
    "IA32_RTIT_ADDR2_B",
    "IA32_RTIT_ADDR3_A",
    "IA32_RTIT_ADDR3_B",
];

impl Settings for Config {
    fn protocol(&self) -> &'static Protocol {
        &PT
    }

    fn decoder(&self) -> AnyDecoder {
        AnyDecoder::Pt(auxtrace_pt::Decoder::new(self))
    }

    fn lister(&self) -> Box<dyn Lister> {
        Box::new(auxtrace_pt::Lister::new(self))
    }

    fn has_timestamps(&self) -> bool {
        self.tsc
    }

    /// The vectors from 32 on are the operating system's to assign.
    fn exception_name(&self, vector: u16) -> Option<ExceptionName> {
        #[rustfmt::skip]
        const NAMES: [&str; 22] = [
            "#DE", "#DB", "NMI", "#BP", "#OF", "#BR", "#UD", "#NM", "#DF", "",    "#TS",
            "#NP", "#SS", "#GP", "#PF", "",    "#MF", "#AC", "#MC", "#XM", "#VE", "#CP",
        ];
        let interrupt = (vector >= 32).then_some(ExceptionName::Fixed("INTR"));
        ExceptionName::in_table(&NAMES, vector).or(interrupt)
    }

    fn renews_all(&self, trace: &[u8]) -> bool {
        auxtrace_pt::gives_mode(trace, self)
    }

    fn counts_cycles_ahead(&self) -> bool {
        true
    }

    fn describe(&self) -> Vec<String> {
        let flags = [
            ("branch", !self.no_branches),
            ("tsc", self.tsc),
            ("noretcomp", self.no_return_compression),
        ];
        let mut words = flags.map(|(name, set)| format!("{name}={}", u8::from(set))).to_vec();
        words.extend(self.no_tnt.then(|| "notnt=1".into()));
        words.extend(self.mtc_period.map(|period| format!("mtc_period={period}")));
        words.extend(
            self.cpu.map(|it| format!("cpu={}/{:#x}/{}", it.family, it.model, it.stepping)),
        );
        words.extend(self.filters.iter().map(|it| format!("filter={:#x}-{:#x}", it.start, it.end)));
        words
    }

    fn within_guest(&self, trace: &[u8]) -> Option<Unit> {
        let mut config = self.clone();
        config.within_guest = true;
        auxtrace_pt::is_within_guest(trace, self).then_some(Unit::Pt(config))
    }
}

fn from_registers(_: Core, read: &mut ReadRegister) -> Unit {
    let [control, signature, crystal, tsc, platform, addresses @ ..] =
        REGISTERS.map(|name| read(name, None));
    // ADDRn_CFG says whether a pair of addresses, both inclusive, is a filter.
    let filter = |n: usize| {
        let is_filter = control.is_none_or(|control| control >> (32 + 4 * n) & 0xf == 1);
        let (first, last) = addresses[2 * n].zip(addresses[2 * n + 1])?;
        is_filter.then(|| first..last.saturating_add(1))
    };
    let bit = |bit: u32| control.map(|control| control >> bit & 1 != 0);
    let cpu = |eax: u64| Cpu {
        family: (eax >> 8 & 0xf) as u16 + (eax >> 20 & 0xff) as u16,
        model: (eax >> 12 & 0xf0 | eax >> 4 & 0xf) as u8,
        stepping: eax as u8 & 0xf,
    };
    let ratio = tsc.zip(crystal).map(|(tsc, crystal)| (tsc as u32, crystal as u32));
    let mut config = Config::default();
    config.cpu = signature.map(cpu);
    config.tsc = bit(10) == Some(true);
    config.no_branches = bit(13) == Some(false);
    config.no_return_compression = bit(11) == Some(true);
    config.no_tnt = bit(55) == Some(true);
    config.mtc_period = control.filter(|_| bit(9) == Some(true)).map(|it| (it >> 14 & 0xf) as u8);
    config.tsc_ctc_ratio = ratio.filter(|&(tsc, crystal)| tsc != 0 && crystal != 0);
    config.nominal_ratio = platform.map(|it| (it >> 8) as u8).filter(|&it| it != 0);
    config.filters = (0..addresses.len() / 2).filter_map(filter).collect();
    Unit::Pt(config)
}

/// Gives the addresses at which an offset in a file was mapped.
type AddressesOf<'a> = dyn Fn(&str, u64) -> Vec<u64> + 'a;

/// The unit that AUXTRACE_INFO, the event's attr and the CPUID feature describe.
pub fn from_perf(
    info: &IntelPtInfo,
    attr: &Attr,
    features: &Features,
    addresses_of: &AddressesOf,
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
    config.filters = filters(&info.filter, addresses_of).unwrap_or_default();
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
fn filters(text: &str, addresses_of: &AddressesOf) -> Option<Vec<Range<u64>>> {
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
            let starts = file.map_or(vec![start], |file| addresses_of(file, start));
            ranges.extend(starts.into_iter().map(|start| start..start.saturating_add(size)));
        }
    }
    Some(ranges)
}
