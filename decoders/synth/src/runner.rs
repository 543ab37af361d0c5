//! Random flows.

use fastrand::Rng;

use crate::random::{HANDLER, SIGRETURN, SPECIAL};
use crate::{Instruction, Op, Program, Step};

/// Deeper than this, indirect calls go to a leaf, so that the flow comes back up.
const USUAL_DEPTH: usize = 12;

/// How rare each event is: once in so many chances, or never for 0.
#[derive(Clone, Copy, Debug)]
pub struct Odds {
    /// Among instructions.
    pub interrupt: u32,
    /// Among returns from an untraced kernel.
    pub signal: u32,
    /// Among indirect jumps and returns.
    pub longjmp: u32,
    /// Among calls: the next recursion goes 70 to 200 deep.
    pub deep_recursion: u32,
    /// Among conditional and indirect branches.
    pub overflow: u32,
    /// Among conditional and indirect branches: tracing is off for a while.
    pub pause: u32,
    /// Among interrupts and system calls: the handler is traced.
    pub traced_kernel: u32,
    /// Among indirect branches. If it is not 0, after the rest the flow does as it did last time.
    pub whim: u32,
}

impl Odds {
    /// Only the program's own branches and system calls.
    pub const CALM: Odds = Odds {
        interrupt: 0,
        signal: 0,
        longjmp: 0,
        deep_recursion: 0,
        overflow: 0,
        pause: 0,
        traced_kernel: 0,
        whim: 0,
    };
    /// All that happens to a user's program, and often, but no trace is lost.
    pub const BUSY: Odds =
        Odds { interrupt: 150, signal: 8, longjmp: 40, deep_recursion: 60, ..Odds::CALM };
    /// Everything.
    pub const WILD: Odds = Odds { overflow: 200, pause: 200, traced_kernel: 4, ..Odds::BUSY };
    /// As in real programs, most of the flow has come before.
    pub const HABITUAL: Odds = Odds { whim: 24, traced_kernel: 4, ..Odds::BUSY };
}

/// One thread that runs for ever through programs from [`Program::random`], which share an address
/// space and call each other through pointers. A clone is a forked child.
#[derive(Clone)]
pub struct Runner<'a> {
    programs: &'a [Program],
    odds: Odds,
    rng: Rng,
    whims: Rng,
    /// The next instruction.
    address: u64,
    state: State,
    /// Return addresses.
    stack: Vec<u64>,
    /// Recursion goes on until the stack is this deep.
    depth_goal: usize,
    /// Where the running exception handler returns to.
    interrupted: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Off,
    InKernel,
    Running,
    /// Running, and every protocol has just traced the address.
    AfterDecision,
}

impl<'a> Runner<'a> {
    pub fn new(programs: &'a [Program], odds: Odds, seed: u64) -> Self {
        Self {
            programs,
            odds,
            rng: Rng::with_seed(seed),
            whims: Rng::with_seed(seed),
            address: programs[0].base,
            state: State::Off,
            stack: Vec::new(),
            depth_goal: 0,
            interrupted: None,
        }
    }

    /// The next `instructions` traced instructions, from an `On` until tracing stops, as in one time
    /// slice. A further call goes on from there.
    pub fn flow(&mut self, instructions: usize) -> Vec<Step> {
        let mut steps = Vec::with_capacity(instructions + instructions / 16);
        let mut left = instructions;
        while left > 0 {
            let step = self.step();
            left -= usize::from(matches!(step, Step::Run { .. }));
            steps.push(step);
        }
        if matches!(self.state, State::Running | State::AfterDecision) {
            self.state = State::InKernel;
            steps.push(Step::Interrupt { address: self.address, handler: None });
        }
        steps
    }

    fn step(&mut self) -> Step {
        let address = self.address;
        match std::mem::replace(&mut self.state, State::Running) {
            State::InKernel if self.interrupted.is_none() && self.chance(self.odds.signal) => {
                let sigreturn = self.programs[0].address(SIGRETURN);
                self.stack.extend([address, sigreturn]);
                self.address = self.callee(address);
                Step::On(self.address)
            }
            State::InKernel | State::Off => Step::On(address),
            State::AfterDecision if self.chance(self.odds.overflow) => self.unseen(Step::Overflow),
            State::AfterDecision if self.chance(self.odds.pause) => self.unseen(Step::Off(address)),
            _ if self.chance(self.odds.interrupt) => {
                Step::Interrupt { address, handler: self.enter_kernel() }
            }
            _ => self.run(),
        }
    }

    /// Runs a little further, with no trace.
    fn unseen(&mut self, step: Step) -> Step {
        for _ in 0..self.rng.u32(..100) {
            self.run();
        }
        self.state = State::Off;
        step
    }

