//! How the trace unit is built and programmed.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Etm3,
    Ptm,
    /// With none of the options.
    Etm4,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub protocol: Protocol,
    pub cycle_accurate: bool,
    /// Direct branches get addresses too.
    pub broadcast: bool,
    /// 0 to 3, for 0, 1, 2 or 4 bytes.
    pub context_id_size: u32,
    pub timestamps: bool,
    /// 64 bits of binary, in place of 48 of Gray code.
    pub long_timestamps: bool,
    /// A short address can have exception information. Always so in PTM.
    pub alternative_encoding: bool,
    /// Only in PTM.
    pub return_stack: bool,
    /// Only in ETMv3.
    pub data: bool,
    /// Avoids what OpenCSD gets wrong: a cancelled atom that directly follows another atom, and
    /// a `BLX` to A32 that fails its condition.
    pub for_opencsd: bool,
}

impl Options {
    pub fn random(protocol: Protocol, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut one_in = |odds: u8| random.u8(..odds) == 0 && protocol != Protocol::Etm4;
        Self {
            protocol,
            cycle_accurate: one_in(2),
            broadcast: one_in(5),
            context_id_size: u32::from(one_in(2)) << 1 | u32::from(one_in(2)),
            timestamps: one_in(2),
            long_timestamps: one_in(2),
            alternative_encoding: one_in(2) || protocol == Protocol::Ptm,
            return_stack: one_in(2) && protocol == Protocol::Ptm,
            data: one_in(4) && protocol == Protocol::Etm3,
            for_opencsd: false,
        }
    }

    /// By the names that a snapshot gives them.
    pub fn registers(&self) -> Vec<(&'static str, u32)> {
        let bit = |set: bool, number: u32| u32::from(set) << number;
        let etmidr = match self.protocol {
            Protocol::Etm3 => 0x410c_f250 | bit(self.alternative_encoding, 20),
            Protocol::Ptm => 0x411c_f312,
            Protocol::Etm4 => {
                return vec![
                    ("TRCCONFIGR", 1),
                    ("TRCTRACEIDR", 0x10),
                    ("TRCIDR0", 0x2800_0ea1),
                    ("TRCIDR1", 0x4100_f403),
                    ("TRCIDR2", 0x488),
                    ("TRCIDR8", 0),
                ];
            }
        };
        let etmcr = bit(self.data, 2)
            | bit(self.data, 3)
            | bit(self.broadcast, 8)
            | bit(self.cycle_accurate, 12)
            | self.context_id_size << 14
            | bit(self.timestamps, 28)
            | bit(self.return_stack, 29);
        let etmccer = 0x04c0_0000 | bit(self.long_timestamps, 28) | bit(self.long_timestamps, 29);
        vec![("ETMCR", etmcr), ("ETMCCER", etmccer), ("ETMIDR", etmidr), ("ETMTRACEIDR", 0x10)]
    }
}
