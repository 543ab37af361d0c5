//! `--itrace` `L` and `G`: what led up to each sample of another event.
//!
//! A sample belongs after the last steps of its thread that have an earlier time. The trace's
//! clock is coarse, so where an interrupt or system call left the flow at the sample's own address,
//! that is the place instead.

use std::collections::{BTreeSet, VecDeque};
use std::io;

use auxtrace_flow::{CodeReader, Event, Reason, Space, Step};
use foldhash::HashMap;

use super::itrace::Itrace;
use super::trail::{Saved, Trail};
use crate::capture::{Capture, Sample, Sampled, Samples};
use crate::perfdata::BranchEntry;
use crate::pipeline::{self, Error, Finished, Options, Output, Passage, Report};

/// In nanoseconds, how long after a thread's flow breaks off a sample is still taken to follow it.
const NEAR: u64 = 1_000_000;
/// In nanoseconds, the longest that the kernel takes from an interrupt to its sample.
const SKID: u64 = 50_000;
/// How many of a thread's coming samples each interrupt is compared with.
const LOOK_AHEAD: usize = 8;

/// The stacks that the trace gives a capture's samples.
#[derive(Default)]
pub struct LeadUps(HashMap<usize, LeadUp>);

#[derive(Clone, Default)]
struct LeadUp {
    branches: Vec<BranchEntry>,
}

impl LeadUps {
    /// Decodes the capture to find the stacks that `itrace` asks for. Samples that get none add a
    /// warning.
    pub fn find(
        capture: &Capture,
        options: &Options,
        itrace: &Itrace,
        samples: &mut Samples,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<(Self, Report), Error> {
        let hits = samples.hits();
        if hits == 0 {
            return Err(Error::NoSamples);
        }
        if !capture.sources.is_empty() && !samples.are_placed {
            return Err(Error::Unplaced);
        }
        let finder = Finder { capture, itrace, samples, traced: traced_samples(capture)? };
        // What led up to a sample may have run earlier, or on another CPU, than what is selected.
        let options = Options { cpus: None, time: None, ..options.clone() };
        let Finished { report, carry: Search { tracks, mut found }, .. } =
            pipeline::run(capture, &options, &finder, &mut io::sink(), progress)?;
        for mut track in tracks.into_iter().flatten().map(|(_, track)| track) {
            let last = LeadUp { branches: std::mem::take(&mut track.trail.branches) };
            track.place.settle(u64::MAX, false, &mut found, || last.clone());
        }
        if let uncovered @ 1.. = hits - found.0.len() {
            samples
                .warnings
                .push(format!("no trace leads up to {uncovered} of the {hits} samples"));
        }
        Ok((found, report))
    }

    /// The call chain, with perf's context markers, and the branch stack of the sample at `index`.
    /// What the kernel recorded with the sample comes before what the trace says.
    pub fn stacks<'a>(
        &'a self,
        index: usize,
        sample: &Sample<'a>,
    ) -> (Vec<u64>, &'a [BranchEntry]) {
        let Sampled::Event { record, .. } = sample.what else {
            return Default::default();
        };
        let calls: Vec<u64> = record.callchain.iter().map(|address| address.get()).collect();
        let Some(found) = self.0.get(&index) else {
            return (calls, record.branches);
        };
        (calls, if record.branches.is_empty() { &found.branches } else { record.branches })
    }
}

/// Whether an entry of a call chain is one of `PERF_CONTEXT_*` rather than an address.
pub fn is_context_marker(entry: u64) -> bool {
    entry >= 4095_u64.wrapping_neg()
}

struct Finder<'a> {
    capture: &'a Capture,
    itrace: &'a Itrace,
    samples: &'a Samples,
    /// The time of each sample that has trace, whether or not it is selected.
    traced: BTreeSet<(Buffer, u64)>,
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

fn traced_samples(capture: &Capture) -> Result<BTreeSet<(Buffer, u64)>, Error> {
    let samples = Samples::read(capture)?;
    let traced = samples.iter().filter(
        |sample| matches!(sample.what, Sampled::Event { record, .. } if !record.aux.is_empty()),
    );
    Ok(traced.filter_map(|sample| Some((buffer(capture, &sample), sample.time?))).collect())
}

#[derive(Default)]
struct Search {
    /// By tid, once the first batch has come.
    tracks: Option<HashMap<i32, Track>>,
    found: LeadUps,
}

/// A thread that has samples.
#[derive(Default)]
struct Track {
    trail: Saved,
    place: Place,
}

/// Where a thread's flow is among its samples.
#[derive(Default)]
struct Place {
    coming: VecDeque<Coming>,
    latest: Option<Latest>,
    /// Why flow is missing after the latest steps, if it is.
    cut: Option<Reason>,
}

#[derive(Clone, Copy)]
struct Latest {
    /// The address that the steps lead to.
    next: u64,
    time: u64,
    cpu: Option<u32>,
}

/// The flow that a sample's own trace can add: what ran on its CPU since the last such sample.
#[derive(Clone, Copy)]
struct Window {
    /// None if each thread has a buffer.
    cpu: Option<u32>,
    start: u64,
}

struct Coming {
    index: usize,
    time: u64,
    ip: u64,
    /// If it brings the trace that led up to it.
    window: Option<Window>,
    /// The stacks when the flow last left at its address.
    at_ip: Option<LeadUp>,
}

