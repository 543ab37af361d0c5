//! Takes a chunk apart into one plain stream of bytes for each source.

use auxtrace_etm::frames::{self, CONTENT, FRAME, Unpacked};

use super::chunk::Chunk;
use super::pool::{Pool, Pooled};
use crate::capture::{Framing, Owner, Run};

/// One source's bytes in a chunk.
pub struct SourceBytes<'a> {
    pub source: usize,
    data: Data<'a>,
}

enum Data<'a> {
    /// The chunk as it lies in the file.
    Borrowed(&'a [u8]),
    /// The chunk's slices, end to end.
    Joined(Vec<u8>),
    /// The start of the unpacked data, which is all this source's.
    Unpacked(Pooled<Unpacked>, usize),
    /// Pieces of the unpacked data, and for each its position here and its index in the chunk.
    Gathered(Vec<u8>, Vec<(usize, usize)>),
}

impl SourceBytes<'_> {
    pub fn bytes(&self) -> &[u8] {
        match &self.data {
            Data::Borrowed(bytes) => bytes,
            Data::Joined(bytes) | Data::Gathered(bytes, _) => bytes,
            Data::Unpacked(unpacked, len) => &unpacked.data()[..*len],
        }
    }

    /// Where in the chunk the byte at `position` is.
    pub fn index(&self, position: usize) -> usize {
        let (start, index) = match &self.data {
            Data::Borrowed(_) | Data::Joined(_) => return position,
            Data::Unpacked(unpacked, _) => unpacked
                .piece_at(position)
                .map(|piece| (piece.start, piece.offset))
                .unwrap_or_default(),
            Data::Gathered(_, marks) => marks[marks.partition_point(|mark| mark.0 <= position) - 1],
        };
        frames::offset_in_piece(index, position - start)
    }
}

/// Data that no source claims.
pub struct Unclaimed {
    /// None before the first id.
    pub id: Option<u8>,
    /// Where in the chunk it starts.
    pub index: usize,
    pub bytes: usize,
}

/// A chunk's contents up to a barrier, or to its end.
#[derive(Default)]
pub struct Demuxed<'a> {
    pub sources: Vec<SourceBytes<'a>>,
    pub unclaimed: Vec<Unclaimed>,
    /// The bytes of sources of another kind.
    pub other_bytes: usize,
    /// Where in the chunk the barrier that ends this part is.
    pub barrier: Option<usize>,
}

impl Demuxed<'_> {
    fn add_unclaimed(&mut self, id: Option<u8>, index: usize, bytes: usize) {
        match self.unclaimed.iter_mut().find(|unclaimed| unclaimed.id == id) {
            Some(unclaimed) => unclaimed.bytes += bytes,
            None => self.unclaimed.push(Unclaimed { id, index, bytes }),
        }
    }
}

/// The sources that a run can hold.
pub fn sources(run: &Run) -> impl Iterator<Item = usize> {
    let (bare, owners) = match &run.framing {
        Framing::Bare(source) => (Some(*source), &[][..]),
        Framing::Frames(owners) => (None, &owners[..]),
    };
    let source = |owner: &Owner| if let Owner::Source(it) = *owner { Some(it) } else { None };
    bare.into_iter().chain(owners.iter().filter_map(source))
}

/// `id` is the trace id in force, before and after.
pub fn split<'a>(
    chunk: &Chunk<'a>,
    id: &mut Option<u8>,
    pool: &Pool<Unpacked>,
) -> Vec<Demuxed<'a>> {
    match &chunk.run.framing {
        Framing::Frames(owners) => unframe(chunk, owners, id, pool),
        Framing::Bare(source) => {
            let data = match &chunk.ranges[..] {
                [range] => Data::Borrowed(range.bytes()),
                ranges => {
                    Data::Joined(ranges.iter().map(|s| s.bytes()).collect::<Vec<_>>().concat())
                }
            };
            vec![Demuxed {
                sources: vec![SourceBytes { source: *source, data }],
                ..Demuxed::default()
            }]
        }
    }
}

