//! The loop that runs while events are on: wait, drain, snapshot.

mod duty;

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use self::duty::DutyCycle;
use super::buffers::RingBuffers;
use super::command::PausedCommand;
use super::file::RecordFile;
use super::file::history::RingState;
use super::file::tally::RecordCounts;
use super::perf::descriptor::Descriptor;
use super::plan::{EventPlan, EventRole};
use super::remote::{Remote, Request};
use super::warning::warnings;
use super::{Mode, Notice, Warning};
use crate::perfdata::Features;

/// The longest that anything waits in a ring, and so the most that a killed recorder loses.
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    /// On request.
    Stopped,
    CommandEnded,
    /// Every thread that was attached to has ended, or the trigger has taken its last snapshot.
    TargetEnded,
}

pub struct Session<'a> {
    plan: &'a EventPlan,
    buffers: RingBuffers,
    pub file: RecordFile,
    remote: &'a Remote,
    histories: Vec<RingState>,
    /// For each ring and bell: descriptors that have not hung up or failed. One of each is polled.
    /// It stands for the others until its thread ends.
    watched: Vec<Vec<Rc<Descriptor>>>,
    /// A descriptor for each of the target's threads on each CPU, until it is seen to have ended.
    alive: Vec<Rc<Descriptor>>,
    /// Whether the trace unit is meant to be on.
    tracing: bool,
    rung: Vec<u8>,
}

impl<'a> Session<'a> {
    pub fn new(
        plan: &'a EventPlan,
        buffers: RingBuffers,
        file: RecordFile,
        remote: &'a Remote,
    ) -> Self {
        let rings = buffers.rings.iter().chain(&buffers.bells);
        Self {
            plan,
            histories: vec![RingState::default(); buffers.rings.len()],
            watched: rings.map(|it| it.writers.clone()).collect(),
            alive: buffers.events[0].clone(),
            buffers,
            file,
            remote,
            tracing: true,
            rung: Vec::new(),
        }
    }

    /// Switches on the events that have these roles. The bells count as sideband.
    pub fn switch_on(&self, roles: impl Fn(EventRole) -> bool) -> io::Result<()> {
        self.switch(roles, true)
    }

    fn switch(&self, roles: impl Fn(EventRole) -> bool, on: bool) -> io::Result<()> {
        let events = (self.plan.events.iter().map(|it| it.role)).zip(&self.buffers.events);
        let bells = self.buffers.bells.iter().map(|it| (EventRole::Sideband, &it.writers));
        let chosen = events.chain(bells).filter(|(role, _)| roles(*role));
        chosen.flat_map(|(_, all)| all).try_for_each(|it| it.switch(on))
    }

    /// Sets the breakpoint wherever its function has appeared, and gives the failures.
    pub fn arm_trigger(&mut self) -> Vec<Warning> {
        let Some(trigger) = &mut self.file.trigger else {
            return Vec::new();
        };
        let arm = |(pid, address)| {
            let problem = trigger.arm(pid, address, &self.buffers.bells, self.plan).err()?;
            Some(Warning::Unwatched { pid, problem })
        };
        self.file.sightings.drain(..).filter_map(arm).collect()
    }

