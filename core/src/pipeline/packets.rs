//! Lists a capture's packets, which takes no code and no stitching.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;

use auxtrace_flow::Lister;

use super::chunk::RunPosition;
use super::demux;
use super::pages::UsedPages;
use super::pool::Pool;
use crate::capture::{Capture, Source};

const CHUNK_BYTES: usize = 1 << 20;

/// A packet, or bytes that are none.
pub struct ListedPacket<'a> {
    pub source: &'a Source,
    /// Of its first byte, in the file that holds it.
    pub offset: u64,
    pub bytes: &'a [u8],
    pub text: &'a dyn Display,
}

struct SourceListing {
    lister: Box<dyn Lister>,
    /// The start of a packet that the last chunk ended in, and the file offset of each byte.
    rest: Vec<u8>,
    offsets: Vec<u64>,
}

/// Calls `each` for every packet, run by run. Each source's packets come in their order.
pub fn list_packets(
    capture: &Capture,
    each: &mut dyn FnMut(ListedPacket) -> io::Result<()>,
) -> io::Result<()> {
    let runs = capture.streams.iter().enumerate().flat_map(|(index, stream)| {
        (0..stream.runs.len()).map(move |run| RunPosition::start_of(index, run))
    });
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_cached_key(|start| start.run(capture).order);
    let (pool, mut pages) = (Pool::default(), UsedPages::default());
    for mut position in runs {
        let (mut listings, mut id) = (BTreeMap::new(), None);
        loop {
            let chunk = position.take(capture, CHUNK_BYTES);
            for contents in demux::split(&chunk, &mut id, &pool) {
                for trace in &contents.sources {
                    let source = &capture.sources[trace.source];
                    let listing =
                        listings.entry(trace.source).or_insert_with(|| SourceListing::new(source));
                    listing.list(
                        source,
                        trace.bytes(),
                        |at| chunk.offset(trace.index(at)),
                        each,
                    )?;
                }
                if contents.barrier.is_some() {
                    finish(capture, &mut listings, each)?;
                }
            }
            pages.add(&chunk).inspect(|bytes| bytes.release());
            if chunk.is_last {
                break finish(capture, &mut listings, each)?;
            }
        }
    }
    Ok(())
}

fn finish(
    capture: &Capture,
    listings: &mut BTreeMap<usize, SourceListing>,
    each: &mut dyn FnMut(ListedPacket) -> io::Result<()>,
) -> io::Result<()> {
    for (source, SourceListing { rest, offsets, .. }) in std::mem::take(listings) {
        if let Some(&offset) = offsets.first() {
            let source = &capture.sources[source];
            each(ListedPacket { source, offset, bytes: &rest, text: &"(no whole packet)" })?;
        }
    }
    Ok(())
}

impl SourceListing {
    fn new(source: &Source) -> Self {
        Self { lister: source.unit.lister(), rest: Vec::new(), offsets: Vec::new() }
    }

    fn list(
        &mut self,
        source: &Source,
        more: &[u8],
        offset_in_more: impl Fn(usize) -> u64,
        each: &mut dyn FnMut(ListedPacket) -> io::Result<()>,
    ) -> io::Result<()> {
        let (bytes, offsets) = ([&self.rest, more].concat(), std::mem::take(&mut self.offsets));
        let offset = |at: usize| {
            offsets.get(at).copied().unwrap_or_else(|| offset_in_more(at - offsets.len()))
        };
        let mut result = Ok(());
        let reached = self.lister.list(&bytes, &mut |range, text| {
            if result.is_ok() {
                result = each(ListedPacket {
                    source,
                    offset: offset(range.start),
                    bytes: &bytes[range],
                    text,
                });
            }
        });
        (self.rest, self.offsets) =
            (bytes[reached..].to_vec(), (reached..bytes.len()).map(offset).collect());
        result
    }
}
