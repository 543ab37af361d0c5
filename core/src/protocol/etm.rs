//! Arm's instruction trace: ETMv4, ETE, ETMv3 and PTM.

use auxtrace_etm::{Config, Profile, Protocol as Generation};
use auxtrace_flow::{ExceptionName, Lister};
use object::elf::{EM_AARCH64, EM_ARM};

use super::{
    AnyDecoder, Architecture, Core, CoreSight, Protocol, ReadRegister, Settings, TidField, Unit,
};
use crate::perfdata::CsEtmRegisters;

pub const ETM4: Protocol = Protocol {
    name: "ETMv4",
    keyword: "etm4",
    architecture: Architecture {
        name: "Arm",
        elf_machines: &[EM_AARCH64, EM_ARM],
        uname: ["arm", "aarch64"],
    },
    sync: b"\0\0\0\0\0\0\0\0\0\0\0\x80",
    registers: &["TRCCONFIGR", "TRCIDR0", "TRCIDR1", "TRCIDR2", "TRCIDR8"],
    is_unused_register: |name| {
        name.strip_prefix("TRCIDR").is_some_and(|n| n.parse::<u8>().is_ok())
            || matches!(name, "TRCDEVARCH" | "TRCAUTHSTATUS")
    },
    register_bits: 32,
    coresight: Some(CoreSight { device_types: &["ETM4"], id_register: "TRCTRACEIDR" }),
    unit: |core, read| from_registers(Generation::Etm4, core, read),
};

pub const ETE: Protocol = Protocol {
    name: "ETE",
    keyword: "ete",
    coresight: Some(CoreSight { device_types: &["ETE"], id_register: "TRCTRACEIDR" }),
    unit: |core, read| from_registers(Generation::Ete, core, read),
    ..ETM4
};

pub const ETM3: Protocol = Protocol {
    name: "ETMv3",
    keyword: "etm3",
    architecture: Architecture { name: "32-bit Arm", elf_machines: &[EM_ARM], uname: ["arm"; 2] },
    sync: b"\0\0\0\0\0\x80",
    registers: &["ETMCR", "ETMCCER", "ETMIDR"],
    is_unused_register: |_| false,
    register_bits: 32,
    coresight: Some(CoreSight { device_types: &["ETM3"], id_register: "ETMTRACEIDR" }),
    unit: |core, read| from_registers(Generation::Etm3, core, read),
};

pub const PTM: Protocol = Protocol {
    name: "PTM",
    keyword: "ptm",
    coresight: Some(CoreSight { device_types: &["PTM", "PFT"], id_register: "ETMTRACEIDR" }),
    unit: |core, read| from_registers(Generation::Ptm, core, read),
    ..ETM3
};

fn from_registers(generation: Generation, core: Core, read: &mut ReadRegister) -> Unit {
    let mut config = Config::new(generation);
    config.profile = match core {
        Core::A => Profile::A,
        Core::V7M => Profile::M7,
        Core::V8M => Profile::M8,
    };
    if core != Core::A {
        // The ETMv3 of the Cortex-M3 and M4 has the newer branch encoding.
        (config.etmidr, config.etmccer) = (0x4114_f250, 0x1854_1800);
    }
    for name in config.protocol().registers {
        if let Some(register) = config.register(name) {
            *register = read(name, Some((*register).into())).map_or(*register, |it| it as u32);
        }
    }
    Unit::Etm(config)
}

/// The unit that perf's header describes, its trace id, and where it puts the tid.
pub fn from_perf(registers: CsEtmRegisters) -> (Unit, u8, Option<TidField>) {
    match registers {
        CsEtmRegisters::Etm3(it) => {
            // ETMIDR's major architecture version is 2 for ETMv3 and 3 for PTM.
            let ptm = it.etmidr >> 8 & 0xf == 3;
            let mut config = Config::new(if ptm { Generation::Ptm } else { Generation::Etm3 });
            (config.etmcr, config.etmccer, config.etmidr) = (it.etmcr, it.etmccer, it.etmidr);
            let field = (it.etmcr >> 14 & 3 != 0).then_some(TidField::ContextId);
            (Unit::Etm(config), it.etmtraceidr as u8 & 0x7f, field)
        }
        CsEtmRegisters::Etm4(it) => {
            const CID: u32 = 1 << 6;
            const VMID_OR_VMIDOPT: u32 = 1 << 7 | 1 << 15;
            // simpleperf also gives TRCDEVARCH for ETMv4, whose ARCHVER is 4.
            let ete = it.trcdevarch.is_some_and(|trcdevarch| trcdevarch >> 12 & 0xf != 4);
            let mut config = Config::new(if ete { Generation::Ete } else { Generation::Etm4 });
            config.trcconfigr = it.trcconfigr;
            config.trcidr0 = it.trcidr0;
            config.trcidr1 = it.trcidr1;
            config.trcidr2 = it.trcidr2;
            config.trcidr8 = it.trcidr8;
            // A kernel at EL2 keeps the tid in CONTEXTIDR_EL2, which is traced as the VMID.
            let field = match it.trcconfigr {
                bits if bits & VMID_OR_VMIDOPT != 0 => Some(TidField::Vmid),
                bits => (bits & CID != 0).then_some(TidField::ContextId),
            };
            config.host_at_el2 = matches!(field, Some(TidField::Vmid));
            (Unit::Etm(config), it.trctraceidr as u8 & 0x7f, field)
        }
    }
}