/// The trace id in force at the start of a chunk, if a short look back finds it.
pub fn id_before(chunk: &Chunk) -> Option<u8> {
    const REACH: usize = 256 * FRAME;
    let range = chunk.ranges.first()?;
    frames::last_id(&range.span.bytes[range.range.start.saturating_sub(REACH)..range.range.start])
}

fn unframe<'a>(
    chunk: &Chunk,
    owners: &[Owner; 128],
    id: &mut Option<u8>,
    pool: &Pool<Unpacked>,
) -> Vec<Demuxed<'a>> {
    let (mut demuxed, mut unpacked) = (Vec::new(), pool.take());
    unpacked.clear();
    for range in &chunk.ranges {
        let (bytes, mut done) = (range.bytes(), 0);
        loop {
            done += unpacked.unpack(&bytes[done..], range.start + done, id);
            if bytes.len() - done < FRAME {
                break;
            }
            // Barriers can come thick and fast, so what lies between two must not keep a large buffer.
            demuxed
                .push(Demuxed { barrier: Some(range.start + done), ..gather(&unpacked, owners) });
            unpacked.clear();
            (done, *id) = (done + FRAME, None);
        }
    }
    demuxed.push(match sole_source(&unpacked, owners) {
        Some((source, len)) => {
            let data = Data::Unpacked(unpacked, len);
            Demuxed { sources: vec![SourceBytes { source, data }], ..Demuxed::default() }
        }
        None => gather(&unpacked, owners),
    });
    demuxed
}

/// The source and the length of the data, if it is all one source's but for padding at the end.
fn sole_source(unpacked: &Unpacked, owners: &[Owner; 128]) -> Option<(usize, usize)> {
    let mut pieces = unpacked.pieces().map(|(piece, _)| piece).peekable();
    let id = pieces.peek()?.id.filter(|&id| !frames::is_padding(id))?;
    let Owner::Source(source) = owners[usize::from(id)] else {
        return None;
    };
    let mut rest = pieces.skip_while(|piece| piece.id == Some(id)).peekable();
    let len = rest.peek().map_or(unpacked.data().len(), |piece| piece.start);
    rest.all(|piece| piece.id.is_some_and(frames::is_padding)).then_some((source, len))
}

fn gather<'a>(unpacked: &Unpacked, owners: &[Owner; 128]) -> Demuxed<'a> {
    let mut contents = Demuxed::default();
    let mut index_of_id = [usize::MAX; 128];
    for (piece, bytes) in unpacked.pieces().filter(|(_, bytes)| !bytes.is_empty()) {
        match piece.id.map(|id| (id, owners[usize::from(id)])) {
            Some((id, _)) if frames::is_padding(id) => {}
            // Frames of zeros were never written. Each is judged alone, as a chunk may end after any.
            None => {
                for (frame, data) in bytes.chunks(CONTENT).enumerate() {
                    if data.iter().any(|&byte| byte != 0) {
                        contents.add_unclaimed(None, piece.offset + frame * FRAME, data.len());
                    }
                }
            }
            Some((_, Owner::Other)) => contents.other_bytes += bytes.len(),
            Some((id, Owner::Source(source))) => {
                let trace = &mut index_of_id[usize::from(id)];
                if *trace == usize::MAX {
                    let known = contents.sources.iter().position(|trace| trace.source == source);
                    *trace = known.unwrap_or_else(|| {
                        contents.sources.push(SourceBytes {
                            source,
                            data: Data::Gathered(Vec::new(), Vec::new()),
                        });
                        contents.sources.len() - 1
                    });
                }
                if let Data::Gathered(data, marks) = &mut contents.sources[*trace].data {
                    marks.push((data.len(), piece.offset));
                    data.extend_from_slice(bytes);
                }
            }
            Some(_) => contents.add_unclaimed(piece.id, piece.offset, bytes.len()),
        }
    }
    contents
}
