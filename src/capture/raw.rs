//! Bare trace from a probe or a board, which says nothing of how it was made.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use auxtrace_etm::{Profile, Protocol};
use serde::{Deserialize, Serialize};

use super::fixed::{Dump, Fixed};
use super::snapshot::parse_number;
use super::survey::{self, Tally};
use super::{Capture, Error, Framing, Owner, Port, Problem, Run, Source, Span, Stream, Unit};
use crate::file::Bytes;
use crate::image::{Images, Placement};

/// What the user says about a raw dump. Each `None` is worked out from the dump and its images.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Raw {
    pub protocol: RawProtocol,
    /// Whether it is in CoreSight formatter frames.
    pub frames: bool,
    pub port: Option<Port>,
    /// The ids to decode. By default, all that have a sync packet of the protocol.
    pub trace_ids: Vec<u8>,
    pub core: Option<Core>,
    pub registers: Vec<Register>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RawProtocol {
    Pt,
    Etm4,
    Ete,
    Etm3,
    Ptm,
}

/// The architecture profile of an Arm core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Core {
    /// Cortex-A, Cortex-R and Neoverse.
    A,
    /// Armv6-M and Armv7-M.
    V7M,
    V8M,
}

/// A setting of the trace unit, written `NAME=VALUE`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Register {
    /// In upper case.
    pub name: String,
    pub value: u64,
}

impl FromStr for Register {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("write it as in TRCCONFIGR=0x1000")?;
        // A line pasted from a snapshot has the register's number too: `TRCCONFIGR(0x004)`.
        let name = name.split('(').next().unwrap_or(name).trim().to_ascii_uppercase();
        let value = parse_number(value)?;
        Ok(Self { name, value })
    }
}

/// The registers that decoding depends on.
pub(super) fn registers(protocol: Protocol) -> &'static [&'static str] {
    match protocol {
        Protocol::Etm3 | Protocol::Ptm => &["ETMCR", "ETMCCER", "ETMIDR"],
        Protocol::Etm4 | Protocol::Ete => {
            &["TRCCONFIGR", "TRCIDR0", "TRCIDR1", "TRCIDR2", "TRCIDR8"]
        }
    }
}

impl Unit {
    /// The names of the registers that decoding depends on.
    pub fn registers(&self) -> &'static [&'static str] {
        match self {
            Unit::Etm(config) => registers(config.protocol),
            Unit::Pt(_) => &PT_REGISTERS,
        }
    }
}

