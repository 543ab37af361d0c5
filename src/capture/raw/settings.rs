//! What the user says about a raw dump, and the defaults for the rest.

use std::str::FromStr;

use auxtrace_etm::{Profile, Protocol};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::capture::snapshot::parse_number;
use crate::capture::{Port, Unit};
use crate::image::Placement;

/// What the user says about a raw dump. Each `None` is worked out from the dump and its images.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Raw {
    /// The protocol of all its sources.
    pub protocol: RawProtocol,
    /// Whether it is in CoreSight formatter frames.
    pub frames: bool,
    /// What it holds besides frames. Setting this implies `frames`.
    pub port: Option<Port>,
    /// The ids to decode. By default, all that have a sync packet of the protocol.
    pub trace_ids: Vec<u8>,
    /// The traced core's profile.
    pub core: Option<Core>,
    /// The registers that differ from those of a typical unit. The last of a name counts.
    pub registers: Vec<Register>,
}

/// The protocols that a raw dump can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RawProtocol {
    /// Intel Processor Trace.
    Pt,
    /// ETMv4.
    Etm4,
    /// Armv9's Embedded Trace Extension.
    Ete,
    /// ETMv3.
    Etm3,
    /// Program Flow Trace, from a PTM.
    Ptm,
}

/// The architecture profile of an Arm core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Core {
    /// Cortex-A, Cortex-R and Neoverse.
    A,
    /// Armv6-M and Armv7-M.
    V7M,
    /// Armv8-M.
    V8M,
}

/// A setting of the trace unit, written `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Register {
    /// In upper case.
    pub name: String,
    /// What the register held.
    pub value: u64,
}

impl FromStr for Register {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, value) = text
            .split_once('=')
            .ok_or_else(|| Error::setting("write it as in TRCCONFIGR=0x1000"))?;
        // A line pasted from a snapshot has the register's number too: `TRCCONFIGR(0x004)`.
        let name = name.split('(').next().unwrap_or(name).trim().to_ascii_uppercase();
        let value = parse_number(value).map_err(Error::setting)?;
        Ok(Self { name, value })
    }
}

impl Unit {
    /// The names of the registers that decoding depends on.
    pub fn registers(&self) -> &'static [&'static str] {
        match self {
            Unit::Etm(config) => config.protocol.registers(),
            Unit::Pt(_) => &PT_REGISTERS,
        }
    }
}