impl Settings for Config {
    fn protocol(&self) -> &'static Protocol {
        self.protocol.select([&ETM3, &PTM, &ETM4, &ETE])
    }

    fn decoder(&self) -> AnyDecoder {
        AnyDecoder::Etm(auxtrace_etm::Decoder::new(self))
    }

    fn lister(&self) -> Box<dyn Lister> {
        Box::new(auxtrace_etm::Lister::new(self))
    }

    fn has_timestamps(&self) -> bool {
        Config::has_timestamps(self)
    }

    fn exception_name(&self, number: u16) -> Option<ExceptionName> {
        self.protocol.exception_name(self.profile, number)
    }

    /// ETMv4's sync points do not say whether EL0 and EL1 are a guest's, which only Cortex-M rules out.
    fn renews_all(&self, _: &[u8]) -> bool {
        self.protocol.select([true, true, false, false]) || self.profile.m_version().is_some()
    }

    fn counts_cycles_ahead(&self) -> bool {
        false
    }

    fn describe(&self) -> Vec<String> {
        let profile = self.profile.m_version().map(|version| format!("Armv{version}-M"));
        registers(*self).chain(profile).collect()
    }

    fn low_kernel_start(&self) -> Option<u64> {
        const PAGE_OFFSET: u64 = 0xc000_0000;
        // TRCIDR2.IASIZE is the size of an address.
        let narrow = self.protocol.select([true, true, false, false]) || self.trcidr2 & 0x1f == 4;
        (narrow && self.profile == Profile::A).then_some(PAGE_OFFSET)
    }

    fn has_data_stream(&self) -> bool {
        // TRCCONFIGR.DA or DV.
        self.protocol == Generation::Etm4 && self.trcconfigr >> 16 & 3 != 0
    }

    fn alternatives(&self) -> Vec<Unit> {
        let changes =
            self.protocol.select([ETM3_CHANGES, ETM3_CHANGES, ETM4_CHANGES, ETM4_CHANGES]);
        let changed = |change: &Adjustment| {
            let mut config = *self;
            change(&mut config);
            Unit::Etm(config)
        };
        changes.iter().map(changed).collect()
    }

    fn options(&self) -> Vec<String> {
        let mut options = vec![format!("--raw {}", self.protocol().keyword)];
        options.extend(self.profile.m_version().map(|version| format!("--core v{version}m")));
        options.extend(registers(*self).map(|register| format!("--reg {register}")));
        options
    }
}

/// As `--reg` takes them.
fn registers(mut config: Config) -> impl Iterator<Item = String> {
    let names = config.protocol().registers.iter();
    names.filter_map(move |name| Some(format!("{name}={:#x}", config.register(name)?)))
}

type Adjustment = fn(&mut Config);

const ETM4_CHANGES: &[Adjustment] = &[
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
    |it| it.protocol = Generation::Ete,
];

const ETM3_CHANGES: &[Adjustment] = &[
    // Cycle counts; context ids of 32 bits; the return stack.
    |it| it.etmcr |= 1 << 12,
    |it| it.etmcr |= 3 << 14,
    |it| it.etmcr |= 1 << 29,
    // Timestamps of 48 bits; traced data barriers; the alternative branch encoding.
    |it| it.etmccer ^= 1 << 29,
    |it| it.etmccer |= 1 << 24,
    |it| it.etmidr ^= 1 << 20,
    |it| it.profile = Profile::M7,
    |it| it.protocol = Generation::Ptm,
    |it| it.protocol = Generation::Etm3,
];
