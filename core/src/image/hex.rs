//! Intel HEX and Motorola S-records, in which firmware is kept for flashing.

use std::path::PathBuf;

use super::binary_file::BinaryFile;
use super::elf::{CodeSegment, Headers};
use super::{Image, ImageKind, Unusable};
use crate::file::Bytes;

/// Bytes, and the address of the first.
type DataRecord = (u64, Vec<u8>);

/// Whether the file begins with a record of either format.
pub(crate) fn is_hex(file: &[u8]) -> bool {
    let (text, ..) = encoding_rs::UTF_8.decode(&file[..file.len().min(4096)]);
    let digits = text.trim_start().strip_prefix([':', 'S', 's']).and_then(|it| it.get(..9));
    digits.is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

impl Image {
    /// All its bytes are code, at the addresses that its records give.
    pub(super) fn of_hex(path: PathBuf, file: Bytes) -> Result<Self, Unusable> {
        let mut records = records(&encoding_rs::UTF_8.decode(&file).0).map_err(Unusable::BadHex)?;
        records.retain(|(_, bytes)| !bytes.is_empty());
        records.sort_by_cached_key(|(address, _)| *address);
        let base = records.first().ok_or(Unusable::NoCode)?.0;
        let (mut headers, mut code) = (Headers { base, ..Headers::default() }, Vec::new());
        for (address, bytes) in records {
            if headers.code.last().is_none_or(|last| last.address + last.size < address) {
                headers.code.push(CodeSegment { address, offset: code.len() as u64, size: 0 });
            }
            let segment = headers.code.last_mut().expect("there is one by now");
            let known = &code[(segment.offset + address - segment.address) as usize..];
            if let Some(at) = known.iter().zip(&bytes).position(|(old, new)| old != new) {
                let at = address + at as u64;
                return Err(Unusable::BadHex(format!(
                    "two records differ about the byte at {at:#x}"
                )));
            }
            let new = bytes.get(known.len()..).unwrap_or_default();
            segment.size += new.len() as u64;
            code.extend_from_slice(new);
        }
        let kind = ImageKind::Flat { files: vec![path.clone()] };
        Ok(Self::new(BinaryFile { path, headers, bytes: file }, code.into(), kind))
    }
}

fn records(text: &str) -> Result<Vec<DataRecord>, String> {
    let (mut records, mut upper, mut is_cut) = (Vec::new(), 0, false);
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        // DOS ends a file with Ctrl-Z.
        let line =
            line.trim_matches(|it: char| it.is_whitespace() || it == '\x1a').to_ascii_uppercase();
        let bad = |error: &dyn std::fmt::Display| format!("line {number}: {error}");
        if line.starts_with(':') {
            use ihex::Record::*;
            let record = line.parse().map_err(|error: ihex::ReaderError| bad(&error))?;
            is_cut = record != EndOfFile;
            match record {
                Data { offset, value } => records.push((upper + u64::from(offset), value)),
                ExtendedSegmentAddress(segment) => upper = u64::from(segment) << 4,
                ExtendedLinearAddress(high) => upper = u64::from(high) << 16,
                EndOfFile => upper = 0,
                StartSegmentAddress { .. } | StartLinearAddress(_) => {}
            }
        } else if !line.is_ascii() {
            return Err(bad(&"it is no record"));
        } else if !line.is_empty() && !line.starts_with("S0") {
            // The header, S0, is passed over: the crate panics unless it is UTF-8.
            use srec::Record::*;
            match line.parse().map_err(|error: srec::ReaderError| bad(&error))? {
                S1(it) => records.push((it.address.0.into(), it.data)),
                S2(it) => records.push((it.address.0.into(), it.data)),
                S3(it) => records.push((it.address.0.into(), it.data)),
                _ => {}
            }
        }
    }
    if is_cut { Err("it is cut short, with no end-of-file record".into()) } else { Ok(records) }
}
