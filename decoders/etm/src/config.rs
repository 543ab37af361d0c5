//! How a trace unit was built and programmed.

/// The generations of Arm's instruction trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// ETMv3.
    Etm3,
    /// Program Flow Trace, from a PTM.
    Ptm,
    /// ETMv4.
    Etm4,
    /// Armv9's Embedded Trace Extension.
    Ete,
}

impl Protocol {
    /// Its own of these values. Unlike a match in another crate, this cannot overlook a generation.
    #[doc(hidden)]
    pub fn select<T>(self, [etm3, ptm, etm4, ete]: [T; 4]) -> T {
        match self {
            Self::Etm3 => etm3,
            Self::Ptm => ptm,
            Self::Etm4 => etm4,
            Self::Ete => ete,
        }
    }
}

/// The core's architecture profile. R traces like A.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// Cortex-A, Cortex-R and Neoverse.
    #[default]
    A,
    /// Armv6-M and Armv7-M.
    M7,
    /// Armv8-M.
    M8,
}

impl Profile {
    /// The version of the architecture, if this is the M profile.
    #[doc(hidden)]
    pub fn m_version(self) -> Option<u8> {
        match self {
            Self::A => None,
            Self::M7 => Some(7),
            Self::M8 => Some(8),
        }
    }
}

/// All that decoding needs to know about a trace unit. Each protocol reads only its own registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Its generation.
    pub protocol: Protocol,
    /// That of the traced core.
    pub profile: Profile,
    /// ETMv4 and ETE: the options that were switched on.
    pub trcconfigr: u32,
    /// ETMv4 and ETE: the features that it has.
    pub trcidr0: u32,
    /// ETMv4 and ETE: its version.
    pub trcidr1: u32,
    /// ETMv4 and ETE: the sizes of its fields.
    pub trcidr2: u32,
    /// ETMv4 and ETE: how deep it speculates.
    pub trcidr8: u32,
    /// ETMv3 and PTM: the options that were switched on.
    pub etmcr: u32,
    /// ETMv3 and PTM: the features that it has.
    pub etmccer: u32,
    /// ETMv3 and PTM: its version.
    pub etmidr: u32,
    /// ETMv4 and ETE: whether the host's kernel is known to run at EL2, so that EL1 is a guest's.
    #[doc(hidden)]
    pub host_at_el2: bool,
}

impl Config {
    /// A typical unit with no option switched on and no speculation: 32-bit context ids and VMIDs
    /// for ETMv4 and ETE; ETMv3.5 and PTM 1.1.
    pub fn new(protocol: Protocol) -> Self {
        let ete = protocol == Protocol::Ete;
        Self {
            protocol,
            profile: Profile::A,
            trcconfigr: 0,
            trcidr0: 0x2800_0ea1,
            trcidr1: if ete { 0x4100_fff0 } else { 0x4100_f420 },
            trcidr2: if ete { 0xc000_1088 } else { 0x0000_1088 },
            trcidr8: 0,
            etmcr: 0,
            // Timestamps are 64 bits of plain binary.
            etmccer: if protocol == Protocol::Ptm { 0x34c0_1ac2 } else { 0x3440_08f2 },
            etmidr: if protocol == Protocol::Ptm { 0x411c_f312 } else { 0x410c_f250 },
            host_at_el2: false,
        }
    }

    /// The register with this name, in any letter case, if decoding depends on it.
    #[doc(hidden)]
    pub fn register(&mut self, name: &str) -> Option<&mut u32> {
        Some(match name.to_ascii_uppercase().as_str() {
            "TRCCONFIGR" => &mut self.trcconfigr,
            "TRCIDR0" => &mut self.trcidr0,
            "TRCIDR1" => &mut self.trcidr1,
            "TRCIDR2" => &mut self.trcidr2,
            "TRCIDR8" => &mut self.trcidr8,
            "ETMCR" => &mut self.etmcr,
            "ETMCCER" => &mut self.etmccer,
            "ETMIDR" => &mut self.etmidr,
            _ => return None,
        })
    }

    /// ETMv3 and PTM: whether the trace counts cycles.
    pub(crate) fn is_cycle_accurate(&self) -> bool {
        self.etmcr >> 12 & 1 != 0
    }

    /// Whether the trace holds timestamps.
    #[doc(hidden)]
    pub fn has_timestamps(&self) -> bool {
        match self.protocol {
            Protocol::Etm3 | Protocol::Ptm => self.etmcr >> 28 & 1 != 0,
            Protocol::Etm4 | Protocol::Ete => self.trcconfigr >> 11 & 1 != 0,
        }
    }
}
