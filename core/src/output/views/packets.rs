//! The view of packets.

use std::fmt::Display;
use std::io::{self, Write};

use auxtrace_flow::{Space, Thread};

use super::{End, Field, Labels, Layout, Origin, Row, Rows, ViewKind, keep};
use crate::Error;
use crate::capture::Capture;
use crate::flow::{ListedPacket, Options, Tails, list_packets};
use crate::output::table::Cell;

/// The longest packet. Only bytes that are passed over come in longer stretches.
const MAX_SHOWN: usize = 16;
const PACKETS_AT_ONCE: usize = 1 << 12;

/// What [`Decoder::write_packets`](crate::Decoder::write_packets) prints. [`View::packets`](crate::View::packets)
/// has the same rows in any format.
#[derive(Clone, Debug)]
pub struct PacketView(pub(crate) Layout);

impl PacketView {
    /// The fields that `trace show packets -F` has by these names or, with none, a layout for people to read.
    pub fn new(names: &[String]) -> Result<Self, Error> {
        Layout::new(ViewKind::Packets, names).map(Self).map_err(Error::setting)
    }
}

/// Writes a row for each packet of the chosen CPUs, and gives their number.
pub fn write_packets(
    capture: &Capture,
    options: &Options,
    layout: &Layout,
    out: &mut dyn Write,
) -> io::Result<u64> {
    let (mut count, mut ready, mut tails) = (0, Vec::new(), Tails::default());
    let mut flush = |ready: &mut Vec<(Origin, Packet)>| {
        let (mut labels, mut text) = (Labels::default(), Vec::new());
        let mut rows = Rows::new(capture, layout, &mut labels, &mut text);
        for (origin, packet) in ready.drain(..) {
            match rows.for_people() {
                Some(out) => packet.for_people(&origin, out)?,
                None => rows.write(&origin, &[packet]),
            }
        }
        drop(rows);
        out.write_all(&text)
    };
    let mut add = |cpu, trace_id, offset, bytes: &[u8], text: &dyn Display| {
        if options.has_cpu(cpu) {
            count += 1;
            let (thread, space) = (Thread::UNKNOWN, Space::default());
            let origin = Origin { thread, space, cpu, trace_id, time: None, cycles: None };
            let row = (origin, Packet::new(offset, bytes, text));
            match layout.last {
                Some(last) => tails.push((cpu, trace_id), row, last),
                None => ready.push(row),
            }
        }
        if ready.len() < PACKETS_AT_ONCE { Ok(()) } else { flush(&mut ready) }
    };
    list_packets(capture, &mut |it: ListedPacket| {
        add(it.source.cpu, it.source.trace_id, it.offset, it.bytes, it.text)
    })?;
    let mut result = Ok(());
    capture.instrumentation.for_each_packet(|source, offset, bytes, packet| {
        let source = &capture.instrumentation.sources[source];
        if result.is_ok() {
            result = add(source.cpu, source.trace_id, offset, bytes, &packet);
        }
    });
    result?;
    ready.extend(tails.into_rows());
    flush(&mut ready).map(|()| count)
}

struct Packet {
    offset: u64,
    size: usize,
    start: [u8; MAX_SHOWN],
    text: String,
}

impl Packet {
    fn new(offset: u64, bytes: &[u8], text: &dyn Display) -> Self {
        let start = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        Self { offset, size: bytes.len(), start, text: text.to_string() }
    }

    fn bytes(&self) -> String {
        let more = if self.size > MAX_SHOWN { "..." } else { "" };
        hex::encode(&self.start[..self.size.min(MAX_SHOWN)]) + more
    }

    fn for_people(&self, origin: &Origin, out: &mut Vec<u8>) -> io::Result<()> {
        let owner = match origin.trace_id {
            Some(id) => format!("id {id:x}"),
            None => format!("cpu {}", origin.cpu.map_or(-1, i64::from)),
        };
        writeln!(out, "{:>10} {owner:<7} {:<24} {}", self.offset, self.bytes(), self.text)
    }
}

impl Row for Packet {
    fn address(&self, _: End) -> Option<u64> {
        None
    }

    fn cell<'a>(&'a self, field: Field, text: &'a mut String) -> Option<Cell<'a>> {
        Some(match field {
            Field::Offset => Cell::Number(self.offset),
            Field::Size => Cell::Number(self.size as u64),
            Field::Bytes => keep(self.bytes(), text),
            Field::Packet => Cell::Text(&self.text),
            _ => return None,
        })
    }
}
