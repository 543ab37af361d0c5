//! What ITMs and STMs wrote beside the instruction trace.

use std::sync::Arc;

use auxtrace_etm::instrumentation::{Packet, Parser};
use foldhash::HashMap;

use super::stream::BATCH;
use super::{Framing, Owner, Run};
use crate::protocol::instrumentation::InstrumentationProtocol;

/// A capture's instrumentation trace.
#[derive(Clone, Default)]
pub struct Instrumentation {
    pub sources: Vec<InstrumentationSource>,
    /// Their framing refers to these sources. Frames are also in a run of the capture's own.
    pub runs: Vec<Run>,
}

/// One ITM or STM.
#[derive(Clone)]
pub struct InstrumentationSource {
    pub protocol: &'static InstrumentationProtocol,
    /// As at the start of a run.
    pub parser: Parser,
    pub trace_id: Option<u8>,
    pub cpu: Option<u32>,
}

/// A packet that tells of an event.
#[derive(Clone, Copy, Debug)]
pub struct InstrumentationEvent {
    pub packet: Packet,
    pub trace_id: Option<u8>,
    pub cpu: Option<u32>,
    /// Its own timestamp, or else its source's latest.
    pub time: Option<u64>,
    /// The sum of an ITM's local timestamps, up to the one that follows it.
    pub cycles: Option<u64>,
}

/// What is known of a source, part of the way through its trace.
#[derive(Clone, Default)]
struct Timing {
    time: Option<u64>,
    cycles: u64,
    /// The indices of its events since the last local timestamp.
    uncounted: Vec<usize>,
}

impl Instrumentation {
    /// Adds the sources that wrote to `runs`, which hold frames or the bytes of just one.
    pub(super) fn add(
        &mut self,
        sources: impl IntoIterator<Item = InstrumentationSource>,
        runs: &[Run],
    ) {
        let (first, mut owners) = (self.sources.len(), [Owner::Other; 128]);
        for source in sources {
            owners[usize::from(source.trace_id.unwrap_or(0))] = Owner::Source(self.sources.len());
            self.sources.push(source);
        }
        let owners = Arc::new(owners);
        for run in runs.iter().filter(|_| first < self.sources.len()) {
            let framing = match run.framing {
                Framing::Bare(_) => Framing::Bare(first),
                Framing::Frames(_) => Framing::Frames(owners.clone()),
            };
            self.runs.push(Run { framing, ..run.clone() });
        }
    }

    /// All events, each source's in their order, and the number of bytes that are no packets.
    pub fn events(&self) -> (Vec<InstrumentationEvent>, usize) {
        let (mut events, mut unread) = (Vec::<InstrumentationEvent>::new(), 0);
        let mut timings = vec![Timing::default(); self.sources.len()];
        self.parse(|source, _, bytes, packet| {
            let Timing { time, cycles, uncounted } = &mut timings[source];
            *time = packet.time().or(*time);
            match packet {
                Packet::LocalTimestamp { cycles: more, .. } => {
                    *cycles = cycles.saturating_add(more);
                    uncounted.drain(..).for_each(|index| events[index].cycles = Some(*cycles));
                }
                Packet::Unsynced | Packet::Bad => {
                    (*time, unread) = (None, unread + bytes.len());
                    uncounted.clear();
                }
                _ if packet.is_event() => {
                    let InstrumentationSource { trace_id, cpu, .. } = self.sources[source];
                    uncounted.push(events.len());
                    events.push(InstrumentationEvent {
                        packet,
                        trace_id,
                        cpu,
                        time: *time,
                        cycles: None,
                    });
                }
                _ => {}
            }
        });
        (events, unread)
    }

    /// Calls `each` with every packet: its source, its offset in the file and its bytes.
    pub fn for_each_packet(&self, mut each: impl FnMut(usize, u64, &[u8], Packet)) {
        self.parse(|source, offset, bytes, packet| each(source, offset(), bytes, packet));
    }

    /// Likewise, but an offset is worked out only on request: in a port's dump that is slow.
    fn parse(&self, mut each: impl FnMut(usize, &dyn Fn() -> u64, &[u8], Packet)) {
        for run in &self.runs {
            // Each source's parser, and the bytes that it has yet to read, with their offsets.
            let mut parsers = HashMap::<usize, (Parser, Vec<u8>, Vec<u64>)>::default();
            let mut feed = |source: Option<usize>, more: &[u8], offset: &dyn Fn(usize) -> u64| {
                let Some(source) = source else { return parsers.clear() };
                let fresh = || (self.sources[source].parser.clone(), Vec::new(), Vec::new());
                let (parser, bytes, offsets) = parsers.entry(source).or_insert_with(fresh);
                bytes.extend_from_slice(more);
                let known = std::mem::take(offsets);
                let offset =
                    |at: usize| known.get(at).copied().unwrap_or_else(|| offset(at - known.len()));
                let reached = parser.parse(bytes, &mut |at, packet| {
                    each(source, &|| offset(at.start), &bytes[at.clone()], packet)
                });
                offsets.extend((reached..bytes.len()).map(offset));
                bytes.drain(..reached);
            };
            match &run.framing {
                Framing::Bare(source) => {
                    for span in &run.spans {
                        for (start, bytes) in (0..).step_by(BATCH).zip(span.bytes.chunks(BATCH)) {
                            feed(Some(*source), bytes, &|at| span.origin.offset(start + at));
                        }
                    }
                }
                Framing::Frames(owners) => {
                    run.deformat(|id, bytes, offset| match id.map(|id| owners[id]) {
                        Some(Owner::Source(source)) => feed(Some(source), bytes, offset),
                        Some(Owner::Other | Owner::Nobody) => {}
                        None => feed(None, bytes, offset),
                    })
                }
            }
        }
    }
}
