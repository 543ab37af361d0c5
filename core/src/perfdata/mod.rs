//! The perf.data format: a [`PerfReader`] and a [`PerfWriter`] over the same typed records.

#[cfg(target_endian = "big")]
compile_error!("perf.data structures are read in place, which needs a little-endian host");

mod attr;
mod auxtrace_info;
mod bytes;
mod compressed;
mod cs_etm;
mod error;
mod features;
mod framing;
pub(crate) mod generic;
mod header;
mod index;
mod intel_pt;
mod reader;
mod record;
mod records;
mod sample_id;
#[cfg(test)]
mod tests;
mod writer;

pub use attr::{Attr, RecordedEvent, attr_flag, branch_sample_type, sample_type};
pub use auxtrace_info::AuxtraceInfo;
pub(crate) use compressed::{decompress_trace, decompression_limit};
pub use cs_etm::{CsEtmCpu, CsEtmInfo, CsEtmRegisters, Etm3Registers, Etm4Registers};
pub use error::Error;
pub use features::{Features, feature};
pub use framing::Stop;
pub use intel_pt::IntelPtInfo;
pub use reader::PerfReader;
pub use record::*;
pub use records::Records;
pub use sample_id::SampleId;
pub use writer::PerfWriter;

/// A pid, tid or CPU of -1: none in particular.
pub const NONE: u32 = u32::MAX;
