//! The CoreSight formatter's frames, in which several sources share one buffer.
//!
//! A frame has 15 bytes of content and a byte of flags, one for each even byte. An even byte with
//! bit 0 set changes the trace id; if its flag is set, only after the next byte. Any other even
//! byte is data, and its flag is its bit 0. Odd bytes are always data.

mod vector;

use std::collections::BTreeMap;

/// The size of a frame.
#[doc(hidden)]
pub const FRAME: usize = 16;
/// The bytes of content in a frame.
#[doc(hidden)]
pub const CONTENT: usize = 15;
/// What Linux writes over a frame where trace was lost.
const BARRIER: u128 = 0x7fff_ffff_7fff_ffff_7fff_ffff_7fff_ffff;
/// Bit 0 of each even byte.
const ID_BITS: u128 = 0x0001_0001_0001_0001_0001_0001_0001_0001;

/// Each flag, moved to bit 0 of its byte.
static SPREAD: [u128; 256] = {
    let mut table = [0; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (flags, bit) = (index / 8, index % 8);
        table[flags] |= (flags as u128 >> bit & 1) << (16 * bit);
        index += 1;
    }
    table
};

/// The trace under each id in `frames`, which hold no trace port's sync words.
///
/// Data before the first id, and padding, are left out. It stops at a barrier, which Linux writes
/// where trace was lost, and also gives the frames after that: decode them afresh.
///
/// ```
/// // Id 0x10, three bytes of data, and then the null id.
/// let frame = [0x21, 7, 8, 9, 0x01, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
/// let barrier = [0xff, 0xff, 0xff, 0x7f].repeat(4);
/// let frames = [&frame[..], &barrier, &frame].concat();
/// let (sources, rest) = auxtrace_etm::frames::split(&frames);
/// assert_eq!((sources, rest), ([(0x10, vec![7, 8, 9])].into(), &frame[..]));
/// ```
pub fn split(frames: &[u8]) -> (BTreeMap<u8, Vec<u8>>, &[u8]) {
    let (mut unpacked, mut sources) = (Unpacked::default(), BTreeMap::<u8, Vec<u8>>::new());
    let done = unpacked.unpack(frames, 0, &mut None);
    for (piece, data) in unpacked.pieces().filter(|(_, data)| !data.is_empty()) {
        if let Some(id) = piece.id.filter(|&id| !is_padding(id)) {
            sources.entry(id).or_default().extend(data);
        }
    }
    (sources, frames.get(done + FRAME..).unwrap_or_default())
}

/// Whether data under this id only fills frames: the null id, flush responses and triggers.
#[doc(hidden)]
pub fn is_padding(id: u8) -> bool {
    matches!(id, 0 | 0x7b | 0x7d)
}

/// The start of some data with one owner and no id byte in it. It lasts until the next piece.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct IdSpan {
    /// None for data before the first id.
    pub id: Option<u8>,
    /// Where it starts in the unpacked data.
    pub start: usize,
    /// Where it starts in the frames.
    pub offset: usize,
}

/// Where in the frames a piece's byte is, given where the piece starts and the byte's index in it.
#[doc(hidden)]
pub fn offset_in_piece(start: usize, index: usize) -> usize {
    start + index + (start % FRAME + index) / CONTENT
}

/// The id in force after `frames`, if they name one.
#[doc(hidden)]
pub fn last_id(frames: &[u8]) -> Option<u8> {
    frames.iter().step_by(2).rfind(|&byte| byte & 1 != 0).map(|byte| byte >> 1)
}

/// The data of some frames, with the ids and flags taken out. Reuse it, to keep its memory.
#[derive(Debug, Default)]
#[doc(hidden)]
pub struct Unpacked {
    /// Longer than the data, so that whole vectors can be stored.
    buffer: Vec<u8>,
    len: usize,
    pieces: Vec<IdSpan>,
}

#[doc(hidden)]
impl Unpacked {
    pub fn clear(&mut self) {
        self.len = 0;
        self.pieces.clear();
    }

    pub fn data(&self) -> &[u8] {
        &self.buffer[..self.len]
    }

    /// Each piece, with its data.
    pub fn pieces(&self) -> impl Iterator<Item = (IdSpan, &[u8])> {
        let ends = self.pieces.iter().skip(1).map(|piece| piece.start).chain([self.len]);
        self.pieces.iter().zip(ends).map(|(piece, end)| (*piece, &self.buffer[piece.start..end]))
    }

    /// The piece that holds the byte at `position` of the data.
    pub fn piece_at(&self, position: usize) -> Option<IdSpan> {
        self.pieces[..self.pieces.partition_point(|piece| piece.start <= position)].last().copied()
    }

    /// Appends the whole frames in `frames`, up to any barrier, and returns how many bytes that
    /// was. They start at `offset`, a multiple of [`FRAME`]; `id` is the one in force.
    pub fn unpack(&mut self, frames: &[u8], offset: usize, id: &mut Option<u8>) -> usize {
        let (frames, _) = frames.as_chunks::<FRAME>();
        let room = self.len + (frames.len() + 2) * FRAME;
        if self.buffer.len() < room {
            self.buffer.resize(room, 0);
        }
        let copy_plain = vector::best();
        let mut done = 0;
        self.begin_piece(*id, offset);
        loop {
            let plain = copy_plain(&frames[done..], &mut self.buffer[self.len..]);
            done += plain;
            self.len += plain * CONTENT;
            match frames.get(done).map(|frame| u128::from_le_bytes(*frame)) {
                None | Some(BARRIER) => return done * FRAME,
                Some(frame) => self.unpack_mixed(frame, offset + done * FRAME, id),
            }
            done += 1;
        }
    }

    /// A frame that holds ids.
    fn unpack_mixed(&mut self, frame: u128, offset: usize, id: &mut Option<u8>) {
        let flags = (frame >> 120) as u8;
        let data = frame | SPREAD[usize::from(flags)];
        let (mut ids, mut from) = (frame & ID_BITS, 0);
        while ids != 0 {
            let at = ids.trailing_zeros() as usize / 8;
            ids &= ids - 1;
            self.append(data, from, at);
            from = at + 1;
            if from < CONTENT && flags >> (at / 2) & 1 != 0 {
                self.begin_piece(*id, offset + from);
                self.append(data, from, from + 1);
                from += 1;
            }
            *id = Some((frame >> (8 * at)) as u8 >> 1);
            self.begin_piece(*id, offset + if from < CONTENT { from } else { FRAME });
        }
        self.append(data, from, CONTENT);
    }

    fn append(&mut self, data: u128, from: usize, to: usize) {
        self.buffer[self.len..][..FRAME].copy_from_slice(&(data >> (8 * from)).to_le_bytes());
        self.len += to - from;
    }

    fn begin_piece(&mut self, id: Option<u8>, offset: usize) {
        self.pieces.pop_if(|piece| piece.start == self.len);
        self.pieces.push(IdSpan { id, start: self.len, offset });
    }
}