    /// Records until something ends it. A `paused` command goes on once its breakpoint is set.
    pub fn run(
        &mut self,
        mut paused: Option<PausedCommand>,
        has_command: bool,
        is_attached: bool,
        notify: &mut dyn FnMut(Notice),
    ) -> io::Result<StopReason> {
        let mut tick = Instant::now() + TICK;
        let mut cycle = match self.plan.mode {
            Mode::Duty { on, period } => {
                Some(DutyCycle::new(on, period, Instant::now(), fastrand::Rng::new()))
            }
            _ => None,
        };
        notify(Notice::Started);
        loop {
            self.remote.rearm();
            let now = Instant::now();
            let mut wake = tick;
            if let Some(cycle) = &mut cycle {
                let (on, until) = cycle.step(self.tracing, now);
                if on != std::mem::replace(&mut self.tracing, on) {
                    self.buffers.switch_trace(on)?;
                }
                wake = wake.min(until);
            }
            if let Some(cause) = self.snapshot_cause() {
                self.buffers.switch_trace(false)?;
                self.snapshot(cause, notify)?;
                self.buffers.switch_trace(true)?;
            }
            self.drain(now >= tick)?;
            if now >= tick {
                tick = now + TICK;
            }
            if !self.file.sightings.is_empty() {
                wake = now; // Arming polls the bells, which can swallow a wake-up.
            }
            self.arm_trigger().into_iter().for_each(warnings(notify));
            paused.take();

            let is_spent = self.file.trigger.as_ref().is_some_and(|it| it.remaining == 0);
            if self.remote.take(Request::Ended) {
                return Ok(StopReason::CommandEnded);
            } else if self.remote.take(Request::Stop) {
                return Ok(StopReason::Stopped);
            } else if is_attached && self.alive.is_empty() || is_spent && !has_command {
                return Ok(StopReason::TargetEnded);
            }
            self.wait(wake)?;
            while is_attached && self.alive.pop_if(|it| it.has_ended()).is_some() {}
        }
    }

    fn wait(&mut self, until: Instant) -> io::Result<()> {
        let polled = self.watched.iter().filter_map(|all| all.last());
        let mut fds: Vec<PollFd> = polled.map(|it| PollFd::new(it, PollFlags::IN)).collect();
        fds.push(PollFd::from_borrowed_fd(self.remote.wake(), PollFlags::IN));
        let timeout = Timespec::try_from(until.saturating_duration_since(Instant::now()));
        match poll(&mut fds, Some(&timeout.unwrap_or_default())) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let is_over = |fd: &PollFd| fd.revents().intersects(PollFlags::HUP | PollFlags::ERR);
        let ended: Vec<bool> = fds.iter().map(is_over).collect();
        let alive = self.watched.iter_mut().filter(|all| !all.is_empty());
        for (all, _) in alive.zip(ended).filter(|(_, ended)| *ended) {
            all.pop();
        }
        Ok(())
    }

    /// Empties the bells. If a snapshot is due, says why.
    fn snapshot_cause(&mut self) -> Option<String> {
        self.rung.clear();
        for bell in &mut self.buffers.bells {
            bell.ring.take_records(&mut self.rung);
        }
        let requested =
            self.remote.take(Request::Snapshot) && matches!(self.plan.mode, Mode::Snapshots(_));
        let call = self.file.trigger.as_mut().and_then(|trigger| {
            let tid = trigger.hit(&self.rung)?;
            Some(format!("as thread {tid} called `{}`", trigger.function))
        });
        call.or(requested.then(|| "on request".into()))
    }

    /// Saves what is new in each AUX area. The trace unit is off.
    fn snapshot(&mut self, cause: String, notify: &mut dyn FnMut(Notice)) -> io::Result<()> {
        let (Mode::Snapshots(snapshots), Some(unit)) = (&self.plan.mode, &self.plan.unit) else {
            return Ok(());
        };
        // Whole formatter frames.
        let limit = snapshots.size.map_or(u64::MAX, |size| size.next_multiple_of(16));
        self.drain(false)?;
        let before = self.file.tally.report.trace_bytes;
        let rings = self.buffers.rings.iter_mut().enumerate();
        for (idx, buffer) in rings.filter(|(_, it)| !it.tracers.is_empty()) {
            let positions = buffer.cursor.advance(&buffer.ring, unit.is_pt(), limit);
            if !positions.is_empty() {
                self.file.save_trace(idx, buffer, positions, self.plan)?;
            }
        }
        self.file.trigger.iter_mut().for_each(|it| it.disarm_if_done());
        let report = &mut self.file.tally.report;
        report.snapshots += 1;
        notify(Notice::Snapshot {
            number: report.snapshots,
            bytes: report.trace_bytes - before,
            cause,
        });
        Ok(())
    }

