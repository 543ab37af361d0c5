//! PTM, or Program Flow Trace, which has an atom or an address for every waypoint: a branch or a
//! barrier.

mod packet;

use auxtrace_flow::{Cause, Ending, Isa, Outcomes, Plan, Reason, Rules, Walker};

use crate::Config;
use crate::older::{Dialect, Fault, Fields, Packet, Target, arrive, start_of_atom};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ptm {
    rules: Rules,
    /// The gap that last emptied our copy of the return stack, but not the trace unit's.
    hid_calls: Option<Cause>,
}

impl Ptm {
    fn lose(&mut self, cause: Cause, walker: &mut Walker, at: usize) {
        walker.lose(cause, at);
        let has_stack = matches!(self.rules, Rules::Arm { return_stack: true, .. });
        self.hid_calls = has_stack.then_some(cause);
    }
}

impl Dialect for Ptm {
    fn new(config: &Config) -> Self {
        let rules = Rules::Arm {
            waits: false,
            data_barriers: config.etmccer >> 24 & 1 != 0,
            return_stack: config.etmcr >> 29 & 1 != 0,
        };
        Self { rules, hid_calls: None }
    }

    fn rules(&self) -> Rules {
        self.rules
    }

    fn parse(header: u8, fields: &mut Fields) -> Result<Packet, Fault> {
        packet::parse(header, fields)
    }

    fn atoms(&mut self, mut atoms: Outcomes, walker: &mut Walker, at: usize) {
        while !atoms.is_empty()
            && let Some(start) = start_of_atom(walker, at)
        {
            let plan = walker.plan(start, atoms, false);
            match plan.and_then(|plan| take_predicted(&plan, self.hid_calls, walker)) {
                Ok(used) => atoms = atoms.skip(used),
                Err(cause) => self.lose(cause, walker, at),
            }
        }
    }

    fn branch(&mut self, target: Target, walker: &mut Walker, at: usize) {
        if let Err(cause) = run_to_waypoint(target.address.into(), walker) {
            self.lose(cause, walker, at);
        }
        arrive(target, walker, at);
    }

    fn reach(&mut self, address: u64, walker: &mut Walker, at: usize) {
        if let Some(start) = start_of_atom(walker, at)
            && let Err(cause) = run_through(start, address, walker)
        {
            self.lose(cause, walker, at);
        }
    }

    fn synchronized(&mut self, walker: &Walker) {
        self.hid_calls.take_if(|_| !walker.track().is_lost());
    }
}

/// Takes a plan made of atoms, and says how many it used. An E atom on an indirect branch means
/// that the return stack had its target.
fn take_predicted(
    plan: &Plan,
    hid_calls: Option<Cause>,
    walker: &mut Walker,
) -> Result<u32, Cause> {
    // A call pops its target before it pushes its own return address.
    let is_call = plan.step.ending() == Ending::IndirectCall;
    let popped = is_call.then(|| walker.pop_return());
    walker.take(plan);
    if walker.is_branching() {
        let link = popped.unwrap_or_else(|| walker.pop_return());
        let link = link.ok_or(hid_calls.unwrap_or(Reason::Mismatch.at(plan.step.start)))?;
        walker.target(link & !1);
        walker.set_isa(if link & 1 != 0 { Isa::T32 } else { Isa::A32 });
    }
    Ok(plan.used.into())
}

/// An address stands for an E atom, on a waypoint that goes to `target`.
fn run_to_waypoint(target: u64, walker: &mut Walker) -> Result<(), Cause> {
    while let Some(start) = walker.address() {
        let plan = walker.plan(start, Outcomes::new(1, 1), false)?;
        let step = plan.step;
        let is_direct = matches!(step.ending(), Ending::Known | Ending::Exchange);
        if plan.used != 0 && is_direct && step.next != target {
            return Err(Reason::Mismatch.at(start));
        }
        walker.take(&plan);
        if plan.used != 0 {
            break;
        }
    }
    Ok(())
}

/// Runs from `start` to the instruction at `last`, inclusive, with no waypoint between.
fn run_through(start: u64, last: u64, walker: &mut Walker) -> Result<(), Cause> {
    walker.run_to(start, last)?;
    walker.block(last)?;
    match walker.instructions(last).next() {
        Some((_, bytes)) if walker.address() == Some(last) => {
            walker.run_part(last, 1, last + bytes.len() as u64);
            Ok(())
        }
        _ => Err(Reason::Mismatch.at(start)),
    }
}
