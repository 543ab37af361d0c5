//! Why perf.data cannot be read.

/// Why a perf.data file, or one of its records, cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is not a perf.data file: it does not start with PERFILE2")]
    NotPerfData,
    #[error("it was recorded on a big-endian machine, which is not supported; use perf there")]
    BigEndian,
    #[error("it is in the format of perf before Linux 3.4; record it again with a newer perf")]
    Ancient,
    #[error("its {0} is cut short or corrupt; copy or record it again")]
    Malformed(&'static str),
    #[error("it holds {0}, not CoreSight ETM or Intel PT trace; decode it with perf")]
    OtherAuxFormat(String),
    #[error("its cs_etm header has version {0}, and only 0 to 2 are known; try a newer release")]
    CsEtmVersion(u64),
    #[error(
        "its compressed records expand past the limit of {0} bytes for a file of its size; \
         record it again without -z"
    )]
    DecompressedTooLarge(u64),
}
