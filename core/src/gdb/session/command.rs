//! Moves threads as the user's command means it.
//!
//! GDB makes all its commands of single steps and breakpoints, and goes wrong in two ways: backwards
//! it takes a recursive call for the frame that it wants to leave, and without a live dynamic linker
//! it loses its way in PLT stubs and lazy binding. So [`HOOKS`] tell the server which command is running.

use std::collections::BTreeSet;

use super::Session;
use crate::Error;
use crate::gdb::libraries::is_dynamic_linker;
use crate::gdb::replay::Stop;
use crate::gdb::threads::Direction;

/// The `reverse-` commands run the same hooks.
const HOOKS: [&str; 7] = ["step", "next", "nexti", "finish", "until", "advance", "continue"];

/// A GDB script that defines the hooks.
pub fn script() -> String {
    let hook = |name, body: &str| format!("define hook-{name}\n{body}\nend\n");
    let begin = |name| hook(name, &format!(r#"eval "monitor begin {name} %d %lu", $_thread, $sp"#));
    HOOKS.map(begin).concat() + &hook("stop", "monitor end") + &hook("quit", "set confirm off")
}

#[derive(Default)]
pub struct Command {
    /// The user's thread.
    thread: Option<usize>,
    /// Whether it is about one frame of that thread, as all are but `continue`.
    is_local: bool,
    /// If it leaves a frame, that frame's address or one a little below.
    frame: u64,
    /// Any other breakpoint is one that GDB has set for the command.
    user_breakpoints: BTreeSet<u64>,
}

impl Session<'_> {
    /// Takes a hook's message, and says whether it is one.
    pub(super) fn begin(&mut self, message: &str) -> Result<bool, Error> {
        self.command = Command::default();
        let ["begin", name, number, pointer] = message.split(' ').collect::<Vec<_>>()[..] else {
            return Ok(message == "end");
        };
        // GDB numbers the threads from 1, in the order of their list.
        let thread = number.parse::<usize>().ok().and_then(|it| it.checked_sub(1));
        let thread = thread.filter(|&it| it < self.replay.threads.len()).unwrap_or(self.stopped);
        let innermost = self.frame_registers(thread)?.0;
        let outer = pointer.parse::<u64>().ok().filter(|&it| name == "finish" && it > innermost);
        self.command = Command {
            thread: Some(thread),
            is_local: name != "continue",
            frame: outer.map_or(0, |pointer| pointer.saturating_add(1)),
            user_breakpoints: self.breakpoints.clone(),
        };
        Ok(true)
    }

    pub(super) fn step(
        &mut self,
        thread: usize,
        direction: Direction,
    ) -> Result<(usize, Stop), Error> {
        if !self.command.is_local || self.is_in_linker(thread)? {
            return Ok((thread, self.replay.step(thread, direction)?));
        }
        let mut frame = self.stack(thread)?.frame_address();
        let (mut stop, mut is_binding) = (self.replay.step(thread, direction)?, false);
        while stop == Stop::Step {
            let (address, is_in_linker) =
                (self.replay.instruction(thread)?.address, self.is_in_linker(thread)?);
            if is_binding {
                is_binding = is_in_linker || self.stack(thread)?.frame_address() < frame;
            } else if is_in_linker {
                // Lazy binding jumps into the linker, and from there to the function.
                is_binding = self.stack(thread)?.frame_address() == frame;
            }
            if !is_binding && !self.libraries.is_in_plt(address) {
                break;
            } else if !is_binding {
                frame = self.stack(thread)?.frame_address();
            }
            stop = self.replay.step(thread, direction)?;
        }
        Ok((thread, stop))
    }

    /// Runs the `resumed` thread or, if GDB names none, all.
    pub(super) fn run(
        &mut self,
        resumed: Option<usize>,
        direction: Direction,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Result<(usize, Stop), Error> {
        let mut thread = resumed.or(self.command.thread).unwrap_or(self.stopped);
        let with_others = resumed.is_none() && !self.command.is_local;
        let is_leaving = self.command.is_local && direction == Direction::Backward;
        let frame = if is_leaving {
            self.stack(thread)?.frame_address().max(self.command.frame)
        } else {
            0
        };
        loop {
            let stop;
            (thread, stop) = self.replay.run(
                thread,
                direction,
                with_others,
                &self.breakpoints,
                is_interrupted,
            )?;
            if stop != Stop::Breakpoint || self.is_meant(thread, frame)? {
                return Ok((thread, stop));
            }
            if is_interrupted() {
                return Ok((thread, Stop::Interrupt));
            }
        }
    }

    /// Whether a breakpoint is in the file that it was set in and, if it is GDB's, not in a callee.
    fn is_meant(&mut self, thread: usize, frame: u64) -> Result<bool, Error> {
        let instruction = self.replay.instruction(thread)?;
        let mapping = self.system.linked_mapping(instruction.space, instruction.address);
        let is_exempt = frame == 0 || self.command.user_breakpoints.contains(&instruction.address);
        Ok(!mapping.is_some_and(|it| self.libraries.mistakes(instruction.address, &it))
            && (is_exempt || self.stack(thread)?.frame_address() >= frame))
    }

    fn is_in_linker(&mut self, thread: usize) -> Result<bool, Error> {
        Ok(self.mapping(thread)?.is_some_and(|it| is_dynamic_linker(&it)))
    }
}
