//! Where one record ends and the next begins.

use super::bytes::Fields;
use super::{RecordHeader, kind};

/// Why a file's records end before they should.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The file ends too soon.
    Cut,
    /// What comes next is not a record, and nothing says where the next one starts.
    Corrupt,
}

/// A record's header, its body, and the bytes after it that also belong to it.
pub(super) type RecordParts<'a> = (RecordHeader, &'a [u8], &'a [u8]);

/// Takes one record off the front of `rest`.
pub(super) fn frame<'a>(rest: &mut &'a [u8]) -> Result<RecordParts<'a>, Stop> {
    let header = RecordHeader::parse(rest).ok_or(Stop::Cut)?;
    if header.record_size() < RecordHeader::SIZE {
        return Err(Stop::Corrupt);
    }
    let body = &rest.split_off(..header.record_size()).ok_or(Stop::Cut)?[RecordHeader::SIZE..];
    let payload;
    (payload, *rest) =
        rest.split_at(payload_size(header.kind, body).min(rest.len() as u64) as usize);
    Ok((header, body, payload))
}

pub(super) fn payload_size(kind: u32, body: &[u8]) -> u64 {
    match kind {
        kind::AUXTRACE => Fields(body).get().unwrap_or(0),
        kind::TRACING_DATA => Fields(body).get::<u32>().map_or(0, u64::from),
        _ => 0,
    }
}
