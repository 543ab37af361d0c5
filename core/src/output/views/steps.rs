//! The views that spell steps out: branches, ranges and instructions.

use std::io::Write;

use auxtrace_flow::{Branch, Event, Isa, Kind, Step, Visit};

use super::{End, Field, Labels, Layout, Origin, Row, Rows, Shared, ViewKind, keep};
use crate::capture::Capture;
use crate::flow::stack::by_slot;
use crate::flow::{self, Error, Item, Lookback, Options, Output, Reader, Report, RowKind, Stretch};
use crate::output::table::Cell;

/// So many steps' rows stay in the first-level cache until they are written.
const STEPS_AT_ONCE: usize = 64;

/// Gives the text of the instruction with these bytes, at this address.
pub type Disassembler = fn(Isa, u64, &[u8]) -> String;

/// An [`Output`] of one row for each branch, range or instruction.
pub struct Steps<'a> {
    pub capture: &'a Capture,
    pub layout: &'a Layout,
    pub disassembler: Disassembler,
}

impl Output for Steps<'_> {
    /// Each thread's cycles so far, by slot.
    type Carry = Vec<Option<u64>>;
    /// Those before each stretch, if they are wanted.
    type Prelude = Vec<Option<u64>>;
    type Tally = Labels;

    fn batch_instructions(&self) -> u64 {
        if self.layout.kind == ViewKind::Instructions { 1 << 14 } else { 1 << 17 }
    }

    fn lookback(&self) -> Lookback {
        let counts_cycles = self.layout.has(Field::Origin(Shared::Cycles));
        if counts_cycles { Lookback::Everything } else { Lookback::Nothing }
    }

    fn prepare(
        &self,
        threads: &mut Self::Carry,
        batch: &[Stretch],
        _: &mut Reader,
    ) -> Self::Prelude {
        let counted = if self.layout.has(Field::Origin(Shared::Cycles)) { batch } else { &[] };
        let before = counted.iter().map(|stretch| {
            let cycles = by_slot(threads, stretch.slot);
            let before = *cycles;
            stretch.events().for_each(|(_, event)| count_cycles(cycles, event));
            before
        });
        before.collect()
    }

    fn render(
        &self,
        cycles: Self::Prelude,
        batch: &[Stretch],
        code: &mut Reader,
        labels: &mut Labels,
        out: &mut Vec<u8>,
    ) {
        let mut rows = Rows::new(self.capture, self.layout, labels, out);
        let is_instructions = self.layout.kind == ViewKind::Instructions;
        let least = |it: &Stretch| if is_instructions { it.instructions } else { it.branches };
        rows.reserve(batch.iter().map(least).sum::<u64>() as usize);
        match self.layout.kind {
            ViewKind::Branches => self.spell(batch, &cycles, rows, |stretch, step, branches| {
                branches.extend_from_slice(code.branches(stretch.space, step));
            }),
            ViewKind::Ranges => self.spell(batch, &cycles, rows, |stretch, step, visits| {
                visits.extend(code.replay(stretch.space, step));
            }),
            _ => self.spell(batch, &cycles, rows, |stretch, step, instructions| {
                for visit in code.replay(stretch.space, step) {
                    let (isa, disassembler) = (visit.isa, self.disassembler);
                    let row =
                        |(address, bytes)| InstructionRow { address, bytes, isa, disassembler };
                    instructions.extend(code.instructions(stretch.space, &visit).map(row));
                }
            }),
        }
    }
}

impl Steps<'_> {
    pub fn write_steps(
        &self,
        options: &Options,
        out: &mut (dyn Write + Send),
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, Error> {
        let row = match self.layout.kind {
            ViewKind::Branches => RowKind::Branch,
            ViewKind::Ranges => RowKind::Range,
            _ => RowKind::Instruction,
        };
        match self.layout.last {
            Some(last) => flow::run_last(self.capture, options, (self, row, last), out, progress),
            None => Ok(flow::run(self.capture, options, self, out, progress)?.report),
        }
    }

    fn spell<R: Row>(
        &self,
        batch: &[Stretch],
        cycles: &[Option<u64>],
        mut rows: Rows,
        mut add_rows: impl FnMut(&Stretch, &Step, &mut Vec<R>),
    ) {
        let (system, mut ready) = (&self.capture.system, Vec::new());
        let (is_timed, is_counted) =
            (self.layout.has(Field::Origin(Shared::Time)), !cycles.is_empty());
        for (index, stretch) in batch.iter().enumerate() {
            let mut origin = Origin::of(self.capture, stretch);
            origin.cycles = cycles.get(index).copied().flatten();
            let mut hidden = usize::from(stretch.hidden_rows);
            for item in stretch.items() {
                match item {
                    Item::Steps(steps) => {
                        for steps in steps.chunks(STEPS_AT_ONCE) {
                            ready.clear();
                            steps.iter().for_each(|step| add_rows(stretch, step, &mut ready));
                            rows.write(&origin, &ready[std::mem::take(&mut hidden)..]);
                        }
                    }
                    Item::Event(Event::Time(ticks)) if is_timed => {
                        origin.time = Some(system.nanoseconds(ticks));
                    }
                    Item::Event(event) if is_counted => count_cycles(&mut origin.cycles, event),
                    Item::Event(_) => {}
                }
            }
            if let (Some(out), Some((_, Event::Gap(cause)))) =
                (rows.for_people(), stretch.events().next_back())
            {
                let at = cause.address.map(|it| format!(" at {it:x}")).unwrap_or_default();
                let (tid, reason) = (stretch.thread.tid, cause.reason.name());
                let _ = writeln!(out, "{tid:>6} -- gap: {reason}{at}");
            }
        }
    }
}

/// Adds to `total` if the event is a cycle count.
pub fn count_cycles(total: &mut Option<u64>, event: Event) {
    if let Event::Cycles(cycles) = event {
        *total = Some(total.unwrap_or(0).saturating_add(cycles));
    }
}

/// What a kind of branch is called.
pub fn branch_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Return => "return",
        _ if kind.is_call() => "call",
        _ => "jump",
    }
}

impl Row for Branch {
    #[inline]
    fn address(&self, end: End) -> Option<u64> {
        Some([self.from, self.to][end as usize])
    }

    #[inline]
    fn cell<'a>(&'a self, field: Field, _: &'a mut String) -> Option<Cell<'a>> {
        (field == Field::Kind).then(|| Cell::Text(branch_name(self.kind)))
    }
}

impl Row for Visit {
    #[inline]
    fn address(&self, end: End) -> Option<u64> {
        Some([self.start, self.end][end as usize])
    }

    #[inline]
    fn cell<'a>(&'a self, field: Field, _: &'a mut String) -> Option<Cell<'a>> {
        (field == Field::Instructions).then_some(Cell::Number(self.instructions.into()))
    }
}

struct InstructionRow<'a> {
    address: u64,
    bytes: &'a [u8],
    isa: Isa,
    disassembler: Disassembler,
}

impl Row for InstructionRow<'_> {
    #[inline]
    fn address(&self, _: End) -> Option<u64> {
        Some(self.address)
    }

    #[inline]
    fn cell<'a>(&'a self, field: Field, text: &'a mut String) -> Option<Cell<'a>> {
        (field == Field::Bytes).then(|| keep(hex::encode(self.bytes), text))
    }

    fn assembly(&self) -> Option<String> {
        Some((self.disassembler)(self.isa, self.address, self.bytes))
    }
}
