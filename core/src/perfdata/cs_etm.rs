//! AUXTRACE_INFO for `cs_etm`.

use super::Error;
use super::bytes::{Fields, Put};

const ETM3_MAGIC: u64 = 0x3030_3030_3030_3030;
const ETM4_MAGIC: u64 = 0x4040_4040_4040_4040;
const ETE_MAGIC: u64 = 0x5050_5050_5050_5050;

/// How each CPU's CoreSight trace unit was set up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsEtmInfo {
    /// 0 has no ETE and no TS_SOURCE. 2 is laid out as 1, but says that HW_ID records override
    /// the trace ids; perf 6.1 refuses it.
    pub version: u64,
    pub pmu_type: u32,
    pub snapshot: bool,
    pub cpus: Vec<CsEtmCpu>,
}

/// One CPU's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CsEtmCpu {
    pub cpu: u32,
    pub registers: CsEtmRegisters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CsEtmRegisters {
    /// ETMv3 or PTM.
    Etm3(Etm3Registers),
    /// ETMv4 or ETE.
    Etm4(Etm4Registers),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Etm3Registers {
    pub etmcr: u32,
    pub etmtraceidr: u32,
    pub etmccer: u32,
    pub etmidr: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Etm4Registers {
    pub trcconfigr: u32,
    pub trctraceidr: u32,
    pub trcidr0: u32,
    pub trcidr1: u32,
    pub trcidr2: u32,
    pub trcidr8: u32,
    pub trcauthstatus: u32,
    /// Only ETE has it.
    pub trcdevarch: Option<u32>,
    /// 1 if timestamps come from the virtual counter, -1 if unknown. Old recorders omit it.
    pub ts_source: Option<i32>,
}

impl CsEtmInfo {
    pub(super) fn parse(mut fields: Fields) -> Result<Self, Error> {
        const MALFORMED: Error = Error::Malformed("cs_etm header");
        let [version, pmu_and_cpus, snapshot] = fields.get::<[u64; 3]>().ok_or(MALFORMED)?;
        if version > 2 {
            return Err(Error::CsEtmVersion(version));
        }
        let cpus = (0..pmu_and_cpus as u32).map(|_| CsEtmCpu::parse(version, &mut fields));
        Ok(Self {
            version,
            pmu_type: (pmu_and_cpus >> 32) as u32,
            snapshot: snapshot != 0,
            cpus: cpus.collect::<Option<_>>().ok_or(MALFORMED)?,
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let pmu_and_cpus = u64::from(self.pmu_type) << 32 | self.cpus.len() as u64;
        out.put([self.version, pmu_and_cpus, self.snapshot.into()]);
        for cpu in &self.cpus {
            cpu.encode(self.version, out);
        }
    }
}

impl CsEtmCpu {
    fn parse(version: u64, fields: &mut Fields) -> Option<Self> {
        let [magic, cpu] = fields.get::<[u64; 2]>()?;
        let count: u64 = match (version, magic) {
            (0, ETM3_MAGIC) => 4,
            (0, _) => 7,
            _ => fields.get()?,
        };
        let mut block = Fields(fields.bytes(count.checked_mul(8)?)?);
        let mut word = || block.get::<u64>().map(|word| word as u32);
        let registers = match magic {
            ETM3_MAGIC => CsEtmRegisters::Etm3(Etm3Registers {
                etmcr: word()?,
                etmtraceidr: word()?,
                etmccer: word()?,
                etmidr: word()?,
            }),
            ETM4_MAGIC | ETE_MAGIC => CsEtmRegisters::Etm4(Etm4Registers {
                trcconfigr: word()?,
                trctraceidr: word()?,
                trcidr0: word()?,
                trcidr1: word()?,
                trcidr2: word()?,
                trcidr8: word()?,
                trcauthstatus: word()?,
                trcdevarch: if magic == ETE_MAGIC { Some(word()?) } else { None },
                ts_source: word().map(u32::cast_signed),
            }),
            _ => return None,
        };
        Some(Self { cpu: cpu.try_into().ok()?, registers })
    }

    fn encode(&self, version: u64, out: &mut Vec<u8>) {
        let (magic, words) = match self.registers {
            CsEtmRegisters::Etm3(r) => {
                (ETM3_MAGIC, vec![r.etmcr, r.etmtraceidr, r.etmccer, r.etmidr])
            }
            CsEtmRegisters::Etm4(r) => {
                let mut words = vec![r.trcconfigr, r.trctraceidr];
                words.extend([r.trcidr0, r.trcidr1, r.trcidr2, r.trcidr8, r.trcauthstatus]);
                let trcdevarch = r.trcdevarch.filter(|_| version > 0);
                words.extend(trcdevarch);
                words.extend(r.ts_source.filter(|_| version > 0).map(i32::cast_unsigned));
                (if trcdevarch.is_some() { ETE_MAGIC } else { ETM4_MAGIC }, words)
            }
        };
        out.put([magic, self.cpu.into()]);
        out.put_if(version > 0, words.len() as u64);
        words.into_iter().for_each(|word| out.put(u64::from(word)));
    }
}
