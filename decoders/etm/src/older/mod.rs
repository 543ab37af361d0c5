//! What ETMv3 and PTM share: syncs, addresses, exceptions, context and time.
//!
//! They differ in what an atom stands for, and in the layout of a few packets. A [`Dialect`]
//! supplies those.

mod fields;
mod packet;
mod reader;

use std::fmt::Display;
use std::ops::Range;

use auxtrace_flow::{Context, Decoder, Ending, Event, Lister, Outcomes, Reason, Rules, Walker};

pub(crate) use fields::{Fault, Fields};
use packet::{Branch, ISync, PeState};
pub(crate) use packet::{Packet, SyncReason, Target};
use reader::Parser;

use crate::{Config, Profile};

/// Stands for a return address that the trace does not give, as in ETMv4 when a Cortex-M core
/// chains one handler to another.
const UNKNOWN_RETURN: u64 = 0xffff_fffe;

/// One of the two protocols. `at` is the position of the packet in hand.
pub(crate) trait Dialect: Clone + PartialEq {
    fn new(config: &Config) -> Self;

    fn rules(&self) -> Rules;

    /// Reads a packet that the two do not have in common.
    fn parse(header: u8, fields: &mut Fields) -> Result<Packet, Fault>;

    fn atoms(&mut self, atoms: Outcomes, walker: &mut Walker, at: usize);

    /// A Branch Address packet with no exception.
    fn branch(&mut self, target: Target, walker: &mut Walker, at: usize);

    /// The core has run up to the instruction at `address`, and that too.
    fn reach(&mut self, address: u64, walker: &mut Walker, at: usize);

    /// Whether it holds its newest atom back, so that the walker is an instruction behind.
    const HOLDS_ATOM: bool = false;

    /// Whether it has used atoms for a block that it has not given the walker yet.
    fn is_mid_block(&self) -> bool {
        false
    }

    /// An I-Sync has been applied.
    fn synchronized(&mut self, _: &Walker) {}

    /// The newest instruction did not complete after all.
    fn cancel(&mut self) {}

    /// Gives the walker all that was held back in case a later packet changed it.
    fn flush(&mut self, _: &mut Walker, _at: usize) {}
}

/// Decodes one source's ETMv3 or PTM trace.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Older<D> {
    reader: Parser,
    dialect: D,
    /// Whether an I-Sync has come since packets were last lost.
    started: bool,
    context: Context,
    /// The cycles up to the newest instruction that are not yet reported, and those after it.
    cycles: u64,
    later_cycles: u64,
}

impl<D: Dialect> Older<D> {
    pub fn new(config: &Config) -> Self {
        Self {
            reader: Parser::new(config),
            dialect: D::new(config),
            started: false,
            context: Context::default(),
            cycles: 0,
            later_cycles: 0,
        }
    }

    /// Applies the packets from `at` on, and gives the position after them.
    fn apply_all(&mut self, bytes: &[u8], mut at: usize, all: bool, walker: &mut Walker) -> usize {
        while let Some(read) = self.reader.read::<D>(&bytes[at..], all) {
            match self.reader.config.is_cycle_accurate() {
                true => self.apply_counted(read.packet, read.cycles.into(), walker, at),
                false => self.apply(read.packet, walker, at),
            }
            at += read.size;
        }
        at
    }

    /// Applies a packet so that each block is followed by the cycles up to its last instruction.
    fn apply_counted(&mut self, packet: Packet, cycles: u64, walker: &mut Walker, at: usize) {
        match packet {
            Packet::Atoms(atoms) if D::HOLDS_ATOM && !atoms.is_empty() => {
                // Each atom of a P-header has a cycle of its own, or else all come before the first.
                let each = u64::from(cycles == u64::from(atoms.len()));
                self.later_cycles += cycles - each * u64::from(atoms.len());
                for index in 0..atoms.len() {
                    self.apply(Packet::Atoms(atoms.skip(index).take(1)), walker, at);
                    if !self.dialect.is_mid_block() && !walker.is_branching() {
                        self.report_cycles(walker);
                    }
                    self.cycles += std::mem::take(&mut self.later_cycles) + each;
                }
            }
            _ if D::HOLDS_ATOM => {
                self.later_cycles += cycles;
                self.apply(packet, walker, at);
            }
            _ => {
                self.cycles += cycles;
                self.apply(packet, walker, at);
                self.report_cycles(walker);
            }
        }
    }

