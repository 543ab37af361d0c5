//! What the user says about a raw dump, and the defaults for the rest.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::capture::Port;
use crate::capture::snapshot::parse_number;
use crate::image::Placement;
use crate::protocol::{Core, RawProtocol, Unit};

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
        let protocol = self.protocol.table();
        for Register { name, value } in &self.registers {
            let bits = protocol.register_bits;
            if !protocol.has_register(name) {
                let known = protocol.registers.join(", ");
                return Err(format!("--reg {name}: this protocol's registers are {known}"));
            } else if value.unbounded_shr(bits) != 0 {
                return Err(format!("--reg {name}: {value:#x} is wider than {bits} bits"));
            }
        }
        let needs_coresight = self.framed() || self.core.is_some() || !self.trace_ids.is_empty();
        if needs_coresight && protocol.coresight.is_none() {
            return Err(format!("{} has no frames, trace ids or core profile", protocol.name));
        }
        match self.ids().iter().find(|id| !(1..0x70).contains(*id)) {
            Some(id) if self.framed() => Err(format!("trace id {id:#x} is not from 0x1 to 0x6f")),
            _ => Ok(()),
        }
    }

    pub(super) fn framed(&self) -> bool {
        self.frames || self.port.is_some()
    }

    fn register(&self, name: &str) -> Option<u64> {
        self.registers.iter().rfind(|it| it.name == name).map(|it| it.value)
    }

    pub(super) fn ids(&self) -> Vec<u8> {
        let register = self.protocol.table().coresight.and_then(|it| self.register(it.id_register));
        let mut ids = self.trace_ids.clone();
        ids.extend(register.map(|value| value as u8 & 0x7f));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub(super) fn unit(&self, placed: &[Placement]) -> Unit {
        let by_image = || match placed.iter().find_map(|it| it.image.m_profile()) {
            None => Core::A,
            Some(7) => Core::V7M,
            Some(_) => Core::V8M,
        };
        let core = self.core.unwrap_or_else(by_image);
        (self.protocol.table().unit)(core, &mut |name, _| self.register(name))
    }
}
