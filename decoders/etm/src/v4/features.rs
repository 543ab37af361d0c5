//! What the registers mean for ETMv4 and ETE trace.

use auxtrace_flow::Rules;

use crate::{Config, Profile, Protocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnitFeatures {
    pub ete: bool,
    pub profile: Profile,
    pub timestamps: bool,
    pub return_stack: bool,
    /// Whether `WFI` and `WFE` get atoms.
    pub waits: bool,
    /// Whether loads and stores get atoms too, as they do for data trace.
    pub load_store_atoms: bool,
    pub conditional_trace: bool,
    pub q_elements: bool,
    /// Whether cycle count packets commit elements.
    pub cycles_commit: bool,
    /// Whether Transaction Start counts in commits.
    pub transaction_is_p0: bool,
    pub max_speculation: u32,
    pub context_id_bytes: usize,
    pub vmid_bytes: usize,
}

impl UnitFeatures {
    pub fn of(config: &Config) -> Self {
        let field = |register: u32, low: u32, width: u32| register >> low & ((1 << width) - 1);
        let bit = |register, index| field(register, index, 1) != 0;
        let ete = config.protocol == Protocol::Ete;
        let id_bytes = |low| match field(config.trcidr2, low, 5) {
            size @ (1 | 2 | 4) => size as usize,
            _ => 0,
        };
        Self {
            ete,
            profile: config.profile,
            timestamps: config.has_timestamps(),
            return_stack: bit(config.trcconfigr, 12),
            // The bit is reserved before ETMv4.3.
            waits: bit(config.trcidr2, 31) && (ete || field(config.trcidr1, 4, 4) >= 3),
            load_store_atoms: !ete && field(config.trcconfigr, 1, 2) != 0,
            conditional_trace: !ete && field(config.trcconfigr, 8, 3) != 0,
            q_elements: field(config.trcidr0, 15, 2) != 0,
            cycles_commit: !bit(config.trcidr0, 29),
            transaction_is_p0: !bit(config.trcidr0, 30),
            max_speculation: config.trcidr8,
            context_id_bytes: id_bytes(5),
            vmid_bytes: id_bytes(10),
        }
    }

    pub fn rules(&self) -> Rules {
        Rules::Arm { waits: self.waits, data_barriers: false, return_stack: self.return_stack }
    }
}
