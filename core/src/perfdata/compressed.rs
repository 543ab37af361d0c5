//! COMPRESSED and COMPRESSED2 records. Together they form one zstd stream of ordinary records,
//! any of which may span two of them.

use std::io::Read;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::bytes::Fields;
use super::framing::RecordParts;
use super::{Error, RecordHeader, kind};

/// A file may expand to this many times its size, plus [`DECOMPRESSED_ALLOWANCE`].
const MAX_COMPRESSION_RATIO: u64 = 256;

/// The bytes that any file may expand to, however small it is.
const DECOMPRESSED_ALLOWANCE: u64 = 64 << 20;

/// The most that the compressed parts of a file may expand to.
pub(crate) fn decompression_limit(file_size: usize) -> u64 {
    DECOMPRESSED_ALLOWANCE + MAX_COMPRESSION_RATIO * file_size as u64
}

/// Unpacks an AUXTRACE payload, if simpleperf compressed it.
/// A damaged one gives what comes before the damage. `used` counts towards `limit`.
pub(crate) fn decompress_trace(
    payload: &[u8],
    used: &mut u64,
    limit: u64,
) -> Result<Option<Vec<u8>>, Error> {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let compressed = Some(payload).filter(|payload| payload.starts_with(&ZSTD_MAGIC));
    let Some(Ok(decoder)) = compressed.map(zstd::Decoder::with_buffer) else {
        return Ok(None);
    };
    let mut trace = Vec::new();
    // What is missing after an error shows as AUX records that lack their data.
    let _ = decoder.take(limit.saturating_sub(*used) + 1).read_to_end(&mut trace);
    *used += trace.len() as u64;
    if *used > limit { Err(Error::DecompressedTooLarge(limit)) } else { Ok(Some(trace)) }
}

/// How much is unpacked at a time.
const STEP: usize = 128 << 10;

/// Unpacks the stream a little at a time, so that memory does not grow with it.
pub(super) struct Inflater<'a> {
    decoder: Option<Decoder<'static>>,
    input: &'a [u8],
    /// Whether the decoder may have more to give without more input.
    pending: bool,
    output: Vec<u8>,
    /// How much of `output` has been handed out.
    taken: usize,
    total: u64,
    limit: u64,
    corrupt: bool,
}

impl<'a> Inflater<'a> {
    pub fn new(file_size: usize) -> Self {
        Self {
            decoder: None,
            input: &[],
            pending: false,
            output: Vec::new(),
            taken: 0,
            total: 0,
            limit: decompression_limit(file_size),
            corrupt: false,
        }
    }

    /// Takes the body of the next compressed record.
    pub fn feed(&mut self, kind: u32, body: &'a [u8]) {
        let mut fields = Fields(body);
        let size = if kind == kind::COMPRESSED2 { fields.get() } else { Some(body.len() as u64) };
        match size.and_then(|size| fields.bytes(size)) {
            Some(input) => (self.input, self.pending) = (input, true),
            None => self.corrupt = true,
        }
        if self.decoder.is_none() {
            self.decoder = Decoder::new().ok();
        }
    }

    /// Unpacks until a whole record is there, or the input is used up.
    #[inline]
    pub fn has_record(&mut self) -> Result<bool, Error> {
        while !self.corrupt {
            let unread = &self.output[self.taken..];
            match RecordHeader::parse(unread).map(|header| header.record_size()) {
                Some(..RecordHeader::SIZE) => self.corrupt = true,
                Some(size) if size <= unread.len() => return Ok(true),
                _ if self.pending => self.step()?,
                _ => break,
            }
        }
        Ok(false)
    }

    /// The record that [`has_record`](Self::has_record) found.
    pub fn take_record(&mut self) -> RecordParts<'_> {
        let unread = &self.output[self.taken..];
        let header = RecordHeader::parse(unread).expect("a whole record is there");
        self.taken += header.record_size();
        (header, &unread[RecordHeader::SIZE..header.record_size()], &[])
    }

    pub fn is_corrupt(&self) -> bool {
        self.corrupt
    }

    pub fn is_inside_record(&self) -> bool {
        self.taken < self.output.len()
    }

    fn step(&mut self) -> Result<(), Error> {
        self.output.drain(..self.taken);
        self.taken = 0;
        self.output.reserve(STEP);
        let before = self.output.len();
        let mut input = InBuffer::around(self.input);
        let mut output = OutBuffer::around_pos(&mut self.output, before);
        let result = self.decoder.as_mut().map(|decoder| decoder.run(&mut input, &mut output));
        self.corrupt = !matches!(result, Some(Ok(_)));
        self.input = &self.input[input.pos()..];
        self.pending = !self.input.is_empty() || self.output.len() == self.output.capacity();
        self.total += (self.output.len() - before) as u64;
        if self.total > self.limit { Err(Error::DecompressedTooLarge(self.limit)) } else { Ok(()) }
    }
}