    /// The handler's address, if it is traced.
    fn enter_kernel(&mut self) -> Option<u64> {
        if self.interrupted.is_some() || !self.chance(self.odds.traced_kernel) {
            self.state = State::InKernel;
            return None;
        }
        self.interrupted = Some(self.address);
        self.address = self.programs[0].address(HANDLER);
        Some(self.address)
    }

    fn run(&mut self) -> Step {
        let (program, index) = self.locate(self.address);
        let instruction = program.instructions[index];
        let end = instruction.end();
        let target = match instruction.op {
            Op::JumpIf(target) => {
                let following = program.instructions[index + 1];
                self.decide(instruction, following).then_some(target)
            }
            Op::Jump(target) => Some(target),
            // Code that calls the next instruction wants its own address, and never returns there.
            Op::Call(target) if target == end => Some(target),
            Op::Call(target) => Some(self.call(instruction, target)),
            Op::IndirectCall => {
                let target = self.callee(instruction.address);
                Some(self.call(instruction, target))
            }
            Op::IndirectJump | Op::Return if self.chance(self.odds.longjmp) => {
                self.stack.truncate(self.rng.usize(..=self.stack.len()));
                Some(self.pop())
            }
            Op::IndirectJump => Some(self.switch_case(program, index)),
            Op::Return => Some(self.pop()),
            _ => None,
        };
        self.address = target.unwrap_or(end);
        let is_indirect =
            matches!(instruction.op, Op::IndirectJump | Op::IndirectCall | Op::Return);
        if is_indirect && self.odds.whim != 0 {
            let is_whim = self.whims.u32(..self.odds.whim) == 0;
            self.rng.seed(if is_whim { self.whims.u64(..) } else { self.address });
        }
        let next = match instruction.op {
            Op::SystemCall => {
                if program.instructions[index - 1].address == program.address(SIGRETURN) {
                    self.address = self.pop();
                }
                self.enter_kernel()
            }
            Op::ExceptionReturn => {
                self.address = self.interrupted.take().expect("only a handler has one");
                Some(self.address)
            }
            Op::JumpIf(_) | Op::IndirectJump | Op::IndirectCall | Op::Return => {
                self.state = State::AfterDecision;
                Some(self.address)
            }
            _ => Some(self.address),
        };
        Step::Run { instruction, taken: target.is_some(), next }
    }

    /// Whether a conditional jump is taken. Each has its own bias, as in real code.
    fn decide(&mut self, jump: Instruction, following: Instruction) -> bool {
        let guards_recursion = matches!(following.op, Op::Call(target) if target < jump.address);
        if guards_recursion {
            let deep_enough = self.stack.len() >= self.depth_goal;
            if deep_enough {
                self.depth_goal = 0;
            }
            return deep_enough;
        }
        let percents = match jump.op {
            // A loop that holds only this jump can go round more often than an atom packet holds.
            Op::JumpIf(target) if target == jump.address => [50, 80, 90, 97],
            Op::JumpIf(target) if target < jump.address => [20, 40, 60, 85],
            _ => [3, 30, 60, 97],
        };
        self.rng.u32(..100) < percents[Rng::with_seed(jump.address).usize(..4)]
    }

    fn call(&mut self, call: Instruction, target: u64) -> u64 {
        self.stack.push(call.end());
        if self.depth_goal == 0 && self.chance(self.odds.deep_recursion) {
            self.depth_goal = self.stack.len() + self.rng.usize(70..200);
        }
        target
    }

    fn pop(&mut self) -> u64 {
        self.stack.pop().unwrap_or(self.programs[0].base)
    }

    /// A function for a pointer to name: any at the top, and below that one of a few for each site.
    fn callee(&mut self, site: u64) -> u64 {
        let mut pick = match self.stack.len() {
            0 => self.rng.fork(),
            _ => Rng::with_seed(site + self.rng.u64(..3)),
        };
        let symbols = &self.programs[pick.usize(..self.programs.len())].symbols;
        let leaf = symbols.len() - SPECIAL - 1;
        let deep = self.stack.len() > USUAL_DEPTH;
        let chosen = if deep { leaf } else { pick.usize(1..=leaf) };
        symbols[chosen].range.start
    }

    /// One of a few later instructions of the same function.
    fn switch_case(&mut self, program: &Program, index: usize) -> u64 {
        let site = program.instructions[index].address;
        let function = program.symbols.partition_point(|f| f.range.start <= site);
        let end = program.symbols[function - 1].range.end;
        let end = program.index(end).expect("special functions come last");
        let mut pick = Rng::with_seed(site + self.rng.u64(..4));
        program.instructions[pick.usize(index + 1..end)].address
    }

    fn locate(&self, address: u64) -> (&'a Program, usize) {
        let found = |program: &'a Program| Some((program, program.index(address)?));
        let located = self.programs.iter().find_map(found);
        located.expect("the flow stays on instructions")
    }

    fn chance(&mut self, odds: u32) -> bool {
        odds != 0 && self.rng.u32(..odds) == 0
    }
}
