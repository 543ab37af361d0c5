//! The packets of both protocols, with their names and fields.

use std::fmt::{self, Display, Formatter};

use auxtrace_flow::ExceptionName;

use crate::exceptions::cortex_m;

/// A packet, with what earlier ones say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet {
    Sync,
    Padding,
    /// Bytes in which the packets' boundaries are unknown.
    Unsynced,
    /// It breaks the protocol, so nothing is known until the next sync packet.
    Bad,

    /// Software wrote `size` bytes to a stimulus port of the ITM.
    Stimulus {
        port: u8,
        size: u8,
        value: u32,
    },
    /// The DWT's packet with this discriminator.
    Hardware {
        id: u8,
        size: u8,
        value: u32,
    },
    /// The ITM or the DWT dropped packets.
    Overflow,
    /// The cycles since the last one, up to the packets just before it. `delay` is its TC field.
    LocalTimestamp {
        cycles: u64,
        delay: u8,
    },
    /// A part of the system's time, and the whole if that is now known.
    GlobalTimestamp(Option<u64>),
    Extension {
        is_hardware: bool,
        value: u32,
    },

    Version(u8),
    Master(u8),
    Channel(u16),
    /// Software wrote to a channel of the STM. With no bits, it is a flag.
    Data {
        master: Option<u8>,
        channel: u16,
        bits: u8,
        value: u64,
        marked: bool,
        time: Option<u64>,
    },
    Trigger {
        value: u8,
        time: Option<u64>,
    },
    /// That of the timestamps, in hertz.
    Frequency(u32),
    /// Writes were lost: those of one master, or of any.
    Error {
        master: Option<u8>,
        value: u8,
    },
    /// A time, and nothing else.
    Timestamp(u64),
}

/// What a packet's field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Decimal(u64),
    Hex(u64),
    Name(ExceptionName),
    Word(&'static str),
}

type NamedValues = Vec<(&'static str, Value)>;

impl Packet {
    /// Whether it tells of something that happened, and not only of how to read other packets.
    pub fn is_event(self) -> bool {
        use Packet::*;
        matches!(self, Stimulus { .. } | Hardware { .. } | Overflow)
            || matches!(self, Data { .. } | Trigger { .. } | Frequency(_) | Error { .. })
    }

    /// The system's time, on the clock of the instruction trace's timestamps, if it gives that.
    pub fn time(self) -> Option<u64> {
        match self {
            Self::GlobalTimestamp(time) | Self::Data { time, .. } | Self::Trigger { time, .. } => {
                time
            }
            Self::Timestamp(time) => Some(time),
            _ => None,
        }
    }

    /// The instruction that a DWT sampled, or that made a watched access.
    pub fn address(self) -> Option<u64> {
        match self {
            Self::Hardware { id: 2 | 8 | 10 | 12 | 14, size: 4, value } => Some(value.into()),
            _ => None,
        }
    }

    /// Its name and its fields, apart from the time.
    pub fn describe(self) -> (&'static str, NamedValues) {
        let master = |master: Option<u8>| master.map(|master| decimal("master", master));
        match self {
            Self::Sync => ("sync", vec![]),
            Self::Padding => ("padding", vec![]),
            Self::Unsynced => ("(not synchronised)", vec![]),
            Self::Bad => ("(bad packet)", vec![]),
            Self::Stimulus { port, size, value } => {
                ("itm", vec![decimal("port", port), decimal("bits", 8 * size), hex("value", value)])
            }
            Self::Hardware { id, size, value } => describe_dwt(id, size, value),
            Self::Overflow => ("itm-overflow", vec![]),
            Self::LocalTimestamp { cycles, delay } => {
                ("local-timestamp", vec![decimal("cycles", cycles), decimal("tc", delay)])
            }
            Self::GlobalTimestamp(_) => ("global-timestamp", vec![]),
            Self::Extension { is_hardware, value } => {
                ("extension", vec![decimal("sh", is_hardware), hex("value", value)])
            }
            Self::Version(version) => ("version", vec![decimal("version", version)]),
            Self::Master(number) => ("master", vec![decimal("master", number)]),
            Self::Channel(channel) => ("channel", vec![decimal("channel", channel)]),
            Self::Data { master: number, channel, bits, value, marked, .. } => {
                let mut fields = Vec::from_iter(master(number));
                fields.push(decimal("channel", channel));
                if bits == 0 {
                    return ("stm-flag", fields);
                }
                fields.extend([
                    decimal("bits", bits),
                    hex("value", value),
                    decimal("marked", marked),
                ]);
                ("stm", fields)
            }
            Self::Trigger { value, .. } => ("stm-trigger", vec![hex("value", value)]),
            Self::Frequency(hertz) => ("stm-frequency", vec![decimal("hertz", hertz)]),
            Self::Error { master: number, value } => {
                ("stm-error", master(number).into_iter().chain([hex("value", value)]).collect())
            }
            Self::Timestamp(_) => ("timestamp", vec![]),
        }
    }
}

fn describe_dwt(id: u8, size: u8, value: u32) -> (&'static str, NamedValues) {
    let comparator = decimal("comparator", id >> 1 & 3);
    match (id, size) {
        (0, 1) => {
            let counters = (0..).zip(["cpi", "exc", "sleep", "lsu", "fold", "cyc"]);
            let wrapped = counters.filter(|(bit, _)| value >> bit & 1 != 0);
            ("dwt-counter", wrapped.map(|(_, name)| decimal(name, true)).collect())
        }
        (1, 2) if value >> 12 & 3 != 0 => {
            let action = ["enter", "exit", "return"][(value >> 12 & 3) as usize - 1];
            let number = value as u16 & 0x1ff;
            let name = cortex_m(number).or((number == 0).then_some(ExceptionName::Fixed("Thread")));
            let mut fields = vec![("action", Value::Word(action)), decimal("number", number)];
            fields.extend(name.map(|name| ("name", Value::Name(name))));
            ("dwt-exception", fields)
        }
        (2, 4) => ("dwt-sample", vec![hex("pc", value)]),
        (2, 1) => ("dwt-sleep", vec![]),
        (8 | 10 | 12 | 14, 4) => ("dwt-match", vec![comparator, hex("pc", value)]),
        // Armv8-M can report a match with no address.
        (8 | 10 | 12 | 14, 1) if value & 1 != 0 => ("dwt-match", vec![comparator]),
        (9 | 11 | 13 | 15, _) => {
            ("dwt-address", vec![comparator, decimal("bits", 8 * size), hex("address", value)])
        }
        (16..24, _) => {
            let name = if id & 1 == 0 { "dwt-read" } else { "dwt-write" };
            (name, vec![comparator, decimal("bits", 8 * size), hex("value", value)])
        }
        _ => ("dwt", vec![decimal("id", id), decimal("bits", 8 * size), hex("value", value)]),
    }
}

fn decimal(name: &'static str, value: impl Into<u64>) -> (&'static str, Value) {
    (name, Value::Decimal(value.into()))
}

fn hex(name: &'static str, value: impl Into<u64>) -> (&'static str, Value) {
    (name, Value::Hex(value.into()))
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Decimal(value) => write!(f, "{value}"),
            Self::Hex(value) => write!(f, "{value:#x}"),
            Self::Name(name) => write!(f, "{name}"),
            Self::Word(word) => f.write_str(word),
        }
    }
}

impl Display for Packet {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (name, mut fields) = self.describe();
        fields.extend(self.time().map(|time| decimal("time", time)));
        f.write_str(name)?;
        fields.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}
