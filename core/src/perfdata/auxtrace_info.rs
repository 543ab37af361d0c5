//! AUXTRACE_INFO: what kind of trace a file holds, and how its hardware was set up.

use super::bytes::{Fields, Put};
use super::{CsEtmInfo, Error, IntelPtInfo};

const INTEL_PT: u32 = 1;
const CS_ETM: u32 = 3;

/// The kinds of trace that can be decoded. Any other is an [`Error::OtherAuxFormat`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AuxtraceInfo {
    IntelPt(IntelPtInfo),
    CsEtm(CsEtmInfo),
}

impl AuxtraceInfo {
    /// The `type` of the event that traced.
    pub fn pmu_type(&self) -> u32 {
        match self {
            Self::IntelPt(info) => info.pmu_type,
            Self::CsEtm(info) => info.pmu_type,
        }
    }

    /// Whether the buffers were rings, of which only snapshots were saved.
    pub fn is_snapshot(&self) -> bool {
        match self {
            Self::IntelPt(info) => info.snapshot,
            Self::CsEtm(info) => info.snapshot,
        }
    }

    pub(super) fn parse(body: &[u8]) -> Result<Self, Error> {
        const MALFORMED: Error = Error::Malformed("AUXTRACE_INFO record");
        let mut fields = Fields(body);
        let [kind, _] = fields.get::<[u32; 2]>().ok_or(MALFORMED)?;
        let other = match kind {
            INTEL_PT => {
                return IntelPtInfo::parse(fields).map(Self::IntelPt).ok_or(MALFORMED);
            }
            CS_ETM => return CsEtmInfo::parse(fields).map(Self::CsEtm),
            2 => "Intel BTS branch records".into(),
            4 => "Arm SPE samples".into(),
            5 => "s390 CPU-MF samples".into(),
            6 => "HiSilicon PTT trace".into(),
            _ => format!("AUX data of unknown type {kind}"),
        };
        Err(Error::OtherAuxFormat(other))
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::IntelPt(info) => {
                out.put([INTEL_PT, 0]);
                info.encode(out);
            }
            Self::CsEtm(info) => {
                out.put([CS_ETM, 0]);
                info.encode(out);
            }
        }
    }
}