    /// Empties every ring, and revives a trace unit that a full one has stopped.
    fn drain(&mut self, is_tick: bool) -> io::Result<()> {
        for idx in 0..self.histories.len() {
            let has_room_now = self.drain_ring(idx)?;
            // A unit that fails though it has room is not tried again at once, which would spin.
            if !self.histories[idx].may_be_off() || self.tracing && !has_room_now && !is_tick {
                continue;
            }
            let stops_when_full = self.plan.unit.as_ref().is_some_and(|it| it.stops_when_full());
            if self.histories[idx].is_stalled && stops_when_full && !self.plan.mode.overwrites() {
                self.stop_stalled(idx)?;
            }
            if self.tracing {
                self.buffers.rings[idx].switch_trace(true)?;
            }
        }
        self.file.end_round()
    }

    /// Switches a ring's unit off, so that ENABLE starts it afresh. Should it have come back to
    /// life meanwhile, this cuts its trace, and the file says so.
    fn stop_stalled(&mut self, idx: usize) -> io::Result<()> {
        self.buffers.rings[idx].switch_trace(false)?;
        self.drain_ring(idx)?;
        let (buffer, history) = (&self.buffers.rings[idx], &mut self.histories[idx]);
        if let Some(loss) = history.unrecorded_loss(buffer.ring.waiting_trace().end) {
            self.file.save_loss_of_trace(loss, buffer, history)?;
        }
        history.is_stalled = false;
        Ok(())
    }

    /// Saves a ring's records and, unless it overwrites itself, its trace. Says whether it had any.
    fn drain_ring(&mut self, idx: usize) -> io::Result<bool> {
        let (buffer, history) = (&mut self.buffers.rings[idx], &mut self.histories[idx]);
        // The head is read first, so that the records for all trace that is saved precede it.
        let (waiting, size) = match self.plan.mode.overwrites() {
            true => (0..0, 0),
            false => (buffer.ring.waiting_trace(), buffer.ring.aux_size()),
        };
        let crowded_from = history.see_trace(&waiting, size);
        self.file.save_records(buffer, history, crowded_from)?;
        if !waiting.is_empty() {
            self.file.save_trace(idx, buffer, waiting.clone(), self.plan)?;
            // A unit that starts on a full ring stops without a record.
            history.stall_if(buffer.ring.release_trace(waiting.end));
        }
        Ok(!waiting.is_empty())
    }

    /// Switches everything off, saves the rest and ends the file, unless `ending` is an error.
    pub fn finish(
        mut self,
        ending: io::Result<StopReason>,
        features: Features,
        notify: &mut dyn FnMut(Notice),
    ) -> (io::Result<StopReason>, RecordCounts) {
        let ending = ending.and_then(|ending| self.save_rest(notify).map(|()| ending));
        let had_room = self.file.tally.conclude(self.plan, &self.buffers, &mut warnings(notify));
        let ending = ending.and_then(|ending| {
            self.file.save_last_losses(&self.buffers, &self.histories, had_room).map(|()| ending)
        });
        // The command may run on for long, and must not be slowed or keep the unit busy.
        drop((self.buffers, self.watched, self.alive));
        let (written, tally) =
            self.file.finish(ending.is_ok().then_some(features), &mut warnings(notify));
        (ending.and_then(|ending| written.map(|()| ending)), tally)
    }

    fn save_rest(&mut self, notify: &mut dyn FnMut(Notice)) -> io::Result<()> {
        self.tracing = false;
        self.switch(|_| true, false)?;
        if let Some(cause) = self.snapshot_cause() {
            self.snapshot(cause, notify)?;
        }
        if let Some(trigger) = self.file.trigger.as_ref().filter(|it| !it.was_hit) {
            warnings(notify)(Warning::NeverCalled(trigger.function.clone()));
        }
        if let Mode::Snapshots(snapshots) = &self.plan.mode
            && (snapshots.at_exit || self.file.tally.report.trace_bytes == 0)
        {
            self.snapshot("at the end".into(), notify)?;
        }
        self.drain(false)
    }
}