    fn apply(&mut self, packet: Packet, walker: &mut Walker, at: usize) {
        match packet {
            Packet::ASync | Packet::Padding | Packet::Ignore | Packet::Data => {}
            Packet::Bad => {
                self.flush(walker, at);
                walker.lose(Reason::BadPacket, at);
                walker.distrust_time();
                (self.started, self.context.vmid) = (false, None);
            }
            Packet::Unsynced => skip(walker, at),
            Packet::ISync(sync) => self.synchronize(sync, walker, at),
            Packet::Timestamp(Some(ticks)) => walker.set_time(ticks),
            Packet::Timestamp(None) => {}
            Packet::Trigger => walker.event(Event::Trigger(1)),
            Packet::ContextId(id) => {
                self.flush(walker, at);
                if self.context.context_id.replace(id) != Some(id) {
                    // The thread may have left another core since the last timestamp.
                    walker.distrust_time();
                }
                walker.set_context(self.context);
            }
            Packet::Vmid(id) => {
                self.flush(walker, at);
                self.context.vmid = Some(id.into());
                walker.set_context(self.context);
            }
            Packet::CycleCount | Packet::Atoms(Outcomes::NONE) | Packet::ExceptionEntry => {}
            _ if !self.started => skip(walker, at),
            Packet::Atoms(atoms) => self.dialect.atoms(atoms, walker, at),
            Packet::Branch(branch) => self.branch(branch, walker, at),
            Packet::WaypointUpdate(target) => {
                // Whatever the way there was, the instruction itself is certain.
                if walker.track().is_lost() {
                    enter(target, walker, at);
                }
                self.dialect.reach(target.address.into(), walker, at);
            }
            // The instruction itself tells, and may yet be cancelled.
            Packet::ExceptionReturn if self.reader.config.profile == Profile::A => {}
            // Cortex-M returns with an ordinary instruction, which is then no branch.
            Packet::ExceptionReturn => {
                self.flush(walker, at);
                walker.stop();
                walker.event(Event::ExceptionReturn);
            }
        }
    }

    fn synchronize(&mut self, sync: ISync, walker: &mut Walker, at: usize) {
        let carries_on = self.started && sync.reason == SyncReason::Periodic;
        self.flush(walker, at);
        self.started = true;
        let Some(target) = sync.target else {
            return walker.lose(Reason::Unsupported, at);
        };
        let first = u64::from(sync.in_progress.unwrap_or(target.address));
        if carries_on {
            arrive(target, walker, at);
        } else {
            walker.stop();
        }
        if sync.reason == SyncReason::Overflow {
            walker.lose(Reason::Overflow, at);
        }
        if sync.reason != SyncReason::Periodic {
            walker.distrust_time();
        }
        walker.clear_returns();
        self.context.context_id = sync.context_id;
        self.set_state(sync.state, walker);
        if carries_on {
            walker.sync();
        } else {
            walker.resume();
        }
        if sync.reason != SyncReason::Periodic {
            walker.event(Event::TraceOn(first));
        }
        if let Some(address) = sync.in_progress {
            enter(Target { address, ..target }, walker, at);
            self.dialect.reach(first, walker, at);
        }
        enter(target, walker, at);
        self.dialect.synchronized(walker);
    }

    fn branch(&mut self, branch: Branch, walker: &mut Walker, at: usize) {
        if branch.cancel {
            self.dialect.cancel();
        }
        if let Some(number) = branch.exception {
            self.flush(walker, at);
            let address = walker.address().unwrap_or(UNKNOWN_RETURN);
            walker.stop();
            walker.event(if number == supervisor_call(self.reader.config.profile) {
                Event::SystemCall(address)
            } else {
                let number = Some(number);
                Event::Exception { number, address }
            });
        } else {
            self.dialect.branch(branch.target, walker, at);
        }
        if let Some(state) = branch.state {
            self.flush(walker, at);
            self.set_state(state, walker);
        }
        // A change of state may have brought the target's code into view.
        if branch.exception.is_some() || walker.track().is_lost() {
            enter(branch.target, walker, at);
        }
    }

    fn set_state(&mut self, state: PeState, walker: &mut Walker) {
        self.context.security = state.security;
        if let Some(hyp) = state.hyp {
            self.context.level = hyp.then_some(2);
        }
        walker.set_context(self.context);
    }

