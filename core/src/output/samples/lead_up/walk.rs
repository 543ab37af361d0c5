//! Follows each thread that has samples through the trace.

use std::io;

use auxtrace_flow::{Event, Reason, Step};
use foldhash::HashMap;

use super::pending::{AuxWindow, LOOK_AHEAD, LastStep, Pending, PendingSample};
use super::{LeadUp, LeadUps};
use crate::capture::{Capture, Sample, Sampled, Samples};
use crate::flow::stack::{Callers, Effects};
use crate::flow::{self, Error, Finished, Item, Options, Output, Reader, Report, Stretch};
use crate::output::samples::Itrace;
use crate::output::samples::trail::{Saved, Trail};
use crate::perfdata::BranchEntry;

pub fn find(
    capture: &Capture,
    options: &Options,
    itrace: &Itrace,
    samples: &Samples,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<(LeadUps, Report), Error> {
    let finder = LeadUpFinder { capture, itrace, samples, traced: traced_samples(capture)? };
    // What led up to a sample may have run earlier, or on another CPU, than what is selected.
    let options = Options { cpus: None, time: None, ..options.clone() };
    let Finished { report, carry: LeadUpSearch { threads, mut found, .. }, .. } =
        flow::run(capture, &options, &finder, &mut io::sink(), progress)?;
    for mut thread in threads.into_iter().flatten().map(|(_, thread)| thread) {
        let calls = chain(&thread.callers, thread.pending.latest, itrace);
        let last = LeadUp { branches: thread.trail.branches, calls };
        thread.pending.settle(u64::MAX, false, &mut found, || last.clone());
    }
    Ok((found, report))
}

struct LeadUpFinder<'a> {
    capture: &'a Capture,
    itrace: &'a Itrace,
    samples: &'a Samples,
    /// In order, the time of each sample that has trace, whether or not it is selected.
    traced: HashMap<Buffer, Vec<u64>>,
}

/// A CPU, or else a thread.
type Buffer = (Option<u32>, i32);

/// Where a sample's trace was taken from.
fn buffer(capture: &Capture, sample: &Sample) -> Buffer {
    match capture.sources.first().and_then(|source| source.cpu) {
        Some(_) => (sample.cpu, 0),
        None => (None, sample.thread.tid),
    }
}

fn traced_samples(capture: &Capture) -> Result<HashMap<Buffer, Vec<u64>>, Error> {
    let mut times = HashMap::<_, Vec<_>>::default();
    for sample in Samples::read(capture)?.iter() {
        if matches!(sample.what, Sampled::Event { record, .. } if !record.aux.is_empty()) {
            times.entry(buffer(capture, &sample)).or_default().extend(sample.time);
        }
    }
    Ok(times)
}

#[derive(Default)]
struct LeadUpSearch {
    /// By tid, once the first batch has come.
    threads: Option<HashMap<i32, SampledThread>>,
    found: LeadUps,
    effects: Effects,
}

#[derive(Default)]
struct SampledThread {
    trail: Saved,
    callers: Callers,
    pending: Pending,
}

impl LeadUpFinder<'_> {
    fn threads(&self) -> HashMap<i32, SampledThread> {
        let mut threads = HashMap::<i32, SampledThread>::default();
        for (index, sample) in self.samples.iter().enumerate() {
            // Every CPU has a thread 0 of its own.
            if let (Sampled::Event { record, .. }, Some(time), 1..) =
                (sample.what, sample.time, sample.thread.tid)
            {
                let window = (!record.aux.is_empty()).then(|| {
                    let buffer = buffer(self.capture, &sample);
                    let times = self.traced.get(&buffer).map_or(&[][..], Vec::as_slice);
                    let earlier = times[..times.partition_point(|&it| it < time)].last();
                    AuxWindow { cpu: buffer.0, start: earlier.copied().unwrap_or(0) }
                });
                let ip = record.ip;
                let thread = threads.entry(sample.thread.tid).or_default();
                thread.pending.samples.push_back(PendingSample {
                    index,
                    time,
                    ip,
                    window,
                    at_ip: None,
                });
            }
        }
        threads
    }
}

