//! A snapshot's device files: cores with their memory, and trace sources with their registers.

use super::SnapshotReader;
use super::ini::{IniFile, IniSection, list};
use crate::capture::fixed::{AddressSpaces, MemoryDump};
use crate::capture::{Error, InstrumentationSource, KernelSpace, Mapping};
use crate::protocol::{self, Core, Protocol, Unit, instrumentation};

pub(super) struct CoreDevice {
    pub name: String,
    pub profile: Core,
    pub dumps: Vec<MemoryDump>,
}

pub(super) struct SourceDevice {
    pub name: String,
    /// The index of the core that it traces.
    pub core: Option<usize>,
    pub trace_id: Option<u8>,
    /// `None` for a source of another kind than instruction trace.
    pub unit: Option<Unit>,
    pub instrumentation: Option<InstrumentationSource>,
}

impl SnapshotReader<'_> {
    pub(super) fn core(&mut self, file: &IniFile) -> Result<CoreDevice, Error> {
        let device = file.section("device");
        let dumps = file.sections_starting("dump").map(|section| self.dump(&section));
        Ok(CoreDevice {
            dumps: dumps.collect::<Result<_, _>>()?,
            name: device.require("name")?.to_owned(),
            profile: profile(device.get("type")?.unwrap_or_default()),
        })
    }

    fn dump(&mut self, section: &IniSection) -> Result<MemoryDump, Error> {
        let binary = self.dump_file(section.require("file")?);
        let start: u64 = section.number("address")?.ok_or_else(|| section.lacks("address"))?;
        let offset = section.number("offset")?.unwrap_or(0);
        let stated = section.number("length")?.filter(|&length: &u64| length != 0);
        let held = binary.image().ok().map(|it| (it.file().len() as u64).saturating_sub(offset));
        let length = match (stated, held) {
            (Some(stated), Some(held)) if stated > held => {
                self.warn(format!(
                    "{} holds only {held} of the {stated} bytes stated for {start:#x}",
                    binary.path()
                ));
                held
            }
            // Of a missing file of unknown length, only the first byte is sure.
            _ => stated.or(held).unwrap_or(1),
        };
        let spaces = match section.get("space")? {
            None => AddressSpaces::ANY,
            Some(name) => AddressSpaces::named(name).ok_or_else(|| {
                section.error(format!(
                    "`{name}` is no address space; use EL1N, EL1S, EL2, EL3, N or S, or leave it out"
                ))
            })?,
        };
        let mapping = Mapping {
            addresses: start..start.saturating_add(length),
            offset,
            binary,
            kernel: KernelSpace::UPPER_HALF.contains(start),
        };
        Ok(MemoryDump { mapping, spaces })
    }

    pub(super) fn trace_source(
        &mut self,
        file: &IniFile,
        cores: &[CoreDevice],
        trace: &IniFile,
    ) -> Result<SourceDevice, Error> {
        let (device, registers) = (file.section("device"), file.section("regs"));
        let name = device.require("name")?.to_owned();
        let kind = device.require("type")?.to_ascii_uppercase();
        let is_kind = |start: &&str| kind.replace(['V', ' '], "").starts_with(start);
        let found = protocol::ALL.into_iter().find_map(|protocol| {
            let coresight = protocol.coresight.filter(|it| it.device_types.iter().any(is_kind))?;
            Some((protocol, coresight.id_register))
        });
        let instrumentation = instrumentation::ALL.into_iter().find(|it| is_kind(&it.name));
        let id_register = match (found, instrumentation) {
            (Some((_, id_register)), _) => id_register,
            (_, Some(protocol)) => protocol.control_register,
            (None, None) => {
                self.warn(format!(
                    "{name} is not decoded: its type, {kind}, is none of ETM3, PTM, ETM4, ETE, ITM and STM"
                ));
                "TRCTRACEIDR"
            }
        };
        let value = registers.number::<u32>(id_register)?;
        let trace_id = match instrumentation {
            Some(_) => value.map(instrumentation::trace_id),
            None => value.map(|value| value as u8 & 0x7f),
        };
        let core = core_of(&name, device.get("location")?, cores, trace);
        let profile = core.map_or(Core::A, |index| cores[index].profile);
        let unit = found.map(|(protocol, _)| self.unit(&name, protocol, profile, &registers));
        let instrumentation = instrumentation.map(|protocol| InstrumentationSource {
            protocol,
            parser: (protocol.parser)(value.unwrap_or(0), false),
            trace_id,
            cpu: core.map(|index| index as u32),
        });
        Ok(SourceDevice { trace_id, core, unit: unit.transpose()?, instrumentation, name })
    }

    fn unit(
        &mut self,
        name: &str,
        protocol: &Protocol,
        profile: Core,
        registers: &IniSection,
    ) -> Result<Unit, Error> {
        let mut error = None;
        let unit = (protocol.unit)(profile, &mut |register, default| {
            let value = registers.number::<u32>(register).unwrap_or_else(|it| {
                error.get_or_insert(it);
                None
            });
            // The format lets a unit that does not speculate leave TRCIDR8 out.
            if let (None, Some(default)) = (value, default.filter(|_| register != "TRCIDR8")) {
                self.warn(format!("{name} has no {register}; {default:#x} is assumed"));
            }
            value.map(u64::from)
        });
        error.map_or(Ok(unit), Err)
    }
}

/// The index of the core that a source traces. `trace.ini` gives its name, or `@` and its location.
fn core_of(
    source: &str,
    location: Option<&str>,
    cores: &[CoreDevice],
    trace: &IniFile,
) -> Option<usize> {
    let is_source = |name: &str| match name.strip_prefix('@') {
        Some(named) => location.is_some_and(|it| it.eq_ignore_ascii_case(named)),
        None => name.eq_ignore_ascii_case(source),
    };
    let links = trace.section("core_trace_sources").pairs;
    match links.iter().find(|(_, sources)| list(sources).any(is_source)) {
        Some((core, _)) => cores.iter().position(|it| it.name.to_lowercase() == *core),
        None => (cores.len() == 1 && links.is_empty()).then_some(0),
    }
}

/// `kind` is a core, such as `Cortex-M33`, or an architecture, such as `ARMv8.1-M`.
fn profile(kind: &str) -> Core {
    let kind = kind.to_ascii_uppercase().replace(['-', '_', ' '], "");
    match (kind.strip_prefix("CORTEXM"), kind.strip_prefix("ARM")) {
        (Some("0" | "0+" | "0PLUS" | "1" | "3" | "4" | "4F" | "7"), _) => Core::V7M,
        (Some(_), _) => Core::V8M,
        (_, Some("V6M" | "V7M" | "V7EM")) => Core::V7M,
        (_, Some(architecture)) if architecture.contains('M') => Core::V8M,
        _ => Core::A,
    }
}
