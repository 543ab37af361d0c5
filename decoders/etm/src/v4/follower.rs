//! What committed packets mean for the flow.

use auxtrace_flow::{
    Cause, Context, Ending, Event, Isa, Outcomes, Plan, Reason, Transaction, Walker,
};

use super::features::UnitFeatures;
use super::guests::Guests;
use super::packet::{Address, Packet, PeContext};
use super::summaries;
use crate::Profile;

/// The exception number of `SVC`, `HVC` and `SMC` on A-profile cores.
const CALL: u16 = 2;
/// That of `SVC` on M-profile cores.
const SV_CALL: u16 = 11;
/// The return address of an M-profile exception that follows straight on from another.
const TAIL_CHAIN: u64 = 0xffff_fffe;

/// What must be remembered from one packet to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FollowerState {
    pub context: Option<PeContext>,
    /// Whether there has been an address since decoding last began.
    pub placed: bool,
    pub timed: bool,
    /// A Trace Info packet awaits its address.
    after_info: bool,
    /// A Trace On packet awaits its address.
    starting: bool,
    /// The return address of an exception that has been given no target.
    interrupted: Option<Address>,
    /// The gap that last emptied our copy of the return stack, but not the trace unit's.
    hid_calls: Option<Cause>,
    /// A Q packet of this many instructions awaits its address.
    q: Option<u32>,
    /// The latest address, if it left the flow in a gap. A context that follows may end that.
    unplaced: Option<u64>,
    /// Cycles that were counted up to a branch whose target is yet to come.
    cycles: u64,
}

impl FollowerState {
    /// Whether atoms and addresses mean no more than they usually do.
    pub fn is_routine(&self) -> bool {
        self.context.is_some()
            && !self.after_info
            && !self.starting
            && self.q.is_none()
            && self.cycles == 0
    }

    /// The cycles go on the tape, which must by now hold the instructions that they count.
    pub fn report_cycles(&mut self, walker: &mut Walker) {
        if self.cycles != 0 {
            walker.event(Event::Cycles(std::mem::take(&mut self.cycles)));
        }
    }
}

/// Applies one packet.
pub struct Follower<'f, 'w, 'a> {
    pub features: &'f UnitFeatures,
    pub progress: &'f mut FollowerState,
    pub guests: &'f mut Guests,
    pub walker: &'f mut Walker<'w, 'a>,
    /// Of the packet that is being read, which may be a later one that commits this one.
    pub position: usize,
}

