//! Flows written out in tests.

use crate::{Instruction, Op, Program, Step};

/// Writes a flow as its decisions. Each method runs the instructions that need none, direct jumps
/// and calls among them, up to the one that it decides.
///
/// ```
/// use auxtrace_synth::{Arch, Assembler, Expected, Script};
///
/// let mut code = Assembler::new(Arch::A64, 0x40_0000);
/// code.function("main").call("f").label("back").jump_if("main").system_call();
/// code.function("f").plain(1).label("last").ret();
/// let programs = [code.finish()];
///
/// let mut script = Script::new(&programs);
/// script.on("main").to("back").taken().run_to("last").interrupt();
/// script.on("last").to("back").not_taken().leave();
/// assert_eq!(Expected::of(&script.finish()).branches.len(), 5);
/// ```
pub struct Script<'a> {
    programs: &'a [Program],
    steps: Vec<Step>,
}

impl<'a> Script<'a> {
    pub fn new(programs: &'a [Program]) -> Self {
        Self { programs, steps: Vec::new() }
    }

    /// Tracing starts, or resumes, at a label.
    pub fn on(&mut self, label: &str) -> &mut Self {
        self.push(Step::On(self.address(label)))
    }

    /// The next conditional jump is taken.
    pub fn taken(&mut self) -> &mut Self {
        self.conditional(true)
    }

    /// The next conditional jump is not taken.
    pub fn not_taken(&mut self) -> &mut Self {
        self.conditional(false)
    }

    /// The next indirect branch, return, system call or exception return goes to a label.
    pub fn to(&mut self, label: &str) -> &mut Self {
        let instruction = self.decision();
        assert!(!matches!(instruction.op, Op::JumpIf(_)), "{instruction:x?}");
        self.transfer(instruction, Some(self.address(label)))
    }

    /// The next system call, indirect branch or return goes to code that is not traced.
    pub fn leave(&mut self) -> &mut Self {
        let instruction = self.decision();
        assert!(!matches!(instruction.op, Op::JumpIf(_)), "{instruction:x?}");
        self.transfer(instruction, None)
    }

    /// Runs up to a label, but not the instruction there.
    pub fn run_to(&mut self, label: &str) -> &mut Self {
        while self.here() != self.address(label) {
            assert!(self.advance(), "a decision comes before {label}");
        }
        self
    }

    /// An interrupt, here and now, whose handler is not traced.
    pub fn interrupt(&mut self) -> &mut Self {
        let (address, handler) = (self.here(), None);
        self.push(Step::Interrupt { address, handler })
    }

    /// An interrupt, here and now, whose handler is traced.
    pub fn interrupt_to(&mut self, label: &str) -> &mut Self {
        let (address, handler) = (self.here(), Some(self.address(label)));
        self.push(Step::Interrupt { address, handler })
    }

    pub fn off(&mut self) -> &mut Self {
        self.push(Step::Off(self.here()))
    }

    pub fn overflow(&mut self) -> &mut Self {
        self.push(Step::Overflow)
    }

    pub fn finish(&self) -> Vec<Step> {
        self.steps.clone()
    }

    fn conditional(&mut self, taken: bool) -> &mut Self {
        let instruction = self.decision();
        let Op::JumpIf(target) = instruction.op else {
            panic!("{instruction:x?} is not conditional");
        };
        let next = if taken { target } else { instruction.end() };
        self.run(instruction, taken, Some(next))
    }

    fn transfer(&mut self, instruction: Instruction, next: Option<u64>) -> &mut Self {
        let far = matches!(instruction.op, Op::SystemCall | Op::ExceptionReturn);
        self.run(instruction, !far, next)
    }

    fn decision(&mut self) -> Instruction {
        while self.advance() {}
        self.instruction()
    }

    /// Runs one instruction, unless it needs a decision.
    fn advance(&mut self) -> bool {
        let instruction = self.instruction();
        match instruction.op {
            Op::Plain | Op::Barrier | Op::Wait => {
                self.run(instruction, false, Some(instruction.end()))
            }
            Op::Jump(target) | Op::Call(target) => self.run(instruction, true, Some(target)),
            _ => return false,
        };
        true
    }

    fn run(&mut self, instruction: Instruction, taken: bool, next: Option<u64>) -> &mut Self {
        self.push(Step::Run { instruction, taken, next })
    }

    fn push(&mut self, step: Step) -> &mut Self {
        self.steps.push(step);
        self
    }

    fn here(&self) -> u64 {
        let next = self.steps.last().and_then(Step::next);
        next.expect("tracing is off")
    }

    fn instruction(&self) -> Instruction {
        let here = self.here();
        let found = self.programs.iter().find_map(|p| p.instruction(here));
        found.unwrap_or_else(|| panic!("no instruction at {here:#x}"))
    }

    fn address(&self, label: &str) -> u64 {
        let found = self.programs.iter().find_map(|p| p.labels.get(label));
        *found.unwrap_or_else(|| panic!("no label {label}"))
    }
}