/// A thread, while it follows one stretch.
struct Follower<'p, 't> {
    finder: &'t LeadUpFinder<'t>,
    stretch: &'p Stretch,
    trail: Trail<'p>,
    callers: &'t mut Callers,
    effects: &'t mut Effects,
    pending: &'t mut Pending,
    found: &'t mut LeadUps,
}

impl<'p> Follower<'p, '_> {
    fn follow(mut self, code: &mut Reader) -> Saved {
        let (stretch, system) = (self.stretch, &self.finder.capture.system);
        if stretch.after_gap {
            self.pending.cut.get_or_insert(Reason::LostData);
            self.callers.resume_after_gap();
        }
        let nanoseconds = |ticks| system.nanoseconds(ticks);
        let mut time = stretch.time.map_or(0, nanoseconds);
        for item in stretch.items() {
            match item {
                Item::Steps(steps) => self.run(steps, time, code),
                Item::Event(Event::Time(ticks)) => time = nanoseconds(ticks),
                Item::Event(event) => {
                    match event {
                        Event::Exception { address, .. } | Event::SystemCall(address) => {
                            self.leave(address, code)
                        }
                        Event::Gap(cause) => _ = self.pending.cut.get_or_insert(cause.reason),
                        _ => {}
                    }
                    self.callers.event(event);
                }
            }
        }
        self.trail.save(code)
    }

    fn run(&mut self, steps: &'p [Step], time: u64, code: &mut Reader) {
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else {
            return;
        };
        let (LeadUpFinder { capture, itrace, .. }, latest) = (self.finder, self.pending.latest);
        let resumes = latest.is_some_and(|latest| latest.next == first.start);
        self.pending.settle(time, resumes, self.found, || LeadUp {
            branches: branches(&mut self.trail, code),
            calls: chain(self.callers, latest, itrace),
        });
        if self.pending.cut.take().is_some() {
            self.trail.cut();
        }
        let space = self.stretch.space;
        self.trail.defer(space, steps);
        let followed = if itrace.other_chain_depth == 0 { &[] } else { steps };
        self.callers.run(self.effects, &*capture.system, space, followed, code);
        let cpu = capture.sources[self.stretch.source].cpu;
        self.pending.latest = Some(LastStep { next: last.next, time, cpu });
    }

    fn leave(&mut self, address: u64, code: &mut Reader) {
        let Some(latest) = self.pending.latest.filter(|_| self.pending.cut.is_none()) else {
            return;
        };
        let coming = self.pending.samples.iter_mut().take(LOOK_AHEAD);
        for sample in coming.filter(|sample| sample.ip == address) {
            let calls =
                chain(self.callers, Some(LastStep { next: address, ..latest }), self.finder.itrace);
            sample.at_ip = Some(LeadUp { branches: branches(&mut self.trail, code), calls });
        }
    }
}

fn chain(callers: &Callers, latest: Option<LastStep>, itrace: &Itrace) -> Vec<u64> {
    let here = latest.map(|latest| latest.next);
    here.into_iter().chain(callers.returns()).take(itrace.other_chain_depth).collect()
}

fn branches(trail: &mut Trail, code: &mut Reader) -> Vec<BranchEntry> {
    trail.catch_up(code);
    trail.branches().to_vec()
}

impl Output for LeadUpFinder<'_> {
    type Carry = LeadUpSearch;
    type Prelude = ();
    type Tally = ();

    fn prepare(&self, search: &mut LeadUpSearch, batch: &[Stretch], code: &mut Reader) {
        let threads = search.threads.get_or_insert_with(|| self.threads());
        for stretch in batch {
            let thread = threads.get_mut(&stretch.thread.tid);
            if let Some(thread) = thread.filter(|thread| !thread.pending.samples.is_empty()) {
                let walk = Follower {
                    finder: self,
                    stretch,
                    trail: Trail::new(self.itrace.other_stack_depth, &thread.trail),
                    callers: &mut thread.callers,
                    effects: &mut search.effects,
                    pending: &mut thread.pending,
                    found: &mut search.found,
                };
                thread.trail = walk.follow(code);
            }
        }
    }

    fn render(&self, (): (), _: &[Stretch], _: &mut Reader, (): &mut (), _: &mut Vec<u8>) {}
}
