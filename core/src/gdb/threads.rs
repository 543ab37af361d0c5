//! The threads of a capture, and where each is first shown.

use auxtrace_flow::{Event, Space, Thread};

use crate::Error;
use crate::capture::{Capture, KernelSpace, Source};
use crate::flow::{Cursor, Item, Stretch};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// Where a thread stands: before the instruction that has this number, or at its fault, which
/// comes before that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadPlace {
    pub number: u64,
    pub is_fault: bool,
}

impl From<u64> for ThreadPlace {
    fn from(number: u64) -> Self {
        Self { number, is_fault: false }
    }
}

/// An instruction that did not retire, and that the thread never came back from.
#[derive(Clone)]
pub struct Fault {
    /// That of the next instruction to run, if any did: the handler's first.
    pub number: u64,
    pub address: u64,
    pub space: Space,
    /// Unknown in Intel PT, which does not tell a fault from an interrupt.
    pub name: Option<String>,
    /// Exceptions that came later, and have not returned.
    nested: usize,
    /// Whether any further instruction shows that the thread has outlived it.
    may_be_over: bool,
}

#[derive(Clone)]
pub struct Traced {
    pub thread: Thread,
    pub slot: usize,
    pub name: String,
    pub instructions: u64,
    pub fault: Option<Fault>,
    pub position: ThreadPlace,
    /// If it stands where another thread's move left it, the direction of that move.
    pub swept: Option<Direction>,
    /// Whether it stands at a gap that it has been told of, and on which side.
    pub told_of_gap: Option<Direction>,
    /// Orders the threads by when they last ran.
    pub last_turn: u64,
    last_time: Option<u64>,
}

/// Goes through all the flow, and gives each thread that ran, standing at its end.
pub fn survey(capture: &Capture, cursor: &mut Cursor) -> Result<Vec<Traced>, Error> {
    let (mut threads, mut turn) = (Vec::<Option<Traced>>::new(), 0);
    let kernel = capture.kernel_space();
    while let Some(batch) = cursor.next_batch()? {
        for stretch in batch.stretches() {
            threads.resize(threads.len().max(stretch.slot + 1), None);
            let traced = threads[stretch.slot].get_or_insert_with(|| Traced::new(stretch));
            traced.add(capture, kernel, stretch, turn);
            turn += 1;
        }
    }
    let mut threads: Vec<_> =
        threads.into_iter().flatten().filter(|it| it.instructions != 0).collect();
    threads.iter_mut().for_each(|traced| traced.finish(capture));
    threads.sort_by_key(|it| (it.thread, it.slot));
    Ok(threads)
}

impl Traced {
    fn new(stretch: &Stretch) -> Self {
        let (thread, slot, position) = (stretch.thread(), stretch.slot, 0.into());
        let (name, instructions, fault, told_of_gap, last_turn, last_time) = Default::default();
        let swept = Some(Direction::Forward);
        Self {
            thread,
            slot,
            name,
            instructions,
            fault,
            position,
            swept,
            told_of_gap,
            last_turn,
            last_time,
        }
    }

    pub fn move_to(&mut self, position: ThreadPlace) {
        (self.position, self.swept, self.told_of_gap) = (position, None, None);
    }

    fn add(&mut self, capture: &Capture, kernel: KernelSpace, stretch: &Stretch, turn: u64) {
        let source = &capture.sources[stretch.source];
        if !stretch.numbers().is_empty() {
            (self.instructions, self.last_turn) = (stretch.numbers().end, turn);
            self.last_time = stretch.last_time();
            let name =
                capture.system.name(self.thread, stretch.space).filter(|_| self.thread.tid > 0);
            self.name = match (name, source.cpu, source.trace_id) {
                (Some(name), ..) => crate::printable(&String::from_utf8_lossy(name)),
                (None, ..) if self.thread.tid > 0 => String::new(),
                (None, Some(cpu), _) => format!("CPU {cpu}"),
                (None, None, id) => id.map(|id| format!("trace id {id:#x}")).unwrap_or_default(),
            };
        }
        if let Some(fault) = &mut self.fault {
            fault.may_be_over |= stretch.after_gap;
        }
        let is_exception = |(_, event)| matches!(event, Event::Exception { .. });
        if self.fault.is_some() || stretch.events().any(is_exception) {
            self.follow_faults(source, kernel, stretch);
        }
    }

    fn follow_faults(&mut self, source: &Source, kernel: KernelSpace, stretch: &Stretch) {
        let (mut number, space) = (stretch.numbers().start, stretch.space);
        let is_user = |address| self.thread.tid > 0 && !kernel.contains(address);
        for item in stretch.items() {
            match (item, &mut self.fault) {
                (Item::Steps(steps), fault) => {
                    number += steps.iter().map(|it| u64::from(it.instructions())).sum::<u64>();
                    fault.take_if(|it| it.may_be_over || steps.iter().any(|it| is_user(it.start)));
                }
                (Item::Event(Event::Exception { number: kind, address }), fault)
                    if fault.as_ref().is_none_or(|it| it.may_be_over) =>
                {
                    let name =
                        kind.and_then(|it| Some(source.unit.exception_name(it)?.to_string()));
                    if name.as_deref().map_or(kind.is_none() && is_user(address), is_fault) {
                        let (nested, may_be_over) = (0, false);
                        *fault = Some(Fault { number, address, space, name, nested, may_be_over });
                    }
                }
                (Item::Event(Event::Exception { .. } | Event::SystemCall(_)), Some(fault)) => {
                    fault.nested += 1;
                }
                (Item::Event(Event::ExceptionReturn), Some(fault)) => {
                    fault.may_be_over |= fault.nested == 0;
                    fault.nested = fault.nested.saturating_sub(1);
                }
                (Item::Event(Event::TraceOn(address)), Some(fault)) => {
                    fault.may_be_over |= address == fault.address || number == fault.number;
                }
                _ => {}
            }
        }
    }

    fn finish(&mut self, capture: &Capture) {
        // A thread that lived on was only interrupted.
        let has_exited = capture.system.has_exited(self.thread, self.last_time);
        self.fault.take_if(|it| it.number == 0 || it.name.is_none() && !has_exited);
        let fault = self.fault.as_ref().map(|it| ThreadPlace { number: it.number, is_fault: true });
        self.position = fault.unwrap_or((self.instructions - 1).into());
    }
}

fn is_fault(name: &str) -> bool {
    let others = ["Alignment", "InstDebug", "Lockup", "MemManage", "SError", "Trap", "Undefined"];
    name.ends_with("Fault") || name.ends_with("Abort") || others.contains(&name)
}