impl Follower<'_, '_, '_> {
    pub fn follow(&mut self, packet: Packet) {
        if let Err(cause) = self.apply(packet) {
            self.lose(cause);
        }
    }

    fn lose(&mut self, cause: Cause) {
        self.walker.lose(cause, self.position);
        self.progress.report_cycles(self.walker);
        self.progress.hid_calls = self.features.return_stack.then_some(cause);
    }

    /// The trace unit empties its return stack. In a gap, it goes on to fill it unseen.
    fn clear_returns(&mut self) {
        self.walker.clear_returns();
        self.progress.hid_calls.take_if(|_| !self.walker.track().is_lost());
    }

    fn apply(&mut self, packet: Packet) -> Result<(), Cause> {
        match packet {
            Packet::Atoms(atoms) => self.atoms(atoms)?,
            Packet::Address(address, context) => self.arrive(address, context),
            Packet::Context(Some(context)) => {
                let unplaced = self.progress.unplaced.take();
                self.set_context(context, unplaced.or(self.walker.address()));
                unplaced.into_iter().for_each(|address| self.walker.jump(address, self.position));
            }
            Packet::TraceInfo { .. } => {
                self.progress.after_info = true;
                self.walker.sync();
            }
            Packet::TraceOn => {
                self.leave(None);
                self.walker.clear_returns();
                self.walker.distrust_time();
                self.walker.resume();
                self.progress.starting = true;
                self.progress.interrupted = None;
                self.progress.unplaced = None;
            }
            Packet::Exception { number, address, context, is_target } => {
                self.exception(number, address, context, is_target);
            }
            Packet::SourceAddress(source) => self.source_address(source),
            Packet::Q { instructions, address } => {
                self.progress.q = instructions;
                if instructions.is_none() {
                    self.lose(Cause {
                        reason: Reason::UnknownPath,
                        address: self.walker.address(),
                    });
                }
                address.into_iter().for_each(|address| self.arrive(address, None));
            }
            // On A-profile cores the instruction itself tells, in ETE too.
            Packet::ExceptionReturn if self.features.profile != Profile::A => {
                // Cortex-M returns with an ordinary instruction, which is then no branch.
                self.walker.stop();
                self.walker.event(Event::ExceptionReturn);
            }
            Packet::TransactionStart => self.walker.event(Event::Transaction(Transaction::Start)),
            Packet::TransactionCommit => self.walker.event(Event::Transaction(Transaction::Commit)),
            Packet::TransactionFailure => {
                self.leave(None);
                self.walker.event(Event::Transaction(Transaction::Abort));
            }
            Packet::Timestamp { ticks, .. } => {
                self.progress.timed = true;
                self.walker.set_time(ticks);
            }
            Packet::CycleCount { cycles: Some(cycles), .. } if self.walker.is_branching() => {
                self.progress.cycles += cycles;
            }
            Packet::CycleCount { cycles: Some(cycles), .. } => {
                self.walker.event(Event::Cycles(cycles))
            }
            Packet::Event(mask) => self.walker.event(Event::Trigger(mask)),
            Packet::Instrumentation { value, .. } => self.walker.event(Event::Value(value)),
            _ => {}
        }
        Ok(())
    }

    fn atoms(&mut self, mut atoms: Outcomes) -> Result<(), Cause> {
        while !atoms.is_empty() {
            let Some(start) = self.start()? else { break };
            let plan = self.walker.plan(start, atoms.take(Plan::MAX_OUTCOMES), false)?;
            self.walker.take(&plan);
            atoms = atoms.skip(plan.used.into());
        }
        Ok(())
    }

    /// Where the instructions of a P0 element start; nothing within a gap.
    fn start(&mut self) -> Result<Option<u64>, Cause> {
        self.progress.unplaced = None;
        if let Some(step) = self.walker.branching() {
            let target = self.predicted_target(step.ending()).ok_or_else(|| {
                let branch = self.walker.branching_from().map_or(step.start, |it| it.last);
                self.progress.hid_calls.unwrap_or(Reason::Mismatch.at(branch))
            })?;
            self.leave(Some(target.value()));
            self.set_isa(target);
        }
        // An exception with no target went nowhere: the flow goes on where it was interrupted.
        if let Some(address) = self.progress.interrupted.filter(|_| !self.walker.track().is_lost())
        {
            self.arrive(address, None);
        }
        match self.walker.address() {
            _ if self.walker.track().is_lost() => Ok(None),
            Some(address) if self.progress.context.is_some() => Ok(Some(address)),
            None if self.progress.placed => Err(Reason::BadPacket.into()),
            _ => Err(Reason::NoSync.into()),
        }
    }

    /// An indirect branch that is given no address went to the top of the return stack.
    fn predicted_target(&mut self, ending: Ending) -> Option<Address> {
        // The hardware looks at the stack before a call pushes on it.
        let link = (ending == Ending::IndirectCall).then(|| self.walker.pop_return()).flatten();
        let target = self.walker.pop_return();
        link.into_iter().for_each(|link| self.walker.push_return(link));
        target.map(Address)
    }

    /// Completes the step that is branching, if one is, with its target or with none.
    fn leave(&mut self, target: Option<u64>) {
        let returning = self.walker.branching().is_some_and(|step| step.ending() == Ending::Far);
        match target {
            Some(target) => self.walker.target(target),
            None => self.walker.stop(),
        }
        self.progress.report_cycles(self.walker);
        if returning {
            self.walker.event(Event::ExceptionReturn);
        }
    }

    /// The next instruction after the latest P0 element is at `address`.
    fn arrive(&mut self, address: Address, context: Option<PeContext>) {
        let value = address.value();
        self.progress.interrupted = None;
        if let Some(count) = self.progress.q.take() {
            self.run(|walker, start| summaries::q(walker, start, count, value));
        }
        if self.walker.is_branching() {
            self.leave(Some(value));
        } else if let Some(expected) = self.walker.address().filter(|&known| known != value) {
            self.lose(Reason::Mismatch.at(expected));
        }
        if let Some(context) = context.or(self.progress.context) {
            self.set_context(context, Some(value));
        }
        self.set_isa(address);
        self.walker.jump(value, self.position);
        self.progress.unplaced = self.walker.track().is_lost().then_some(value);
        self.progress.placed = true;
        // The hardware's stack stays empty from Trace Info to its address.
        if std::mem::take(&mut self.progress.after_info) || self.progress.starting {
            self.clear_returns();
        }
        if std::mem::take(&mut self.progress.starting) {
            self.walker.event(Event::TraceOn(value));
        }
    }

    /// Runs the instructions of a P0 element other than an atom.
    fn run(&mut self, element: impl FnOnce(&mut Walker, u64) -> Result<(), Cause>) {
        let start = self.start();
        let result =
            start.and_then(|start| start.map_or(Ok(()), |start| element(self.walker, start)));
        result.unwrap_or_else(|cause| self.lose(cause));
    }

    fn exception(
        &mut self,
        number: u16,
        address: Option<Address>,
        context: Option<PeContext>,
        is_target: bool,
    ) {
        let a_profile = self.features.profile == Profile::A;
        let value = address.unwrap_or_default().value();
        // With no address since the exception before, nothing that is traced ran in between.
        let idle =
            self.progress.placed && self.walker.address().is_none() && !self.walker.is_branching();
        match address {
            Some(address) if is_target => self.arrive(address, context),
            Some(_) if !idle && (a_profile || value != TAIL_CHAIN) => {
                self.run(|walker, start| walker.run_to(start, value));
            }
            _ => {}
        }
        self.leave(None);
        self.progress.interrupted = address.filter(|_| a_profile && self.progress.placed);
        self.progress.unplaced = None;
        context.into_iter().for_each(|context| self.set_context(context, None));
        if let Some(context) = self.progress.context {
            self.guests.leave(&context.software, value);
        }
        self.walker.event(match number {
            CALL if a_profile => Event::SystemCall(value),
            SV_CALL if !a_profile => Event::SystemCall(value),
            _ => Event::Exception { number: Some(number), address: value },
        });
    }

    fn source_address(&mut self, source: Address) {
        let value = source.value();
        self.run(|walker, start| summaries::source_address(walker, start, value));
        // Whatever the way there was, the instruction itself is certain.
        if self.walker.track().is_lost() {
            self.arrive(source, None);
            self.run(|walker, start| summaries::source_address(walker, start, value));
        }
    }

    /// The next instruction is at `address`, if that is known.
    fn set_context(&mut self, context: PeContext, address: Option<u64>) {
        let ids = |context: PeContext| (context.software.context_id, context.software.vmid);
        if self.progress.context.replace(context).map(ids) != Some(ids(context)) {
            // The thread may have left another core since the last timestamp.
            self.walker.distrust_time();
        }
        let machine = self.guests.enter(&context.software, address);
        self.walker.set_context(Context { machine, ..context.software });
        self.set_isa(Address(u64::from(self.walker.isa() == Isa::T32)));
    }

    fn set_isa(&mut self, address: Address) {
        self.walker.set_isa(match self.progress.context {
            Some(PeContext { aarch64: true, .. }) => Isa::A64,
            _ if address.is_t32() => Isa::T32,
            _ => Isa::A32,
        });
    }
}
