//! Steps to packets.

use std::collections::VecDeque;

use fastrand::Rng;

use super::timer::Timer;
use super::{Options, Packets};
use crate::{Instruction, Op, Step};

const RETURN_STACK: usize = 64;

/// The trace of a whole flow, in which time passes at random.
pub fn encode(flow: &[Step], options: Options, seed: u64) -> Vec<u8> {
    let (mut encoder, mut rng) = (Encoder::new(options, seed), Rng::with_seed(!seed));
    let mut time = 1 << 40;
    encoder.time(time);
    for step in flow {
        if rng.u32(..200) == 0 {
            time += rng.u64(..2000);
            encoder.time(time);
        }
        encoder.step(step);
    }
    encoder.take()
}

/// One processor's trace unit.
pub struct Encoder {
    options: Options,
    rng: Rng,
    packets: Packets,
    timer: Timer,
    /// The next instruction, while packets are on.
    here: Option<u64>,
    /// The position of the last PSB.
    last_psb: Option<usize>,
    /// The TNT that is filling, and the TIPs that wait behind it.
    outcomes: String,
    deferred: Vec<u64>,
    returns: VecDeque<u64>,
    in_transaction: bool,
    overflowed: bool,
    /// Whether a guest runs, once a PIP has said; and whether one does after the next far transfer.
    in_guest: Option<bool>,
    next_in_guest: Option<bool>,
}

