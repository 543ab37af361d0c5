//! What the exception numbers in Arm's trace stand for. Each generation has its own numbering.

use auxtrace_flow::ExceptionName::{self, Fixed, Irq};

use crate::{Profile, Protocol};

impl Protocol {
    /// The name of the exception that has this number in its trace.
    #[doc(hidden)]
    pub fn exception_name(self, profile: Profile, number: u16) -> Option<ExceptionName> {
        match (self, profile) {
            (Self::Etm4 | Self::Ete, Profile::A) => ExceptionName::in_table(&ETM4_A, number),
            (Self::Etm4 | Self::Ete, Profile::M7 | Profile::M8) => etm4_m(number),
            (Self::Etm3 | Self::Ptm, Profile::A) => ExceptionName::in_table(&ETM3_A, number),
            (Self::Etm3 | Self::Ptm, Profile::M7 | Profile::M8) => etm3_m(number),
        }
    }
}

#[rustfmt::skip]
const ETM4_A: [&str; 16] = [
    "Reset", "DebugHalt", "Call",      "Trap",      "SError",    "", "InstDebug", "DataDebug",
    "",      "",          "Alignment", "InstFault", "DataFault", "", "IRQ",       "FIQ",
];

#[rustfmt::skip]
const ETM3_A: [&str; 16] = [
    "",      "DebugHalt", "SMC", "Hyp",           "AsyncAbort", "Jazelle", "",    "",
    "Reset", "Undefined", "SVC", "PrefetchAbort", "DataAbort",  "Generic", "IRQ", "FIQ",
];

/// By the number that the core itself uses, in IPSR and its vector table.
pub(crate) fn cortex_m(number: u16) -> Option<ExceptionName> {
    #[rustfmt::skip]
    const SYSTEM: [&str; 16] = [
        "", "Reset", "NMI", "HardFault", "MemManage",    "BusFault", "UsageFault", "SecureFault",
        "", "",      "",    "SVCall",    "DebugMonitor", "",         "PendSV",     "SysTick",
    ];
    number.checked_sub(16).map(Irq).or(ExceptionName::in_table(&SYSTEM, number))
}

fn etm4_m(number: u16) -> Option<ExceptionName> {
    match number {
        ..0x18 => cortex_m(number),
        0x18 => Some(Fixed("DebugHalt")),
        0x19 => Some(Fixed("LazyFP")),
        0x1a => Some(Fixed("Lockup")),
        0x208..0x3f0 => Some(Irq(number - 0x200)),
        _ => None,
    }
}

/// The most frequent exceptions have the 16 numbers that fit in the shortest packet.
fn etm3_m(number: u16) -> Option<ExceptionName> {
    cortex_m(match number {
        1..=7 => 16 + number,
        8 => 16,
        9 => 6,
        10 => 2,
        13 => 4,
        17 | 19 | 21 => number - 16,
        11 | 12 | 14 | 15 | 24.. => number,
        _ => return None,
    })
}
