//! Counts each source's bytes and sync packets without decoding, so it needs no code.

use memchr::memmem;

use super::stream::BATCH;
use super::{Capture, Framing, Owner, Run, Unit};

/// Why trace without a sync packet is of no use, and the remedy.
pub(super) const NO_SYNC: &str = "periodic sync is missing, and decoding can only start at one. \
    Have the trace unit send them (TRCSYNCPR, ETMSYNCFR or PSBFreq), capture for longer, \
    or start the capture before the trace unit";

const NO_TRACE: &str = "no trace arrived. Likely causes: \
    an address filter or a privilege level left out all that ran; the program ran on other CPUs than \
    the traced ones; firmware has not enabled tracing, or a hypervisor hides it; the path to the sink \
    was off or in use; or a snapshot was never triggered";

/// What one source, or one trace id, holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SourceTotals {
    pub bytes: u64,
    pub syncs: u64,
}

/// Whose trace a capture holds.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// For each of [`Capture::sources`].
    pub(super) sources: Vec<SourceTotals>,
    /// The ids of known sources of another kind, with their bytes.
    pub(super) other: Vec<(u8, u64)>,
    /// The ids that no source claims, with their bytes.
    pub(super) unclaimed: Vec<(u8, u64)>,
    is_instrumentation_only: bool,
}

impl Survey {
    /// Why there is nothing to decode, if that is so whatever code is found.
    pub fn diagnosis(&self) -> Option<String> {
        let bytes: u64 = self.sources.iter().map(|it| it.bytes).sum();
        let ids = |ids: &[(u8, u64)]| list_ids(ids.iter().copied());
        if self.sources.iter().any(|it| it.syncs != 0) {
            None
        } else if bytes != 0 {
            Some(format!("{bytes} bytes of trace hold no sync packet: {NO_SYNC}"))
        } else if !self.unclaimed.is_empty() {
            Some(format!(
                "no instruction trace is under the id of a known source. The frames hold {}",
                ids(&self.unclaimed)
            ))
        } else if !self.other.is_empty() {
            Some(format!(
                "there is no instruction trace, only another kind under {}; \
                 `trace show events` lists that of an ITM or STM",
                ids(&self.other)
            ))
        } else if self.is_instrumentation_only {
            Some("it holds only an ITM's or STM's events; `trace show events` lists them".into())
        } else if self.sources.is_empty() {
            Some("it holds no instruction trace; record that with --etm or --pt".into())
        } else {
            Some(NO_TRACE.into())
        }
    }
}

impl Capture {
    /// Reads all the trace once.
    pub fn survey(&self) -> Survey {
        let mut sources = vec![SourceTotals::default(); self.sources.len()];
        let (mut other, mut unclaimed) = ([0; 128], [0; 128]);
        let mut add = |index: usize, tally: SourceTotals| {
            sources[index].bytes += tally.bytes;
            sources[index].syncs += tally.syncs;
        };
        for run in self.streams.iter().flat_map(|stream| &stream.runs) {
            let sync = |index: usize| self.sources[index].unit.protocol().sync;
            let owners = match &run.framing {
                Framing::Bare(index) => {
                    let mut counter = SyncCounter::new(Some(sync(*index)));
                    run.spans.iter().for_each(|span| counter.feed(&span.bytes));
                    add(*index, counter.finish());
                    continue;
                }
                Framing::Frames(owners) => owners,
            };
            let tallies = unpack(run, |id| match owners[id] {
                Owner::Source(index) => Some(sync(index)),
                _ => None,
            });
            for (id, tally) in tallies.into_iter().enumerate() {
                match owners[id] {
                    Owner::Source(index) => add(index, tally),
                    Owner::Other => other[id] += tally.bytes,
                    Owner::Nobody => unclaimed[id] += tally.bytes,
                }
            }
        }
        let seen = |bytes: [u64; 128]| (0..).zip(bytes).filter(|it| it.1 != 0).collect();
        let is_instrumentation_only =
            sources.is_empty() && !self.instrumentation.sources.is_empty();
        Survey { sources, other: seen(other), unclaimed: seen(unclaimed), is_instrumentation_only }
    }
}

/// What each trace id holds, with how often `sync` is in it.
pub(super) fn by_id(runs: &[Run], sync: &'static [u8]) -> [SourceTotals; 128] {
    let mut totals = [SourceTotals::default(); 128];
    for run in runs {
        for (total, tally) in totals.iter_mut().zip(unpack(run, |_| Some(sync))) {
            total.bytes += tally.bytes;
            total.syncs += tally.syncs;
        }
    }
    totals
}

/// The busiest ids, as in "trace id 0x10 (900 bytes), 0x12 (15 bytes)".
pub(super) fn list_ids(bytes_by_id: impl Iterator<Item = (u8, u64)>) -> String {
    const SHOWN: usize = 8;
    let mut seen: Vec<_> = bytes_by_id.filter(|it| it.1 != 0).collect();
    seen.sort_by_cached_key(|it| std::cmp::Reverse(it.1));
    let shown = seen.iter().take(SHOWN).map(|(id, bytes)| format!("{id:#x} ({bytes} bytes)"));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match seen.len() {
        0 => "only padding".into(),
        1..=SHOWN => format!("trace id {shown}"),
        count => format!("{count} trace ids, so they may not be frames at all: {shown}, …"),
    }
}

pub(super) fn has_sync(bytes: &[u8], unit: &Unit) -> bool {
    memmem::find(bytes, unit.protocol().sync).is_some()
}

/// Counts the sync packets in bytes that come in pieces.
struct SyncCounter {
    tally: SourceTotals,
    sync: &'static [u8],
    /// After a search, this is the end of the bytes, where a sync packet may have begun.
    unsearched: Vec<u8>,
}

impl SyncCounter {
    fn new(sync: Option<&'static [u8]>) -> Self {
        Self {
            tally: SourceTotals::default(),
            sync: sync.unwrap_or_default(),
            unsearched: Vec::new(),
        }
    }

    fn feed(&mut self, bytes: &[u8]) {
        self.tally.bytes += bytes.len() as u64;
        if self.sync.is_empty() {
            return;
        }
        for piece in bytes.chunks(BATCH) {
            self.unsearched.extend_from_slice(piece);
            if self.unsearched.len() >= BATCH {
                self.search();
            }
        }
    }

    fn search(&mut self) {
        let mut done = self.unsearched.len().saturating_sub(self.sync.len() - 1);
        for at in memmem::find_iter(&self.unsearched, self.sync) {
            self.tally.syncs += 1;
            done = done.max(at + self.sync.len());
        }
        self.unsearched.drain(..done);
    }

    fn finish(mut self) -> SourceTotals {
        if !self.unsearched.is_empty() {
            self.search();
        }
        self.tally
    }
}

fn unpack(run: &Run, sync: impl Fn(usize) -> Option<&'static [u8]>) -> [SourceTotals; 128] {
    let mut counters: [SyncCounter; 128] = std::array::from_fn(|id| SyncCounter::new(sync(id)));
    run.deformat(|id, data, _| id.into_iter().for_each(|id| counters[id].feed(data)));
    counters.map(SyncCounter::finish)
}