const PT_REGISTERS: [&str; 5] =
    ["IA32_RTIT_CTL", "CPUID_1_EAX", "CPUID_15_EAX", "CPUID_15_EBX", "MSR_PLATFORM_INFO"];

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
    pub fn check(&self) -> Result<(), String> {
        let known = self.etm().map_or(&PT_REGISTERS[..], registers);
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

    pub(super) fn open(
        &self,
        path: &Path,
        bytes: &Bytes,
        images: &Images,
    ) -> Result<Capture, Error> {
        self.check().map_err(|complaint| Error::description(path, complaint))?;
        let placed = images.placed();
        let unit = self.unit(&placed);
        let source = |trace_id| Source { unit: unit.clone(), trace_id, cpu: None };
        let no_sync = |why| Error::new(path, Problem::NoSync(why));
        let mut warnings = machine_mismatches(&placed, &unit);
        let (format, sources, runs);
        if self.framed() {
            let port = self.port.unwrap_or_else(|| Port::detect(bytes));
            let mut found =
                port.runs(bytes, &unowned()).map_err(|error| Error::new(path, error))?;
            let tallies = survey::by_id(&found, &unit);
            let ids = self.choose(&tallies).map_err(|mut why| {
                if survey::has_sync(bytes, &unit) && !looks_framed(bytes, &unit) {
                    why += ". Read without frames it has one, so try leaving out --frames";
                }
                no_sync(why)
            })?;
            // If the user chose, what else is in the dump is not lost but left out.
            let rest = if self.ids().is_empty() { Owner::Nobody } else { Owner::Other };
            let mut owners = [rest; 128];
            for (index, &id) in ids.iter().enumerate() {
                owners[usize::from(id)] = Owner::Source(index);
            }
            let framing = Framing::Frames(Arc::new(owners));
            found.iter_mut().for_each(|run| run.framing = framing.clone());
            (format, runs) = (port.describe(), found);
            sources = ids.into_iter().map(Some).map(source).collect();
        } else {
            let framed = looks_framed(bytes, &unit);
            let hint = "the dump looks like formatter frames; if it is, add --frames";
            if !survey::has_sync(bytes, &unit) {
                let why = if framed { hint } else { survey::NO_SYNC };
                return Err(no_sync(format!(
                    "its {} bytes hold no sync packet: {why}",
                    bytes.len()
                )));
            }
            warnings.extend(framed.then(|| hint.into()));
            format = "one source's bytes";
            runs = vec![Run::of(vec![Span::whole(bytes)], Framing::Bare(0))];
            sources = vec![source(self.ids().first().copied())];
        }

        if placed.is_empty() {
            warnings.push("a raw dump holds no code; give it with --image FILE[@ADDR]".into());
        }
        let dumps = Dump::given(&placed);
        Ok(Capture {
            path: path.into(),
            system: Box::new(Fixed::new(sources.iter().map(|_| &dumps[..]))),
            sources,
            streams: vec![Stream::in_order(runs)],
            warnings,
            facts: vec![("format", format!("raw dump: {format}"))],
        })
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

    fn framed(&self) -> bool {
        self.frames || self.port.is_some()
    }

    fn register(&self, name: &str) -> Option<u64> {
        self.registers.iter().rfind(|it| it.name == name).map(|it| it.value)
    }

    fn ids(&self) -> Vec<u8> {
        let register = self.register("TRCTRACEIDR").or(self.register("ETMTRACEIDR"));
        let mut ids = self.trace_ids.clone();
        ids.extend(register.map(|value| value as u8 & 0x7f));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    fn unit(&self, placed: &[Placement]) -> Unit {
        let Some(protocol) = self.etm() else {
            return Unit::Pt(self.pt_config());
        };
        let mut config = auxtrace_etm::Config::new(protocol);
        config.profile = match (self.core, placed.iter().find_map(|it| it.image.m_profile())) {
            (Some(Core::V7M), _) | (None, Some(7)) => Profile::M7,
            (Some(Core::V8M), _) | (None, Some(_)) => Profile::M8,
            _ => Profile::A,
        };
        for Register { name, value } in &self.registers {
            if let Some(register) = config.register(name) {
                *register = *value as u32;
            }
        }
        Unit::Etm(config)
    }

    fn pt_config(&self) -> auxtrace_pt::Config {
        let [control, signature, crystal, tsc, platform] = PT_REGISTERS.map(|it| self.register(it));
        let bit = |bit: u32| control.map(|control| control >> bit & 1 != 0);
        let cpu = |eax: u64| auxtrace_pt::Cpu {
            family: (eax >> 8 & 0xf) as u16 + (eax >> 20 & 0xff) as u16,
            model: (eax >> 12 & 0xf0 | eax >> 4 & 0xf) as u8,
            stepping: eax as u8 & 0xf,
        };
        let ratio = tsc.zip(crystal).map(|(tsc, crystal)| (tsc as u32, crystal as u32));
        auxtrace_pt::Config {
            cpu: signature.map(cpu),
            tsc: bit(10) == Some(true),
            no_branches: bit(13) == Some(false),
            no_return_compression: bit(11) == Some(true),
            mtc_period: control.filter(|_| bit(9) == Some(true)).map(|it| (it >> 14 & 0xf) as u8),
            tsc_ctc_ratio: ratio.filter(|&(tsc, crystal)| tsc != 0 && crystal != 0),
            nominal_ratio: platform.map(|it| (it >> 8) as u8).filter(|&it| it != 0),
            ..Default::default()
        }
    }

    /// The trace ids to decode.
    fn choose(&self, tallies: &[Tally; 128]) -> Result<Vec<u8>, String> {
        let synced = |id: &u8| tallies[usize::from(*id)].syncs != 0;
        let (chosen, found) = (self.ids(), (1..0x70).filter(synced).collect::<Vec<u8>>());
        let seen = survey::list_ids((0..).zip(tallies.iter().map(|it| it.bytes)));
        match (&chosen[..], &found[..]) {
            ([], [_, ..]) => Ok(found),
            _ if chosen.iter().any(synced) => Ok(chosen),
            (_, [other, ..]) => Err(format!(
                "no sync packet is under the chosen trace id. The frames hold {seen}. \
                 Try --trace-id {other:#x}"
            )),
            (_, []) => {
                Err(format!("the frames hold {seen}, but no sync packet: {}", survey::NO_SYNC))
            }
        }
    }
}

/// Bare trace taken for frames changes id every few bytes, often to a reserved one.
fn looks_framed(bytes: &Bytes, unit: &Unit) -> bool {
    let sample = bytes.slice(0..bytes.len().min(1 << 16));
    let runs = Port::detect(&sample).runs(&sample, &unowned());
    let tallies = survey::by_id(&runs.unwrap_or_default(), unit);
    let (usable, reserved) = tallies.split_at(0x70);
    let used = |tallies: &[Tally]| tallies.iter().filter(|it| it.bytes != 0).count();
    matches!(unit, Unit::Etm(_))
        && sample.len() >= 128
        && used(reserved) == 0
        && (1..=2 + sample.len() / 4096).contains(&used(usable))
}

fn unowned() -> Framing {
    Framing::Frames(Arc::new([Owner::Nobody; 128]))
}

/// Code for another processor would decode to nonsense.
fn machine_mismatches(placed: &[Placement], unit: &Unit) -> Vec<String> {
    use object::elf::{EM_386, EM_AARCH64, EM_ARM, EM_NONE, EM_X86_64};
    let (machines, name) = match unit {
        Unit::Pt(_) => (&[EM_NONE, EM_X86_64, EM_386][..], "x86"),
        Unit::Etm(config) if matches!(config.protocol, Protocol::Etm3 | Protocol::Ptm) => {
            (&[EM_NONE, EM_ARM][..], "32-bit Arm")
        }
        Unit::Etm(_) => (&[EM_NONE, EM_AARCH64, EM_ARM][..], "Arm"),
    };
    let foreign = placed.iter().filter(|it| !machines.contains(&it.image.machine()));
    let mut warnings: Vec<_> = foreign
        .map(|it| {
            format!("{} is not {name} code; check --raw and --image", it.image.path().display())
        })
        .collect();
    warnings.dedup();
    warnings
}
