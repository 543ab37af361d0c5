//! The flow as lines of text.

mod digits;
mod fields;
mod packets;

use std::io::Write;

use auxtrace_flow::{Event, Isa, Kind, Space, Step};
use foldhash::HashMap;

pub(super) use fields::choose;
pub use fields::{Columns, UnknownField, View};
pub use packets::PacketView;

use crate::capture::Capture;
use crate::file::printable;
use crate::flow::{Output, Reader, Stretch};
use crate::image::Location;
use fields::{End, Field, Label, Setting};

/// The most labels that a worker remembers.
const MAX_LABELS: usize = 1 << 17;

/// Gives the text of the instruction with these bytes, at this address.
pub type Disassembler = fn(Isa, u64, &[u8]) -> String;

/// An [`Output`] of one line for each branch, range or instruction.
pub struct Text<'a> {
    pub capture: &'a Capture,
    pub columns: &'a Columns,
    pub disassembler: Disassembler,
}

/// The labels that a worker has worked out.
#[derive(Default)]
pub struct Labels(HashMap<(Label, Space, u64), Box<str>>);

/// What differs from line to line.
struct Row<'a> {
    addresses: [u64; 2],
    count: u16,
    kind: Kind,
    isa: Isa,
    bytes: &'a [u8],
}

impl Output for Text<'_> {
    type Carry = ();
    type Prelude = ();
    type Tally = Labels;

    fn batch_instructions(&self) -> u64 {
        if self.columns.view == View::Instructions { 1 << 14 } else { 1 << 17 }
    }

    fn prepare(&self, (): &mut (), _: &[Stretch], _: &mut Reader) {}

    fn render(
        &self,
        (): (),
        batch: &[Stretch],
        code: &mut Reader,
        labels: &mut Labels,
        out: &mut Vec<u8>,
    ) {
        if labels.0.len() > MAX_LABELS {
            labels.0.clear();
        }
        let mut settings = vec![Vec::new(); self.columns.fields.len()];
        for stretch in batch {
            for (time, steps) in stretch.timed_steps() {
                for (text, (field, _)) in settings.iter_mut().zip(&self.columns.fields) {
                    if let Field::Setting(setting) = field {
                        text.clear();
                        self.setting(*setting, stretch, time, text);
                    }
                }
                let mut lines =
                    Lines { text: self, space: stretch.space, settings: &settings, labels, out };
                stretch.steps()[steps].iter().for_each(|step| lines.step(step, code));
            }
            if let (false, Some((_, Event::Gap(cause)))) =
                (self.columns.is_plain, stretch.events().next_back())
            {
                let at =
                    cause.address.map(|address| format!(" at {address:x}")).unwrap_or_default();
                let _ =
                    writeln!(out, "{:>6} -- gap: {}{at}", stretch.thread.tid, cause.reason.name());
            }
        }
    }
}

impl Text<'_> {
    fn setting(&self, setting: Setting, stretch: &Stretch, time: Option<u64>, out: &mut Vec<u8>) {
        let (system, source) = (&self.capture.system, &self.capture.sources[stretch.source]);
        let is_plain = self.columns.is_plain;
        match setting {
            Setting::Pid => digits::decimal(stretch.thread.pid, out),
            Setting::Tid => digits::decimal(stretch.thread.tid, out),
            Setting::Comm => {
                let name = system.name(stretch.thread, stretch.space).unwrap_or(b"[unknown]");
                out.extend_from_slice(printable(&String::from_utf8_lossy(name)).as_bytes());
            }
            Setting::Cpu => digits::decimal(source.cpu.map_or(-1, i64::from), out),
            Setting::Source => digits::hex(source.trace_id.unwrap_or(0).into(), out),
            Setting::Time => match time.map_or(0, |ticks| system.nanoseconds(ticks)) {
                _ if !is_plain && !self.capture.has_timestamps() => {}
                time if !is_plain && system.clock().is_some() => {
                    let _ = write!(out, "{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
                }
                time => digits::decimal(time, out),
            },
        }
    }
}

/// Writes lines that share their settings.
struct Lines<'l> {
    text: &'l Text<'l>,
    space: Space,
    /// For each column that is a setting, its text.
    settings: &'l [Vec<u8>],
    labels: &'l mut Labels,
    out: &'l mut Vec<u8>,
}

impl Lines<'_> {
    fn step(&mut self, step: &Step, code: &mut Reader) {
        let row =
            |addresses, count, kind| Row { addresses, count, kind, isa: step.isa(), bytes: &[] };
        match self.text.columns.view {
            View::Branches => {
                for branch in code.branches(self.space, step) {
                    self.line(&row([branch.from, branch.to], 1, branch.kind));
                }
            }
            View::Ranges => {
                for visit in code.replay(self.space, step) {
                    self.line(&row([visit.start, visit.end], visit.instructions, visit.kind));
                }
            }
            View::Instructions => {
                for visit in code.replay(self.space, step).collect::<Vec<_>>() {
                    for (address, bytes) in code.instructions(self.space, &visit) {
                        self.line(&Row { bytes, ..row([address; 2], 1, Kind::Plain) });
                    }
                }
            }
        }
    }

    #[inline]
    fn line(&mut self, row: &Row) {
        for (&(field, width), setting) in self.text.columns.fields.iter().zip(self.settings) {
            let start = self.out.len();
            match field {
                Field::Address(end) => digits::hex(row.addresses[end as usize], self.out),
                Field::Setting(_) => self.out.extend_from_slice(setting),
                Field::Count => digits::decimal(row.count, self.out),
                Field::Label(label, end) => self.label(label, end, row),
                Field::Kind => self.out.extend_from_slice(match row.kind {
                    Kind::Call | Kind::IndirectCall => b"call",
                    Kind::Return => b"return",
                    _ => b"jump",
                }),
                Field::Bytes => self.out.extend_from_slice(hex::encode(row.bytes).as_bytes()),
                Field::Arrow => self.out.extend_from_slice(b"=>"),
            }
            if width != 0 {
                self.pad(field, start, width);
            }
            self.out.push(b' ');
        }
        self.out.pop();
        self.out.push(b'\n');
    }

    /// Words go to the left of their column, and numbers to the right.
    fn pad(&mut self, field: Field, start: usize, width: usize) {
        let padding = (start + width).saturating_sub(self.out.len());
        self.out.resize(self.out.len() + padding, b' ');
        if !matches!(field, Field::Label(..) | Field::Kind) {
            self.out[start..].rotate_right(padding);
        }
    }

    fn label(&mut self, label: Label, end: End, row: &Row) {
        let (address, space) = (row.addresses[end as usize], self.space);
        let location = || Location::of(&*self.text.capture.system, space, address);
        let text = self.labels.0.entry((label, space, address)).or_insert_with(|| match label {
            Label::Symbol => location().symbol_text().into(),
            Label::Binary => location().binary().into(),
            Label::Line => location().line_text().into(),
            Label::Assembly => (self.text.disassembler)(row.isa, address, row.bytes).into(),
        });
        self.out.extend_from_slice(text.as_bytes());
    }
}
