//! When each thread's trace begins and ends, and what the thread did last.

use std::io;

use auxtrace_flow::{Event, Space, Thread};

use crate::capture::{Capture, KernelSpace, ThreadEnding, ThreadInfo};
use crate::flow::{self, Error, Item, Options, Output, Reader, Stretch};
use crate::image::Location;

/// Decodes the capture, and gives its threads in the order of their ids.
pub fn list(capture: &Capture) -> Result<Vec<ThreadInfo>, Error> {
    let output = ThreadList { kernel: capture.kernel_space() };
    let finished = flow::run(capture, &Options::default(), &output, &mut io::sink(), &|_| {})?;
    let mut threads: Vec<_> = finished.carry.into_iter().flatten().collect();
    threads.sort_by_key(|it| (it.thread.pid, it.thread.tid, it.source));
    Ok(threads.iter().map(|thread| thread.describe(capture)).collect())
}

struct ThreadList {
    kernel: KernelSpace,
}

#[derive(Clone)]
struct ThreadSummary {
    thread: Thread,
    source: usize,
    instructions: u64,
    first_time: Option<u64>,
    last_time: Option<u64>,
    /// If so, what it then does in the kernel says nothing of how it came to end.
    ran_in_user_space: bool,
    /// Where it last was, and the event that took it away from there.
    space: Space,
    address: Option<u64>,
    departure: Option<Event>,
    /// Whether its flow is that of an exception's handler, which has not returned.
    is_in_handler: bool,
}

impl Output for ThreadList {
    /// By slot.
    type Carry = Vec<Option<ThreadSummary>>;
    type Prelude = ();
    type Tally = ();

    fn prepare(&self, threads: &mut Self::Carry, batch: &[Stretch], _: &mut Reader) {
        for stretch in batch {
            threads.resize(threads.len().max(stretch.slot + 1), None);
            let thread = &mut threads[stretch.slot];
            if stretch.instructions != 0 {
                thread.get_or_insert_with(|| ThreadSummary::new(stretch));
            }
            thread.iter_mut().for_each(|thread| thread.add(stretch, self.kernel));
        }
    }

    fn render(&self, (): (), _: &[Stretch], _: &mut Reader, (): &mut (), _: &mut Vec<u8>) {}
}

impl ThreadSummary {
    fn new(&Stretch { thread, source, space, .. }: &Stretch) -> Self {
        let (instructions, first_time, last_time, ran_in_user_space, address, departure) =
            Default::default();
        Self {
            thread,
            source,
            instructions,
            first_time,
            last_time,
            ran_in_user_space,
            space,
            address,
            departure,
            is_in_handler: false,
        }
    }

    fn add(&mut self, stretch: &Stretch, kernel: KernelSpace) {
        self.instructions += stretch.instructions;
        if stretch.instructions != 0 {
            let first_time = || stretch.events().find_map(|(_, event)| event.time());
            self.first_time = self.first_time.or(stretch.time).or_else(first_time);
            self.last_time = stretch.last_time().or(self.last_time);
        }
        self.is_in_handler &= !stretch.after_gap;
        for item in stretch.items() {
            let (address, departure) = match item {
                Item::Steps(_) if self.is_in_handler => continue,
                Item::Event(Event::ExceptionReturn | Event::TraceOn(_)) => {
                    self.is_in_handler = false;
                    continue;
                }
                Item::Steps([.., last]) => {
                    self.ran_in_user_space |= !kernel.contains(last.start);
                    (last.next, None)
                }
                Item::Event(
                    event @ (Event::SystemCall(address) | Event::Exception { address, .. }),
                ) => (address, Some(event)),
                Item::Event(event @ Event::Gap(_)) => {
                    self.departure = self.departure.or(Some(event));
                    continue;
                }
                _ => continue,
            };
            if !self.ran_in_user_space || !kernel.contains(address) {
                self.is_in_handler = matches!(departure, Some(Event::Exception { .. }));
                (self.space, self.address, self.departure) =
                    (stretch.space, Some(address), departure);
            }
        }
    }

    fn describe(&self, capture: &Capture) -> ThreadInfo {
        let (system, source) = (&*capture.system, &capture.sources[self.source]);
        let (ending, cause) = match self.departure {
            Some(Event::SystemCall(_)) => (ThreadEnding::Syscall, None),
            Some(Event::Exception { number, .. }) => {
                let name = number.and_then(|number| source.unit.exception_name(number));
                (ThreadEnding::Exception, name.map(|name| name.to_string()))
            }
            Some(Event::Gap(cause)) => (ThreadEnding::Gap, Some(cause.reason.name().into())),
            _ => (ThreadEnding::Running, None),
        };
        // A system call's address is the one after it, which may be in the next function.
        let within = |address: u64| address.wrapping_sub((ending == ThreadEnding::Syscall).into());
        let location =
            self.address.map(|address| Location::of(system, self.space, within(address)));
        let name = system.name(self.thread, self.space);
        let known = |id: i32| (id >= 0).then_some(id);
        // The idle thread and unknown ones are a thread for each source.
        let source = Some(source).filter(|_| self.thread.tid <= 0);
        ThreadInfo {
            pid: known(self.thread.pid),
            tid: known(self.thread.tid),
            name: name.map(|name| String::from_utf8_lossy(name).into_owned()),
            cpu: source.and_then(|source| source.cpu),
            trace_id: source.and_then(|source| source.trace_id),
            instructions: self.instructions,
            first_time: self.first_time.map(|ticks| system.nanoseconds(ticks)),
            last_time: self.last_time.map(|ticks| system.nanoseconds(ticks)),
            exited: system.has_exited(self.thread, self.last_time),
            ending,
            cause,
            address: self.address.map(|address| format!("{address:#x}")),
            function: location.and_then(|it| Some(it.symbol_and_offset()?.0.name().to_owned())),
        }
    }
}
