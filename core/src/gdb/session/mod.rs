//! Answers GDB's requests.

mod command;

use std::collections::BTreeSet;

use auxtrace_flow::{Isa, Space};

use super::architecture::{Architecture, Register};
use super::connection::{Connection, PACKET_SIZE, xml_text};
use super::libraries::{self, Libraries};
use super::replay::{Instruction, Replay, Stop};
use super::threads::{Direction, ThreadPlace};
use super::unwind::Backtrace;
use crate::Error;
use crate::capture::System;
use crate::sideband::Mapping;
use command::Command;
pub use command::script;

const OK: &str = "OK";
const REFUSED: &str = "E01";

pub struct Session<'c> {
    system: &'c dyn System,
    architecture: Architecture,
    replay: Replay<'c>,
    libraries: Libraries,
    breakpoints: BTreeSet<u64>,
    command: Command,
    /// The threads that stopped last, that GDB reads from, and that it has chosen to resume.
    stopped: usize,
    selected: usize,
    resumed: Option<usize>,
    /// A stop that is held back while GDB reads the list of libraries anew.
    pending: Option<Stop>,
    /// The space whose mappings GDB knows, and the stack that it last read.
    space: Option<Space>,
    stack: Option<(usize, ThreadPlace, Backtrace)>,
}

impl<'c> Session<'c> {
    pub fn new(
        system: &'c dyn System,
        architecture: Architecture,
        replay: Replay<'c>,
        libraries: Libraries,
        thread: usize,
    ) -> Result<Self, Error> {
        let (breakpoints, command, resumed, pending, space, stack) = Default::default();
        let mut session = Self {
            system,
            architecture,
            replay,
            libraries,
            breakpoints,
            command,
            stopped: thread,
            selected: thread,
            resumed,
            pending,
            space,
            stack,
        };
        session.load_libraries()?;
        Ok(session)
    }

    pub fn serve(&mut self, gdb: &mut Connection) -> Result<(), Error> {
        while let Some(request) = gdb.receive().map_err(Error::write)? {
            if request == "k" {
                break;
            }
            let reply = self.answer(&request, gdb)?;
            gdb.send(reply).map_err(Error::write)?;
        }
        Ok(())
    }

    /// An empty reply says that a request is not supported.
    fn answer(&mut self, request: &str, gdb: &mut Connection) -> Result<Vec<u8>, Error> {
        let number = |text: &str| u64::from_str_radix(text, 16).ok();
        let words: Vec<_> = request.split([':', ',', ';']).collect();
        let reply = match words[..] {
            ["qSupported", ..] => format!(
                "PacketSize={PACKET_SIZE:x};QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;\
                 hwbreak+;qXfer:features:read+;qXfer:libraries:read+;qXfer:threads:read+"
            ),
            ["QStartNoAckMode"] => {
                gdb.acknowledges = false;
                OK.into()
            }
            ["qXfer", object, "read", _, offset, length] => {
                let document = match object {
                    "features" => self.architecture.description(),
                    "libraries" => self.libraries.xml(),
                    "threads" => self.thread_list(),
                    _ => return Ok(Vec::new()),
                };
                let [offset, length] = [offset, length].map(|it| number(it).unwrap_or(0) as usize);
                let rest = document.as_bytes().get(offset..).unwrap_or_default();
                let mark = if rest.len() > length { b"m" } else { b"l" };
                return Ok([mark, &rest[..length.min(rest.len())]].concat());
            }
            ["qRcmd", text] => {
                let text = String::from_utf8(hex::decode(text).unwrap_or_default());
                let is_known = self.begin(&text.unwrap_or_default())?;
                if is_known { OK } else { "" }.into()
            }
            ["qC"] => format!("QC{:x}", self.id(self.stopped)),
            ["?"] => format!("T05thread:{:x};", self.id(self.stopped)),
            ["g"] => self.registers()?,
            ["s"] => self.resume(true, Direction::Forward, gdb)?,
            ["c"] => self.resume(false, Direction::Forward, gdb)?,
            ["bs"] => self.resume(true, Direction::Backward, gdb)?,
            ["bc"] => self.resume(false, Direction::Backward, gdb)?,
            ["Z0" | "Z1", address, ..] => {
                self.breakpoints.extend(number(address));
                OK.into()
            }
            ["z0" | "z1", address, ..] => {
                self.breakpoints.retain(|&it| Some(it) != number(address));
                OK.into()
            }
            ["D" | "vKill", ..] => OK.into(),
            [first, ref rest @ ..] => match (first.split_at_checked(1).unwrap_or_default(), rest) {
                (("m", address), [length]) => {
                    let range = number(address).zip(number(length));
                    let bytes = range.map(|(address, length)| self.read(address, length as usize));
                    bytes.transpose()?.flatten().map_or(REFUSED.into(), hex::encode)
                }
                (("H", choice), []) => {
                    let thread = choice.get(1..).and_then(number).and_then(|id| self.thread(id));
                    match choice.starts_with('g') {
                        true => self.selected = thread.unwrap_or(self.selected),
                        false => self.resumed = thread,
                    }
                    OK.into()
                }
                (("T", id), []) => {
                    number(id).and_then(|id| self.thread(id)).map_or(REFUSED, |_| OK).into()
                }
                // The past cannot be changed, or given a signal.
                (("G" | "M" | "P" | "X", _), _) => REFUSED.into(),
                (("S" | "C", _), _) => {
                    self.resume(first.starts_with('S'), Direction::Forward, gdb)?
                }
                _ => String::new(),
            },
            [] => String::new(),
        };
        Ok(reply.into())
    }