    fn flush(&mut self, walker: &mut Walker, at: usize) {
        self.dialect.flush(walker, at);
        self.report_cycles(walker);
        self.cycles = std::mem::take(&mut self.later_cycles);
        self.report_cycles(walker);
    }

    fn report_cycles(&mut self, walker: &mut Walker) {
        if self.cycles != 0 {
            walker.event(Event::Cycles(std::mem::take(&mut self.cycles)));
        }
    }
}

/// The number of the exception that `SVC` raises.
fn supervisor_call(profile: Profile) -> u16 {
    match profile {
        Profile::A => 10,
        Profile::M7 | Profile::M8 => 11,
    }
}

/// Trace that cannot be placed is a gap, or more of the one that is open.
fn skip(walker: &mut Walker, at: usize) {
    if !walker.track().is_lost() {
        walker.lose(Reason::NoSync, at);
    }
}

/// The flow is at `target`, however it got there.
pub(crate) fn enter(target: Target, walker: &mut Walker, at: usize) {
    let address = target.address.into();
    match target.set.isa() {
        Some(isa) => {
            walker.stop();
            walker.set_isa(isa);
            walker.jump(address, at);
        }
        None => walker.lose(Reason::Unsupported.at(address), at),
    }
}

/// The flow has come to `target` by itself: it ends an indirect branch, or the code must agree.
pub(crate) fn arrive(target: Target, walker: &mut Walker, at: usize) {
    let address = target.address.into();
    if let Some(step) = walker.branching() {
        walker.target(address);
        if step.ending() == Ending::Far {
            walker.event(Event::ExceptionReturn);
        }
    } else if let Some(here) = walker.address().filter(|&here| here != address) {
        walker.lose(Reason::Mismatch.at(here), at);
    }
    enter(target, walker, at);
}

/// Where an atom's instructions start. It is a gap if the trace has not said.
pub(crate) fn start_of_atom(walker: &mut Walker, at: usize) -> Option<u64> {
    if walker.address().is_none() && !walker.track().is_lost() {
        match walker.branching() {
            Some(step) => walker.lose(Reason::Mismatch.at(step.start), at),
            None => walker.lose(Reason::BadPacket, at),
        }
    }
    walker.address()
}

impl<D: Dialect> Decoder for Older<D> {
    fn rules(&self) -> Rules {
        self.dialect.rules()
    }

    fn decode(&mut self, bytes: &[u8], at: usize, walker: &mut Walker) -> usize {
        self.apply_all(bytes, at, false, walker)
    }

    fn finish(&mut self, rest: &[u8], walker: &mut Walker) {
        let at = self.apply_all(rest, 0, true, walker);
        self.flush(walker, at);
        if rest[at..].iter().any(|&byte| byte != 0) {
            walker.lose(Reason::Truncated, at);
        }
    }

    fn find_sync(&self, bytes: &[u8]) -> Option<usize> {
        reader::find_sync(bytes)
    }

    fn guess(&self) -> Self {
        Self::new(&self.reader.config)
    }

    fn is_settled(&self) -> bool {
        let config = &self.reader.config;
        let traces_vmid = config.etmcr >> 30 & 1 != 0;
        self.started
            && (self.reader.knows_time() || !config.has_timestamps())
            && (self.context.vmid.is_some() || !traces_vmid)
    }

    fn first_time(&self, mut bytes: &[u8]) -> Option<u64> {
        let mut reader = Parser::new(&self.reader.config);
        loop {
            let read = reader.read::<D>(bytes, true)?;
            if let Packet::Timestamp(Some(ticks)) = read.packet {
                return Some(ticks);
            }
            bytes = &bytes[read.size..];
        }
    }
}

impl<D: Dialect> Lister for Older<D> {
    fn list(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, &dyn Display)) -> usize {
        let mut at = 0;
        while let Some(read) = self.reader.read::<D>(&bytes[at..], true) {
            let Config { protocol, profile, .. } = self.reader.config;
            let name = match read.packet {
                Packet::Branch(Branch { exception: Some(number), .. }) => {
                    protocol.exception_name(profile, number)
                }
                _ => None,
            };
            match name {
                Some(name) => each(at..at + read.size, &format_args!("{read} name={name}")),
                None => each(at..at + read.size, &read),
            }
            at += read.size;
        }
        at
    }
}
