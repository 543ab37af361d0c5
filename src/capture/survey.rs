//! Counts each source's bytes and sync packets without decoding, so it needs no code.

use auxtrace_etm::Protocol;
use memchr::memmem;

use super::{Capture, Framing, Owner, Run, Unit};

/// Why trace without a sync packet is of no use, and the remedy.
pub(super) const NO_SYNC: &str = "periodic sync is missing, and decoding can only start at one. \
    Have the trace unit send them (TRCSYNCPR, ETMSYNCFR or PSBFreq), capture for longer, \
    or start the capture before the trace unit";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub bytes: u64,
    pub syncs: u64,
}

/// Whose trace a capture holds.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// For each of [`Capture::sources`].
    pub sources: Vec<Tally>,
    /// The ids of known sources of another kind, with their bytes.
    pub other: Vec<(u8, u64)>,
    /// The ids that no source claims, with their bytes.
    pub unclaimed: Vec<(u8, u64)>,
}

impl Capture {
    /// Reads all the trace once.
    pub fn survey(&self) -> Survey {
        let mut sources = vec![Tally::default(); self.sources.len()];
        let (mut other, mut unclaimed) = ([0; 128], [0; 128]);
        let mut add = |index: usize, tally: Tally| {
            sources[index].bytes += tally.bytes;
            sources[index].syncs += tally.syncs;
        };
        for run in self.streams.iter().flat_map(|stream| &stream.runs) {
            let unit = |index: usize| &self.sources[index].unit;
            let owners = match &run.framing {
                Framing::Bare(index) => {
                    let mut counter = Counter::new(Some(unit(*index)));
                    run.spans.iter().for_each(|span| counter.feed(&span.bytes));
                    add(*index, counter.tally);
                    continue;
                }
                Framing::Frames(owners) => owners,
            };
            let tallies = unpack(run, |id| match owners[id] {
                Owner::Source(index) => Some(unit(index)),
                _ => None,
            });
            for (id, tally) in tallies.into_iter().enumerate().skip(1) {
                match owners[id] {
                    Owner::Source(index) => add(index, tally),
                    Owner::Other => other[id] += tally.bytes,
                    Owner::Nobody => unclaimed[id] += tally.bytes,
                }
            }
        }
        let seen = |bytes: [u64; 128]| (0..).zip(bytes).filter(|it| it.1 != 0).collect();
        Survey {
            sources,
            other: seen(other),
            unclaimed: seen(unclaimed),
        }
    }
}

/// What each trace id holds, if all are units like `unit`.
pub(super) fn by_id(runs: &[Run], unit: &Unit) -> [Tally; 128] {
    let mut totals = [Tally::default(); 128];
    for run in runs {
        for (total, tally) in totals.iter_mut().zip(unpack(run, |_| Some(unit))) {
            total.bytes += tally.bytes;
            total.syncs += tally.syncs;
        }
    }
    totals
}

/// The busiest ids, as in "trace id 0x10 (900 bytes), 0x12 (15 bytes)".
pub(super) fn list_ids(tallies: &[Tally; 128]) -> String {
    const SHOWN: usize = 8;
    let mut seen: Vec<_> = tallies
        .iter()
        .enumerate()
        .skip(1)
        .filter(|it| it.1.bytes != 0)
        .collect();
    seen.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.bytes));
    let shown = seen
        .iter()
        .take(SHOWN)
        .map(|(id, tally)| format!("{id:#x} ({} bytes)", tally.bytes));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match seen.len() {
        0 => "only padding".into(),
        1..=SHOWN => format!("trace id {shown}"),
        count => format!("{count} trace ids, so they may not be frames at all: {shown}, …"),
    }
}

pub(super) fn has_sync(bytes: &[u8], unit: &Unit) -> bool {
    memmem::find(bytes, sync_packet(unit)).is_some()
}

fn sync_packet(unit: &Unit) -> &'static [u8] {
    const A_SYNC: &[u8] = b"\0\0\0\0\0\0\0\0\0\0\0\x80";
    match unit {
        Unit::Pt(_) => b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82",
        Unit::Etm(config) if matches!(config.protocol, Protocol::Etm3 | Protocol::Ptm) => {
            &A_SYNC[6..]
        }
        Unit::Etm(_) => A_SYNC,
    }
}

/// Counts the sync packets in bytes that come in pieces.
struct Counter {
    tally: Tally,
    sync: &'static [u8],
    /// The end of what came before, where a sync packet may have begun.
    carry: Vec<u8>,
}

impl Counter {
    fn new(unit: Option<&Unit>) -> Self {
        Self {
            tally: Tally::default(),
            sync: unit.map_or(&[], sync_packet),
            carry: Vec::new(),
        }
    }

    fn feed(&mut self, bytes: &[u8]) {
        self.tally.bytes += bytes.len() as u64;
        for piece in bytes.chunks(1 << 16).filter(|_| !self.sync.is_empty()) {
            self.carry.extend_from_slice(piece);
            let mut used = self.carry.len().saturating_sub(self.sync.len() - 1);
            for at in memmem::find_iter(&self.carry, self.sync) {
                self.tally.syncs += 1;
                used = used.max(at + self.sync.len());
            }
            self.carry.drain(..used);
        }
    }
}

fn unpack<'a>(run: &Run, unit: impl Fn(usize) -> Option<&'a Unit>) -> [Tally; 128] {
    let mut counters: [Counter; 128] = std::array::from_fn(|id| Counter::new(unit(id)));
    let mut pending: [Vec<u8>; 128] = std::array::from_fn(|_| Vec::new());
    let mut id = 0;
    for piece in run.spans.iter().flat_map(|span| span.bytes.chunks(1 << 16)) {
        for frame in piece.as_chunks::<16>().0 {
            if frame.starts_with(&[0xff, 0xff, 0xff, 0x7f]) {
                id = 0;
                continue;
            }
            for (index, pair) in frame[..15].chunks(2).enumerate() {
                let (flag, old) = (frame[15] >> index & 1, id);
                match pair[0] & 1 {
                    0 => pending[id].push(pair[0] | flag),
                    _ => id = usize::from(pair[0] >> 1),
                }
                pending[if flag == 1 { old } else { id }].extend(pair.get(1));
            }
        }
        for (counter, bytes) in counters.iter_mut().zip(&mut pending) {
            counter.feed(bytes);
            bytes.clear();
        }
    }
    counters.map(|counter| counter.tally)
}
