//! Turns the steps of a flow into trace elements.

use fastrand::Rng;

use super::speculation::Speculation;
use super::{Context, Element, Options};
use crate::{Instruction, Op, Step};

const CALL_EXCEPTION: u8 = 0x02;
const IRQ_EXCEPTION: u8 = 0x0e;

/// One flow as one source's bare trace.
pub fn encode(flow: &[Step], options: Options, seed: u64) -> Vec<u8> {
    let mut encoder = Encoder::new(options, seed);
    flow.iter().for_each(|step| encoder.step(step));
    encoder.take()
}

/// Why the decoder has yet to be told where the current run of instructions starts.
#[derive(Clone, Copy, PartialEq)]
enum Owed {
    Nothing,
    /// An indirect branch's target. The return stack may stand for it, unless the branch links.
    Target {
        predictable: bool,
    },
    /// A sync point's address, which comes after so many more atoms.
    Sync {
        delay: u8,
    },
}

/// One trace unit.
pub struct Encoder {
    options: Options,
    rng: Rng,
    out: Speculation,
    /// The position at which the next sync point is due.
    next_sync: usize,
    /// The first instruction that no element has covered yet.
    start: u64,
    owed: Owed,
    /// Branches since `start` that were not taken, and that a Source Address may yet cover.
    untaken: u32,
    return_stack: Vec<u64>,
    in_transaction: bool,
    /// A transaction has just failed, so the flow goes on without Trace On.
    failed: bool,
    thread: u32,
    /// The thread that the trace has named since the last sync point.
    named: Option<u32>,
    /// The exception level, and the one that the next exception or return leads to.
    level: u8,
    next_level: u8,
    time: u64,
    time_due: bool,
}