const PT_REGISTERS: [&str; 13] = [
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

impl Raw {
    /// A dump without frames, from a unit with the default settings.
    pub fn new(protocol: RawProtocol) -> Self {
        Self {
            protocol,
            frames: false,
            port: None,
            trace_ids: Vec::new(),
            core: None,
            registers: Vec::new(),
        }
    }

    /// Says what is wrong with the settings themselves, whatever the dump holds.
    pub fn check(&self) -> Result<(), Error> {
        self.complaint().map_err(Error::setting)
    }

    pub(super) fn complaint(&self) -> Result<(), String> {
        let known = self.etm().map_or(&PT_REGISTERS[..], Protocol::registers);
        // All of a snapshot's identification registers may be pasted, needed or not.
        let harmless = |name: &str| match self.etm() {
            Some(Protocol::Etm4 | Protocol::Ete) => {
                let idr = name.strip_prefix("TRCIDR").is_some_and(|n| n.parse::<u8>().is_ok());
                idr || matches!(name, "TRCTRACEIDR" | "TRCDEVARCH" | "TRCAUTHSTATUS")
            }
            Some(_) => name == "ETMTRACEIDR",
            None => false,
        };
        for Register { name, value } in &self.registers {
            if !known.contains(&name.as_str()) && !harmless(name) {
                let known = known.join(", ");
                return Err(format!("--reg {name}: this protocol's registers are {known}"));
            } else if self.etm().is_some() && u32::try_from(*value).is_err() {
                return Err(format!("--reg {name}: {value:#x} is wider than 32 bits"));
            }
        }
        let arm_only = self.framed() || self.core.is_some() || !self.trace_ids.is_empty();
        if self.etm().is_none() && arm_only {
            return Err("Intel PT has no frames, trace ids or core profile".into());
        }
        match self.ids().iter().find(|id| !(1..0x70).contains(*id)) {
            Some(id) if self.framed() => Err(format!("trace id {id:#x} is not from 0x1 to 0x6f")),
            _ => Ok(()),
        }
    }

    fn etm(&self) -> Option<Protocol> {
        match self.protocol {
            RawProtocol::Pt => None,
            RawProtocol::Etm4 => Some(Protocol::Etm4),
            RawProtocol::Ete => Some(Protocol::Ete),
            RawProtocol::Etm3 => Some(Protocol::Etm3),
            RawProtocol::Ptm => Some(Protocol::Ptm),
        }
    }

    pub(super) fn framed(&self) -> bool {
        self.frames || self.port.is_some()
    }

    fn register(&self, name: &str) -> Option<u64> {
        self.registers.iter().rfind(|it| it.name == name).map(|it| it.value)
    }

    pub(super) fn ids(&self) -> Vec<u8> {
        let register = self.register("TRCTRACEIDR").or(self.register("ETMTRACEIDR"));
        let mut ids = self.trace_ids.clone();
        ids.extend(register.map(|value| value as u8 & 0x7f));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub(super) fn unit(&self, placed: &[Placement]) -> Unit {
        let Some(protocol) = self.etm() else {
            return Unit::Pt(self.pt_config());
        };
        let mut config = auxtrace_etm::Config::new(protocol);
        config.profile = match (self.core, placed.iter().find_map(|it| it.image.m_profile())) {
            (Some(Core::V7M), _) | (None, Some(7)) => Profile::M7,
            (Some(Core::V8M), _) | (None, Some(_)) => Profile::M8,
            _ => Profile::A,
        };
        if config.profile != Profile::A {
            // The ETMv3 of the Cortex-M3 and M4 has the newer branch encoding.
            (config.etmidr, config.etmccer) = (0x4114_f250, 0x1854_1800);
        }
        for Register { name, value } in &self.registers {
            if let Some(register) = config.register(name) {
                *register = *value as u32;
            }
        }
        Unit::Etm(config)
    }

    fn pt_config(&self) -> auxtrace_pt::Config {
        let [control, signature, crystal, tsc, platform, addresses @ ..] =
            PT_REGISTERS.map(|it| self.register(it));
        // ADDRn_CFG says whether a pair of addresses, both inclusive, is a filter.
        let filter = |n: usize| {
            let is_filter = control.is_none_or(|control| control >> (32 + 4 * n) & 0xf == 1);
            let (first, last) = addresses[2 * n].zip(addresses[2 * n + 1])?;
            is_filter.then(|| first..last.saturating_add(1))
        };
        let bit = |bit: u32| control.map(|control| control >> bit & 1 != 0);
        let cpu = |eax: u64| auxtrace_pt::Cpu {
            family: (eax >> 8 & 0xf) as u16 + (eax >> 20 & 0xff) as u16,
            model: (eax >> 12 & 0xf0 | eax >> 4 & 0xf) as u8,
            stepping: eax as u8 & 0xf,
        };
        let ratio = tsc.zip(crystal).map(|(tsc, crystal)| (tsc as u32, crystal as u32));
        let mut config = auxtrace_pt::Config::default();
        config.cpu = signature.map(cpu);
        config.tsc = bit(10) == Some(true);
        config.no_branches = bit(13) == Some(false);
        config.no_return_compression = bit(11) == Some(true);
        config.no_tnt = bit(55) == Some(true);
        config.mtc_period =
            control.filter(|_| bit(9) == Some(true)).map(|it| (it >> 14 & 0xf) as u8);
        config.tsc_ctc_ratio = ratio.filter(|&(tsc, crystal)| tsc != 0 && crystal != 0);
        config.nominal_ratio = platform.map(|it| (it >> 8) as u8).filter(|&it| it != 0);
        config.filters = (0..addresses.len() / 2).filter_map(filter).collect();
        config
    }
}
