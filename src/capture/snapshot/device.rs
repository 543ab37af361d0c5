//! A snapshot's device files: cores with their memory, and trace sources with their registers.

use auxtrace_etm::{Config, Profile, Protocol};

use super::Reader;
use super::ini::{File, Section};
use crate::capture::fixed::{Dump, Spaces};
use crate::capture::{Error, Mapping};

pub(super) struct Core {
    pub name: String,
    pub profile: Profile,
    pub dumps: Vec<Dump>,
}

pub(super) struct TraceSource {
    pub name: String,
    /// How `trace.ini` can refer to it instead, after an `@`.
    pub location: Option<String>,
    pub trace_id: Option<u8>,
    /// `None` for a source of another kind than instruction trace.
    pub config: Option<Config>,
}

impl Reader<'_> {
    pub(super) fn core(&mut self, file: &File) -> Result<Core, Error> {
        let device = file.section("device");
        let dumps = file.sections_starting("dump").map(|section| self.dump(&section));
        Ok(Core {
            dumps: dumps.collect::<Result<_, _>>()?,
            name: device.require("name")?.to_owned(),
            profile: profile(device.get("type")?.unwrap_or_default()),
        })
    }

    fn dump(&mut self, section: &Section) -> Result<Dump, Error> {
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
            None => Spaces::ANY,
            Some(name) => Spaces::named(name).ok_or_else(|| {
                section.error(format!(
                    "`{name}` is no address space; use EL1N, EL1S, EL2, EL3, N or S, or leave it out"
                ))
            })?,
        };
        let mapping = Mapping {
            addresses: start..start.saturating_add(length),
            offset,
            binary,
            kernel: false,
        };
        Ok(Dump { mapping, spaces })
    }

    pub(super) fn trace_source(&mut self, file: &File) -> Result<TraceSource, Error> {
        let (device, registers) = (file.section("device"), file.section("regs"));
        let name = device.require("name")?.to_owned();
        let kind = device.require("type")?.to_ascii_uppercase();
        let (protocol, id_register, id_shift) = match kind.replace(['V', ' '], "").as_bytes() {
            [b'E', b'T', b'M', b'3', ..] => (Some(Protocol::Etm3), "ETMTRACEIDR", 0),
            [b'P', b'T', b'M', ..] | [b'P', b'F', b'T', ..] => {
                (Some(Protocol::Ptm), "ETMTRACEIDR", 0)
            }
            [b'E', b'T', b'M', b'4', ..] => (Some(Protocol::Etm4), "TRCTRACEIDR", 0),
            [b'E', b'T', b'E', ..] => (Some(Protocol::Ete), "TRCTRACEIDR", 0),
            [b'S', b'T', b'M', ..] => (None, "STMTCSR", 16),
            [b'I', b'T', b'M', ..] => (None, "ITMTCR", 16),
            _ => {
                self.warn(format!(
                    "{name} is not decoded: its type, {kind}, is none of ETM3, PTM, ETM4 and ETE"
                ));
                (None, "TRCTRACEIDR", 0)
            }
        };
        let trace_id = registers.number::<u32>(id_register)?;
        Ok(TraceSource {
            location: device.get("location")?.map(str::to_lowercase),
            trace_id: trace_id.map(|it| (it >> id_shift & 0x7f) as u8),
            config: protocol.map(|it| self.config(&name, it, &registers)).transpose()?,
            name,
        })
    }

    fn config(
        &mut self,
        name: &str,
        protocol: Protocol,
        registers: &Section,
    ) -> Result<Config, Error> {
        let mut config = Config::new(protocol);
        for &register in config.protocol.registers() {
            match (registers.number(register)?, config.register(register)) {
                (Some(value), Some(slot)) => *slot = value,
                // The format lets a unit that does not speculate leave this one out.
                (None, Some(default)) if register != "TRCIDR8" => {
                    self.warn(format!("{name} has no {register}; {default:#x} is assumed"));
                }
                _ => {}
            }
        }
        Ok(config)
    }
}

/// `kind` is a core, such as `Cortex-M33`, or an architecture, such as `ARMv8.1-M`.
fn profile(kind: &str) -> Profile {
    let kind = kind.to_ascii_uppercase().replace(['-', '_', ' '], "");
    match (kind.strip_prefix("CORTEXM"), kind.strip_prefix("ARM")) {
        (Some("0" | "0+" | "0PLUS" | "1" | "3" | "4" | "4F" | "7"), _) => Profile::M7,
        (Some(_), _) => Profile::M8,
        (_, Some("V6M" | "V7M" | "V7EM")) => Profile::M7,
        (_, Some(architecture)) if architecture.contains('M') => Profile::M8,
        _ => Profile::A,
    }
}