impl Encoder {
    pub fn new(options: Options, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            options,
            out: Speculation::new(options, rng.fork()),
            rng,
            next_sync: 0,
            start: 0,
            owed: Owed::Nothing,
            untaken: 0,
            return_stack: Vec::new(),
            in_transaction: false,
            failed: false,
            thread: 0,
            named: None,
            level: 0,
            next_level: 0,
            time: 0,
            time_due: false,
        }
    }

    /// Names the thread of the flow from the next [`Step::On`].
    pub fn thread(&mut self, tid: u32) {
        self.thread = tid;
    }

    /// The next [`Step::On`], exception or exception return leads to this exception level.
    pub fn level(&mut self, level: u8) {
        self.next_level = level;
    }

    /// Stamps what follows, if the options ask for timestamps.
    pub fn time(&mut self, time: u64) {
        (self.time, self.time_due) = (time, true);
    }

    /// Stops the unit and takes its trace. What follows starts with a sync point.
    pub fn take(&mut self) -> Vec<u8> {
        self.settle();
        self.end_transaction();
        self.out.commit_all();
        (self.next_sync, self.failed) = (0, false);
        self.out.packets.take()
    }

    pub fn step(&mut self, step: &Step) {
        let seen = match self.options.filter {
            Some((start, end)) => step.within(&(start..end)),
            None => Some(*step),
        };
        let Some(step) = seen else { return };
        match step {
            Step::On(address) => self.on(address),
            Step::Run { instruction, taken, next } => self.run(instruction, taken, next),
            Step::Interrupt { address, handler } => self.exception(IRQ_EXCEPTION, address, handler),
            Step::Off(_) => {
                self.settle();
                if std::mem::take(&mut self.in_transaction) {
                    self.out.write(Element::TransactionFailure);
                    self.failed = true;
                } else if self.options.speculation > 0 && self.rng.bool() {
                    self.abandon(Element::Discard);
                }
            }
            Step::Overflow => {
                self.settle();
                self.abandon(Element::Overflow);
            }
        }
    }

    fn on(&mut self, address: u64) {
        let synced = self.sync();
        if !std::mem::take(&mut self.failed) || synced || self.named != Some(self.thread) {
            self.out.write(Element::TraceOn);
        }
        self.return_stack.clear();
        (self.start, self.level) = (address, self.next_level);
        self.address_and_context();
        self.timestamp();
    }

    fn run(&mut self, instruction: Instruction, taken: bool, next: Option<u64>) {
        let end = instruction.end();
        match instruction.op {
            Op::Plain => return,
            Op::Wait if !self.options.traces_waits => return,
            Op::SystemCall => return self.exception(CALL_EXCEPTION, end, next),
            Op::JumpIf(_) if !taken && self.options.source_addresses => return self.untaken += 1,
            _ => {}
        }
        // Q cannot say whether a branch to the next instruction was taken.
        let q_fits =
            self.untaken == 0 && taken == (next != Some(end)) && self.level == self.next_level;
        match next {
            Some(next) if self.options.q_elements && q_fits && self.rng.u8(..4) == 0 => {
                self.prepare(false);
                let instructions = ((end - self.start) / 4) as u32;
                self.out.write(Element::Q { instructions, next });
                self.start = next;
                return;
            }
            _ if self.options.source_addresses && taken && self.rng.u8(..3) == 0 => {
                self.prepare(false);
                self.untaken = 0;
                self.out.write(Element::SourceAddress(instruction.address));
            }
            _ => {
                self.prepare(true);
                self.untaken_atoms();
                let conditional = matches!(instruction.op, Op::JumpIf(_));
                self.out.write(Element::Atom(taken || !conditional));
            }
        }
        self.start = next.unwrap_or_default();
        self.after_waypoint(instruction, next.is_some());
        if instruction.op == Op::ExceptionReturn && next.is_some() {
            self.change_level();
        }
    }

    fn after_waypoint(&mut self, instruction: Instruction, goes_on: bool) {
        let links = matches!(instruction.op, Op::Call(_) | Op::IndirectCall);
        // Nothing is pushed between Trace Info and its address.
        if links && self.owed == Owed::Nothing {
            self.return_stack.push(instruction.end());
            if self.return_stack.len() > self.options.return_stack {
                self.return_stack.remove(0);
            }
        }
        let indirect = matches!(
            instruction.op,
            Op::IndirectJump | Op::IndirectCall | Op::Return | Op::ExceptionReturn
        );
        self.owed = match self.owed {
            _ if !goes_on => Owed::Nothing,
            Owed::Sync { .. } if indirect => Owed::Sync { delay: 0 },
            _ if indirect => {
                Owed::Target { predictable: !links && instruction.op != Op::ExceptionReturn }
            }
            owed => owed,
        };
        match instruction.op {
            Op::ExceptionReturn if !self.options.ete => self.out.write(Element::ExceptionReturn),
            // ISB stands in for TSTART, which is traced alike.
            Op::Barrier if self.options.transactions && !self.in_transaction => {
                self.out.write(Element::TransactionStart);
                self.in_transaction = true;
            }
            Op::JumpIf(_) if self.rng.u8(..30) == 0 => self.end_transaction(),
            _ => {}
        }
    }

    fn exception(&mut self, number: u8, address: u64, handler: Option<u64>) {
        // OpenCSD pops the return stack even though this form gives the target.
        let is_target = matches!(self.owed, Owed::Target { .. })
            && (address, self.untaken) == (self.start, 0)
            && self.options.return_stack == 0
            && self.options.varied
            && self.rng.bool();
        if is_target {
            self.owed = Owed::Nothing;
        } else {
            if self.untaken > 0 || matches!(self.owed, Owed::Sync { .. }) {
                self.settle();
            }
            self.give_target(true);
            self.timestamp();
        }
        self.end_transaction();
        self.out.write(Element::Exception { number, address, is_target });
        if let Some(handler) = handler {
            self.start = handler;
            if !self.change_level() {
                self.out.write(Element::Address(handler));
            }
        }
    }

    /// Gives the address with its context, if the level changes here.
    fn change_level(&mut self) -> bool {
        let changes = std::mem::replace(&mut self.level, self.next_level) != self.next_level;
        if changes {
            self.owed = Owed::Nothing;
            self.address_and_context();
        }
        changes
    }

    /// Writes what must, or may, come before the next P0 element.
    fn prepare(&mut self, is_atom: bool) {
        if self.sync() {
            let late = self.options.loose_syncs && self.owed == Owed::Nothing;
            let delay = if late { self.rng.u8(..6) } else { 0 };
            self.owed = Owed::Sync { delay };
        }
        match &mut self.owed {
            Owed::Sync { delay: delay @ 1.. } if is_atom => *delay -= 1,
            _ => {
                self.give_target(is_atom);
                self.timestamp();
            }
        }
        if self.options.varied && self.rng.u8(..40) == 0 {
            self.filler();
        }
    }

    /// Writes all that is held back.
    fn settle(&mut self) {
        self.give_target(false);
        self.untaken_atoms();
    }

    fn give_target(&mut self, may_predict: bool) {
        let predicted = may_predict && self.return_stack.last() == Some(&self.start);
        match std::mem::replace(&mut self.owed, Owed::Nothing) {
            Owed::Nothing => {}
            Owed::Target { predictable: true } if predicted => drop(self.return_stack.pop()),
            Owed::Sync { .. } if !self.options.loose_syncs || self.rng.bool() => {
                self.address_and_context();
            }
            _ => self.out.write(Element::Address(self.start)),
        }
    }

    fn untaken_atoms(&mut self) {
        for _ in 0..std::mem::take(&mut self.untaken) {
            self.out.write(Element::Atom(false));
        }
    }

    /// Writes a sync point if one is due.
    fn sync(&mut self) -> bool {
        let due = self.out.packets.position() >= self.next_sync;
        if due {
            self.out.write(Element::Sync { uncommitted: 0, in_transaction: self.in_transaction });
            self.next_sync = self.out.packets.position() + self.options.sync_period;
            self.return_stack.clear();
            (self.named, self.time_due) = (None, true);
        }
        due
    }

    fn address_and_context(&mut self) {
        let changed = self.named.replace(self.thread) != Some(self.thread);
        let context = Context {
            exception_level: self.level,
            thread: (changed || !self.options.varied).then_some(self.thread),
        };
        let (address, alone) = (Element::Address(self.start), Element::Context(Some(context)));
        let elements = match self.options.varied.then(|| self.rng.u8(..4)) {
            Some(0) => &[alone, address][..],
            Some(1) => &[address, alone],
            _ => &[Element::AddressWithContext(self.start, context)],
        };
        elements.iter().for_each(|&element| self.out.write(element));
    }

    fn timestamp(&mut self) {
        if std::mem::take(&mut self.time_due) && self.options.timestamps {
            if self.options.ete && self.options.varied {
                self.out.write(Element::TimestampMarker);
            }
            self.out.write(Element::Timestamp(self.time));
        }
    }

    /// A packet that says nothing of the flow.
    fn filler(&mut self) {
        let element = match self.rng.u8(..4) {
            0 => Element::Ignore,
            1 if self.named.is_some() => Element::Context(None),
            2 if self.options.instrumentation => Element::Instrumentation(self.rng.u64(..)),
            _ => Element::Event(self.rng.u8(1..16)),
        };
        self.out.write(element);
    }

    fn end_transaction(&mut self) {
        if std::mem::take(&mut self.in_transaction) {
            self.out.write(Element::TransactionCommit);
        }
    }

    /// Discard or Overflow, after which the unit starts afresh.
    fn abandon(&mut self, element: Element) {
        self.out.write(element);
        (self.next_sync, self.in_transaction) = (0, false);
    }
}
