//! Packets as lines of text.

use std::io::{self, Write};

use super::fields::choose;
use crate::Error;
use crate::capture::Capture;
use crate::flow::{ListedPacket, Options, list_packets};

/// The longest packet. Only bytes that are passed over come in longer stretches.
const MAX_SHOWN: usize = 16;

#[derive(Clone, Copy, Debug)]
enum Field {
    Offset,
    Source,
    Cpu,
    Size,
    Bytes,
    Packet,
}

/// What [`Decoder::write_packets`](crate::Decoder::write_packets) prints.
#[derive(Clone, Debug)]
pub struct PacketView(Vec<Field>);

impl PacketView {
    /// The fields that `trace show packets -F` has by these names or, with none, a layout for people to read.
    pub fn new(names: &[String]) -> Result<Self, Error> {
        let table = [
            ("offset", Field::Offset),
            ("source", Field::Source),
            ("cpu", Field::Cpu),
            ("size", Field::Size),
            ("bytes", Field::Bytes),
            ("packet", Field::Packet),
        ];
        choose(table.into_iter(), names).map(Self).map_err(Error::setting)
    }

    /// Writes a line for each packet of the chosen CPUs, and gives their number.
    pub(crate) fn write(
        &self,
        capture: &Capture,
        options: &Options,
        out: &mut impl Write,
    ) -> io::Result<u64> {
        let mut count = 0;
        list_packets(capture, &mut |packet| {
            if !options.has_cpu(packet.source.cpu) {
                return Ok(());
            }
            count += 1;
            self.line(&packet, out)
        })?;
        Ok(count)
    }

    fn line(&self, packet: &ListedPacket, out: &mut impl Write) -> io::Result<()> {
        let ListedPacket { source, offset, bytes, text } = *packet;
        let (cpu, id) = (source.cpu.map_or(-1, i64::from), source.trace_id.unwrap_or(0));
        let more = if bytes.len() > MAX_SHOWN { "..." } else { "" };
        let shown = hex::encode(&bytes[..bytes.len().min(MAX_SHOWN)]) + more;
        if self.0.is_empty() {
            let owner =
                if source.trace_id.is_some() { format!("id {id:x}") } else { format!("cpu {cpu}") };
            return writeln!(out, "{offset:>10} {owner:<7} {shown:<24} {text}");
        }
        for (index, field) in self.0.iter().enumerate() {
            let end = if index + 1 == self.0.len() { '\n' } else { ' ' };
            match field {
                Field::Offset => write!(out, "{offset}{end}"),
                Field::Source => write!(out, "{id:x}{end}"),
                Field::Cpu => write!(out, "{cpu}{end}"),
                Field::Size => write!(out, "{}{end}", bytes.len()),
                Field::Bytes => write!(out, "{shown}{end}"),
                Field::Packet => write!(out, "{text}{end}"),
            }?;
        }
        Ok(())
    }
}