impl Encoder {
    pub fn new(options: Options, seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            packets: Packets::aligning_tips(options.aligned_tips),
            timer: Timer::new(options.timing),
            here: None,
            last_psb: None,
            outcomes: String::new(),
            deferred: Vec::new(),
            returns: VecDeque::new(),
            in_transaction: false,
            overflowed: false,
            in_guest: None,
            next_in_guest: None,
            options,
        }
    }

    /// Stamps what follows with this TSC, as nearly as the timing packets can.
    pub fn time(&mut self, tsc: u64) {
        if self.last_psb.is_none() {
            return self.timer.set(tsc);
        }
        let mut timing = Packets::new();
        self.timer.advance(tsc, &mut timing);
        // Only a packet forces out a TNT that is not full.
        if timing.size() != 0 {
            self.flush();
            self.packets.raw(&timing.take());
        }
    }

    /// The next [`Step::On`], interrupt or far transfer leads into a guest, or into the host.
    pub fn machine(&mut self, guest: bool) {
        self.next_in_guest = Some(guest);
    }

    /// All the trace since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        self.flush();
        self.packets.take()
    }

    pub fn step(&mut self, step: &Step) {
        let since = |psb| self.packets.position() - psb;
        let due = |psb| since(psb) >= self.options.psb_period;
        if !self.overflowed && self.last_psb.is_none_or(due) {
            self.psb();
        }
        let Some(here) = self.here else {
            if let Some(address) = step.next().filter(|&next| self.traces(next)) {
                self.enable(address);
            } else if *step == Step::Overflow {
                self.overflow();
            }
            return;
        };
        self.extras(here);
        match *step {
            Step::On(_) => panic!("tracing is on already"),
            Step::Run { instruction, taken, next } => self.run(instruction, taken, next),
            Step::Interrupt { address, handler } => self.interrupt(address, handler),
            Step::Off(address) => self.interrupt(address, None),
            Step::Overflow => self.overflow(),
        }
    }

    fn run(&mut self, instruction: Instruction, taken: bool, next: Option<u64>) {
        let Instruction { op, .. } = instruction;
        let Some(next) = next.filter(|&next| self.traces(next)) else {
            let hidden = self.options.skl014 && matches!(op, Op::Jump(_) | Op::Call(_));
            if op != Op::SystemCall {
                self.returns.clear();
            }
            return self.disable(next.filter(|_| !hidden));
        };
        self.here = Some(next);
        if op == Op::IndirectCall || matches!(op, Op::Call(to) if to != instruction.end()) {
            self.returns.truncate(RETURN_STACK - 1);
            self.returns.push_front(instruction.end());
        }
        match op {
            Op::JumpIf(_) => self.outcome(taken),
            Op::IndirectJump | Op::IndirectCall if self.options.deferred_tips => {
                self.deferred.push(next);
            }
            Op::Return if self.compresses(next) => self.outcome(true),
            Op::IndirectJump | Op::IndirectCall | Op::Return => _ = self.flushed().tip(next),
            Op::SystemCall | Op::ExceptionReturn => _ = self.crossed().tip(next),
            Op::Plain | Op::Barrier | Op::Wait | Op::Jump(_) | Op::Call(_) => {}
        }
    }

    /// Pops for a return to `target`, and says whether an outcome can stand for it.
    fn compresses(&mut self, target: u64) -> bool {
        let hit = self.returns.pop_front() == Some(target);
        if !hit && !self.options.compress_after_miss {
            self.returns.clear();
        }
        hit && self.options.return_compression
    }

    fn interrupt(&mut self, address: u64, handler: Option<u64>) {
        if std::mem::take(&mut self.in_transaction) {
            self.flushed().mode_tsx_abort();
        }
        self.flushed().fup(address);
        match handler.filter(|&handler| self.traces(handler)) {
            Some(handler) => {
                self.here = Some(handler);
                self.crossed().tip(handler);
            }
            None => self.disable(handler),
        }
    }

    fn enable(&mut self, address: u64) {
        self.here = Some(address);
        if !std::mem::take(&mut self.overflowed) {
            self.crossed().mode_exec(64).pge(address);
        } else if self.rng.bool() {
            self.packets.widen(6).fup(address);
        } else {
            self.packets.widen(6).pge(address);
        }
    }

    fn disable(&mut self, target: Option<u64>) {
        self.here = None;
        self.flushed().pgd(target);
    }

    fn overflow(&mut self) {
        self.flushed().ovf();
        self.returns.clear();
        (self.here, self.overflowed) = (None, true);
    }

    fn psb(&mut self) {
        self.flush();
        self.last_psb = Some(self.packets.position());
        self.returns.clear();
        self.packets.psb();
        if let Some(here) = self.here {
            let packets = self.packets.mode_tsx(self.in_transaction);
            packets.mode_exec(64).fup(here);
        }
        self.timer.status(&mut self.packets);
        self.pip();
        self.packets.psb_end();
    }

    /// Packets that leave the flow as it is.
    fn extras(&mut self, here: u64) {
        let Options { transactions, power, pebs, .. } = self.options;
        match self.rng.u32(..400) {
            0..4 if transactions => {
                self.in_transaction ^= true;
                let in_transaction = self.in_transaction;
                self.flushed().mode_tsx(in_transaction).fup(here);
            }
            4 if power => _ = self.flushed().sleep(here),
            5 if power => _ = self.flushed().mnt(0x8202_8202_8202_8202),
            6 if pebs => _ = self.flushed().pebs(&[here, 0x0d0d, 6], 8, true).fup(here),
            7 if pebs => _ = self.flushed().pebs(&[0xf302, 0], 4, false),
            _ => {}
        }
    }

    fn traces(&self, address: u64) -> bool {
        let filter = self.options.filter.as_ref();
        filter.is_none_or(|filter| filter.contains(&address))
    }

    fn outcome(&mut self, taken: bool) {
        if !self.options.tnt {
            return;
        }
        self.outcomes.push(if taken { 'T' } else { 'N' });
        if self.outcomes.len() == if self.options.long_tnt { 47 } else { 6 } {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if !self.outcomes.is_empty() {
            self.packets.tnt(&self.outcomes);
            self.outcomes.clear();
        }
        for target in std::mem::take(&mut self.deferred) {
            self.loosened().tip(target);
        }
    }

    /// Ready for the target of a transfer, which may be a VM entry or exit.
    fn crossed(&mut self) -> &mut Packets {
        if self.in_guest != self.next_in_guest {
            self.flush();
            self.in_guest = self.next_in_guest;
            // A guest's TSC may be ahead or behind.
            let offset = self.rng.i64(-1 << 39..1 << 39).cast_unsigned();
            self.timer.offset = if self.in_guest == Some(true) { offset } else { 0 };
            self.pip();
        }
        self.flushed()
    }

    fn pip(&mut self) {
        match self.in_guest {
            Some(true) => _ = self.packets.pip_non_root(0x5000),
            Some(false) => _ = self.packets.pip(0x9000),
            None => {}
        }
    }

    /// Ready for a packet that forces out the TNT.
    fn flushed(&mut self) -> &mut Packets {
        self.flush();
        self.loosened()
    }

    fn loosened(&mut self) -> &mut Packets {
        if self.options.loose && self.rng.u32(..4) == 0 {
            let padding = &[0; 3][self.rng.usize(..=3)..];
            self.packets.raw(padding).widen(self.rng.usize(..=8));
        }
        &mut self.packets
    }
}