    /// The tid, unless one of the threads has none that the protocol allows.
    fn id(&self, thread: usize) -> u64 {
        let threads = &self.replay.threads;
        if threads[0].thread.tid > 0 {
            threads[thread].thread.tid as u64
        } else {
            thread as u64 + 1
        }
    }

    fn thread(&self, id: u64) -> Option<usize> {
        (0..self.replay.threads.len()).find(|&thread| self.id(thread) == id)
    }

    fn thread_list(&self) -> String {
        let entries = self.replay.threads.iter().enumerate().map(|(thread, traced)| {
            format!(r#"<thread id="{:x}" name="{}"/>"#, self.id(thread), xml_text(&traced.name))
        });
        format!("<threads>{}</threads>", entries.collect::<String>())
    }

    fn resume(
        &mut self,
        is_step: bool,
        direction: Direction,
        gdb: &mut Connection,
    ) -> Result<String, Error> {
        let stop = match self.pending.take() {
            Some(stop) => stop,
            None => {
                let stop;
                (self.stopped, stop) = match is_step {
                    true => self.step(self.resumed.unwrap_or(self.selected), direction)?,
                    false => self.run(self.resumed, direction, &|| gdb.take_interrupt())?,
                };
                // GDB takes it that the thread which stopped is now selected.
                self.selected = self.stopped;
                if self.load_libraries()? {
                    self.pending = Some(stop);
                    return Ok(format!("T05library:;thread:{:x};", self.id(self.stopped)));
                }
                stop
            }
        };
        let stop = if stop == Stop::Step && gdb.take_interrupt() { Stop::Interrupt } else { stop };
        if let Some(line) = self.explain(stop)? {
            gdb.print(&line).map_err(Error::write)?;
        }
        let reason = match stop {
            Stop::Step => "T05",
            Stop::Breakpoint => "T05swbreak:;",
            Stop::Interrupt => "T02",
            // With no signal, GDB ends its command and says only that the program stopped.
            Stop::Fault | Stop::Gap(_) => "T00",
            Stop::End(Direction::Forward) => "T05replaylog:end;",
            Stop::End(Direction::Backward) => "T05replaylog:begin;",
        };
        Ok(format!("{reason}thread:{:x};", self.id(self.stopped)))
    }

    /// What GDB has no words for.
    pub fn explain(&mut self, stop: Stop) -> Result<Option<String>, Error> {
        let again = "Repeat the command to cross it.";
        let space = self.replay.instruction(self.stopped)?.space;
        Ok(match stop {
            Stop::Gap(Some(cause)) => {
                let place = cause.address.map(|address| {
                    let file =
                        self.system.mapping(space, address).map(|it| it.locate(address).binary());
                    format!(
                        " at {address:#x}{}",
                        file.map(|it| format!(" in {it}")).unwrap_or_default()
                    )
                });
                let (reason, place) = (cause.reason.name(), place.unwrap_or_default());
                Some(format!("The trace has a gap here: {reason}{place}. {again}"))
            }
            Stop::Gap(None) => Some(format!(
                "The trace has a gap here: the thread may have run in trace that was lost or is not \
                 selected. {again}"
            )),
            Stop::Fault => self.replay.threads[self.stopped].fault.as_ref().map(|fault| {
                let name = fault.name.as_deref().unwrap_or("an exception");
                format!("The thread ends in {name} at this instruction, which did not complete.")
            }),
            Stop::Step | Stop::Breakpoint | Stop::End(_) | Stop::Interrupt => None,
        })
    }

    /// Follows the mappings of the thread that stopped, and says whether GDB's list is out of date.
    fn load_libraries(&mut self) -> Result<bool, Error> {
        let space = self.replay.instruction(self.stopped)?.space;
        if self.space.replace(space) == Some(space) {
            return Ok(false);
        }
        let known = self.libraries.xml();
        let is_untraced = |it: &Mapping| it.kernel && it.binary.loaded().is_none();
        for mapping in
            self.system.mappings_since(None, space).into_iter().filter(|it| !is_untraced(it))
        {
            // The kernel's code may have come from a copy of its memory, which has no symbols.
            let linked =
                mapping.kernel.then(|| self.system.linked_mapping(space, mapping.addresses.start));
            self.libraries.load(&linked.flatten().unwrap_or(mapping)).map_err(Error::write)?;
        }
        Ok(known != self.libraries.xml())
    }

    fn stack(&mut self, thread: usize) -> Result<&Backtrace, Error> {
        let position = self.replay.threads[thread].position;
        let known = self.stack.take().filter(|it| (it.0, it.1) == (thread, position));
        let stack = match known {
            Some((.., stack)) => stack,
            None => {
                Backtrace::new(self.architecture, self.replay.return_addresses(thread)?.into_iter())
            }
        };
        Ok(&self.stack.insert((thread, position, stack)).2)
    }

    fn mapping(&mut self, thread: usize) -> Result<Option<Mapping>, Error> {
        let Instruction { address, space, .. } = self.replay.instruction(thread)?;
        Ok(self.system.mapping(space, address))
    }

    /// The stack pointer, and the link register if GDB needs it. In a few places GDB unwinds by
    /// rules of its own, and there they are as those rules expect.
    fn frame_registers(&mut self, thread: usize) -> Result<(u64, Option<u64>), Error> {
        const RET: [u8; 1] = [0xc3];
        const BX_LR: [&[u8]; 2] = [&[0x70, 0x47], &[0x1e, 0xff, 0x2f, 0xe1]];
        let Instruction { address, isa, .. } = self.replay.instruction(thread)?;
        let mapping = self.mapping(thread)?;
        let code = mapping.as_ref().and_then(|it| libraries::code(it, address)).unwrap_or_default();
        // On Arm, GDB takes code for a stub if it cannot read four bytes of it.
        let is_stub = code.len() < 4 || self.libraries.is_in_plt(address);
        let word = self.architecture.word() as u64;
        let stack = self.stack(thread)?;
        Ok(match isa {
            Isa::X86_64 | Isa::X86_32 | Isa::X86_16 if code.starts_with(&RET) => {
                (stack.frame_address() - word, None)
            }
            Isa::A64 | Isa::A32 | Isa::T32 if is_stub => {
                (stack.frame_address(), stack.return_address())
            }
            Isa::A32 | Isa::T32 if BX_LR.iter().any(|it| code.starts_with(it)) => {
                (stack.pointer(), stack.return_address())
            }
            _ => (stack.pointer(), None),
        })
    }

    fn registers(&mut self) -> Result<String, Error> {
        let Instruction { address, isa, .. } = self.replay.instruction(self.selected)?;
        let ((pointer, link), word) =
            (self.frame_registers(self.selected)?, self.architecture.word());
        let value = |register| match register {
            Register::ProgramCounter => Some(address),
            Register::StackPointer => Some(pointer),
            Register::Link => link,
            Register::Status { thumb } => Some(if isa == Isa::T32 { thumb.into() } else { 0 }),
            Register::Unavailable => None,
        };
        let text = |value: Option<u64>| {
            value.map_or("xx".repeat(word), |value| hex::encode(&value.to_le_bytes()[..word]))
        };
        Ok(self.architecture.registers().into_iter().map(value).map(text).collect())
    }

    /// Return addresses and code. GDB reads constant data from the files themselves.
    fn read(&mut self, address: u64, length: usize) -> Result<Option<Vec<u8>>, Error> {
        let (pointer, _) = self.frame_registers(self.selected)?;
        let (word, stack) = (self.architecture.word(), self.stack(self.selected)?);
        let is_popped = address == pointer && pointer + word as u64 == stack.frame_address();
        if let Some(value) = if is_popped { stack.return_address() } else { stack.read(address) } {
            return Ok(Some(value.to_le_bytes()[..length.min(word)].into()));
        }
        let space = self.replay.instruction(self.selected)?.space;
        let mapping =
            self.system.mapping(space, address).filter(|_| !self.libraries.is_writable(address));
        let code = mapping.as_ref().and_then(|it| libraries::code(it, address));
        Ok(code.map(|code| code[..code.len().min(length).min(PACKET_SIZE / 2)].into()))
    }
}