impl Place {
    /// Places the samples before `time`. `resumes` says that the flow goes on where it had got to.
    fn settle(
        &mut self,
        time: u64,
        resumes: bool,
        found: &mut LeadUps,
        mut now: impl FnMut() -> LeadUp,
    ) {
        let mut is_first = true;
        while self.coming.front().is_some_and(|sample| sample.time < time) {
            let (Some(sample), Some(latest)) = (self.coming.pop_front(), self.latest) else {
                continue;
            };
            let is_near = sample.time.saturating_sub(latest.time) <= NEAR;
            let is_own = |window: Window| window.cpu == latest.cpu && window.start <= latest.time;
            let follows = match (self.cut, sample.window) {
                (None, None) => resumes || is_near,
                (None, Some(window)) => resumes || is_own(window),
                // The trace was cut off after the sample, as an AUX sample's always is.
                (Some(Reason::LostData | Reason::Truncated), Some(window)) => is_own(window),
                (Some(Reason::LostData | Reason::Truncated), None) => {
                    is_first && is_near && sample.at_ip.is_some()
                }
                (Some(_), _) => false,
            };
            is_first &= sample.window.is_none() && sample.at_ip.is_none();
            if follows {
                found.0.insert(sample.index, sample.at_ip.unwrap_or_else(&mut now));
            }
        }
        if self.latest.is_some_and(|latest| latest.time < time) {
            let coming = self.coming.iter_mut().take(LOOK_AHEAD);
            coming
                .filter(|sample| sample.time - time > SKID)
                .for_each(|sample| sample.at_ip = None);
        }
    }
}

impl Finder<'_> {
    fn tracks(&self) -> HashMap<i32, Track> {
        let mut tracks = HashMap::<i32, Track>::default();
        for (index, sample) in self.samples.iter().enumerate() {
            // Every CPU has a thread 0 of its own.
            if let (Sampled::Event { record, .. }, Some(time), 1..) =
                (sample.what, sample.time, sample.thread.tid)
            {
                let window = (!record.aux.is_empty()).then(|| {
                    let buffer = buffer(self.capture, &sample);
                    let earlier = self.traced.range((buffer, 0)..(buffer, time)).next_back();
                    Window { cpu: buffer.0, start: earlier.map_or(0, |(_, time)| *time) }
                });
                let ip = record.ip;
                let track = tracks.entry(sample.thread.tid).or_default();
                track.place.coming.push_back(Coming { index, time, ip, window, at_ip: None });
            }
        }
        tracks
    }

    fn follow(
        &self,
        track: &mut Track,
        passage: &Passage,
        code: &mut CodeReader,
        found: &mut LeadUps,
    ) {
        let mut walk = Walk {
            trail: Trail::new(self.itrace.other_stack_depth, &track.trail),
            place: &mut track.place,
            space: passage.space,
            cpu: self.capture.sources[passage.source].cpu,
        };
        if passage.after_gap {
            walk.place.cut.get_or_insert(Reason::LostData);
        }
        let nanoseconds = |ticks| self.capture.system.nanoseconds(ticks);
        let (mut time, mut passed) = (passage.time.map_or(0, nanoseconds), 0);
        for (step, event) in passage.events() {
            walk.run(
                &passage.steps()[std::mem::replace(&mut passed, step)..step],
                time,
                code,
                found,
            );
            match event {
                Event::Time(ticks) => time = nanoseconds(ticks),
                Event::Exception { address, .. } | Event::SystemCall(address) => {
                    walk.leave(address, code)
                }
                Event::Gap(cause) => _ = walk.place.cut.get_or_insert(cause.reason),
                _ => {}
            }
        }
        walk.run(&passage.steps()[passed..], time, code, found);
        track.trail = walk.trail.save(code);
    }
}

/// A track, while it follows one passage.
struct Walk<'p, 't> {
    trail: Trail<'p>,
    place: &'t mut Place,
    space: Space,
    cpu: Option<u32>,
}

impl<'p> Walk<'p, '_> {
    fn run(&mut self, steps: &'p [Step], time: u64, code: &mut CodeReader, found: &mut LeadUps) {
        let (Some(first), Some(last)) = (steps.first(), steps.last()) else {
            return;
        };
        let resumes = self.place.latest.is_some_and(|latest| latest.next == first.start);
        self.place.settle(time, resumes, found, || now(&mut self.trail, code));
        if self.place.cut.take().is_some() {
            self.trail.cut();
        }
        self.trail.defer(self.space, steps);
        self.place.latest = Some(Latest { next: last.next, time, cpu: self.cpu });
    }

    fn leave(&mut self, address: u64, code: &mut CodeReader) {
        let is_known = self.place.cut.is_none() && self.place.latest.is_some();
        for sample in self.place.coming.iter_mut().take(LOOK_AHEAD) {
            if is_known && sample.ip == address {
                sample.at_ip = Some(now(&mut self.trail, code));
            }
        }
    }
}

fn now(trail: &mut Trail, code: &mut CodeReader) -> LeadUp {
    trail.catch_up(code);
    LeadUp { branches: trail.branches().to_vec() }
}

impl Output for Finder<'_> {
    type Carry = Search;
    type Prelude = ();
    type Tally = ();

    fn prepare(&self, search: &mut Search, batch: &[Passage], code: &mut CodeReader) {
        let tracks = search.tracks.get_or_insert_with(|| self.tracks());
        for passage in batch {
            let track = tracks.get_mut(&passage.thread.tid);
            if let Some(track) = track.filter(|track| !track.place.coming.is_empty()) {
                self.follow(track, passage, code, &mut search.found);
            }
        }
    }

    fn render(&self, (): (), _: &[Passage], _: &mut CodeReader, (): &mut (), _: &mut Vec<u8>) {}
}
