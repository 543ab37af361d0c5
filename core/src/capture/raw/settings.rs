//! What the user says about a raw dump, and the defaults for the rest.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::capture::snapshot::parse_number;
use crate::capture::{InstrumentationSource, Port};
use crate::image::Placement;
use crate::protocol::{AnyProtocol, Core, Protocol, RawProtocol, Unit, instrumentation};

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
        let table = self.protocol.table();
        for Register { name, value } in &self.registers {
            let (is_known, known, bits) = match table {
                AnyProtocol::Instructions(it) => {
                    (it.has_register(name), it.registers.join(", "), it.register_bits)
                }
                AnyProtocol::Instrumentation(it) => {
                    (it.control_register == name, it.control_register.into(), 32)
                }
            };
            if !is_known {
                return Err(format!("--reg {name}: this protocol's registers are {known}"));
            } else if value.unbounded_shr(bits) != 0 {
                return Err(format!("--reg {name}: {value:#x} is wider than {bits} bits"));
            }
        }
        if let AnyProtocol::Instructions(Protocol { coresight: None, name, .. }) = table
            && (self.framed() || self.core.is_some() || !self.trace_ids.is_empty())
        {
            return Err(format!("{name} has no frames, trace ids or core profile"));
        }
        let mut taken = self.ids();
        for source in self.neighbours() {
            let (name, id) = (source.protocol.control_register, source.trace_id.unwrap_or(0));
            if !self.framed() {
                return Err(format!(
                    "--reg {name}: only frames hold a second source; add --frames"
                ));
            } else if !(1..0x70).contains(&id) || taken.contains(&id) {
                return Err(format!(
                    "--reg {name}: bits 16 to 22 must hold a trace id of its own, from 0x1 to 0x6f"
                ));
            }
            taken.push(id);
        }
        let (first, last) = if self.framed() { (1, 0x6f) } else { (0, 0x7f) };
        match self.ids().iter().find(|id| !(first..=last).contains(*id)) {
            Some(id) => Err(format!("trace id {id:#x} is not from {first:#x} to {last:#x}")),
            None => Ok(()),
        }
    }

    pub(super) fn framed(&self) -> bool {
        self.frames || self.port.is_some()
    }

    pub(super) fn register(&self, name: &str) -> Option<u64> {
        self.registers.iter().rfind(|it| it.name == name).map(|it| it.value)
    }

    pub(super) fn ids(&self) -> Vec<u8> {
        let by_register = match self.protocol.table() {
            AnyProtocol::Instructions(it) => {
                it.coresight.and_then(|it| self.register(it.id_register)).map(|it| it as u8 & 0x7f)
            }
            AnyProtocol::Instrumentation(it) => {
                let id = |control| instrumentation::trace_id(control as u32);
                self.register(it.control_register).map(id).filter(|&id| id != 0)
            }
        };
        (0..=u8::MAX).filter(|id| self.trace_ids.contains(id) || by_register == Some(*id)).collect()
    }

    /// The ITM and STM that share the instruction trace's frames, if their registers are given.
    pub(super) fn neighbours(&self) -> Vec<InstrumentationSource> {
        let AnyProtocol::Instructions(_) = self.protocol.table() else { return Vec::new() };
        let source = |protocol: &'static instrumentation::InstrumentationProtocol| {
            let control = self.register(protocol.control_register)? as u32;
            let (parser, trace_id) =
                ((protocol.parser)(control, false), instrumentation::trace_id(control));
            Some(InstrumentationSource { protocol, parser, trace_id: Some(trace_id), cpu: None })
        };
        instrumentation::ALL.into_iter().filter_map(source).collect()
    }

    pub(super) fn unit(&self, protocol: &Protocol, placed: &[Placement]) -> Unit {
        let by_image = || match placed.iter().find_map(|it| it.image.m_profile()) {
            None => Core::A,
            Some(7) => Core::V7M,
            Some(_) => Core::V8M,
        };
        let core = self.core.unwrap_or_else(by_image);
        (protocol.unit)(core, &mut |name, _| self.register(name))
    }
}
