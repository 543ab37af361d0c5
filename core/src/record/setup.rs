//! A recording from start to end: set-up that can still be undone, the session, and the report.

use std::io;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit, setrlimit};

use super::buffers::RingBuffers;
use super::command::HeldCommand;
use super::file::RecordFile;
use super::file::binaries::Binaries;
use super::file::features::{add_clock, machine_features};
use super::file::kcore::Kcore;
use super::file::output::{OutputFile, Spool};
use super::perf::abilities::Abilities;
use super::plan::{EventPlan, EventRole};
use super::remote::Request;
use super::session::{Session, StopReason};
use super::system::{kernel, procfs, symbols};
use super::target::ResolvedTarget;
use super::trigger::Breakpoints;
use super::warning::warnings;
use super::{Error, Mode, Notice, RecordFailure, Recorder, Report, Snapshots, Target, Warning};
use crate::perfdata::feature;

impl Recorder {
    /// Records until the command or the target ends, or until [`stop`](super::Remote::stop).
    ///
    /// If set-up fails, the command does not run and an earlier `output` is untouched; otherwise
    /// that is kept as `.old`. This raises the process's limit on open files.
    pub fn record(
        self,
        output: impl AsRef<Path>,
        mut notify: impl FnMut(Notice),
    ) -> Result<Report, Error> {
        Ok(record(self, output.as_ref(), &mut notify)?)
    }
}

fn record(
    mut recorder: Recorder,
    path: &Path,
    notify: &mut dyn FnMut(Notice),
) -> Result<Report, RecordFailure> {
    let mut warn = warnings(notify);
    let mut scope = scope(&recorder)?;
    let mut plan = EventPlan::new(&recorder, &scope, Abilities::probe(scope.online[0]), &mut warn)?;
    let program = (recorder.command.as_ref()).map(|command| PathBuf::from(command.get_program()));
    let trigger = match &plan.mode {
        Mode::Snapshots(Snapshots { trigger: Some(trigger), .. }) => {
            Some(Breakpoints::find(trigger, &scope.processes, program.as_deref())?)
        }
        _ => None,
    };
    let kcore = recorder.kcore.then(Kcore::open).transpose().map_err(RecordFailure::Kcore)?;
    let mut features = machine_features(&recorder.catalog, &scope.online);
    recorder.clock.into_iter().for_each(|clock| add_clock(&mut features, clock));
    if !plan.tracepoints.is_empty() {
        let data = recorder.catalog.tracefs()?.tracing_data(&plan.tracepoints)?;
        features.set(feature::TRACING_DATA, data.to_bytes());
    }

    let cannot_run = |cause| RecordFailure::Command {
        program: program.clone().unwrap_or_default().display().to_string(),
        cause,
    };
    let held = recorder.command.take().map(|mut command| {
        if plan.unit.as_ref().is_some_and(|unit| unit.is_pt()) {
            command.env("JITDUMP_USE_ARCH_TIMESTAMP", "1"); // JIT agents then use the trace's clock.
        }
        HeldCommand::fork(command).map_err(cannot_run)
    });
    let held = held.transpose()?;
    held.iter().for_each(|held| scope.add_command(held.pid));
    raise_file_limit();
    let sizes = [recorder.record_buffer, recorder.trace_buffer];
    let buffers = RingBuffers::open(&mut plan, &mut scope, sizes, &mut warn)?;

    let cannot_create = |cause| RecordFailure::Create { path: path.into(), cause };
    let mut inputs = Vec::from_iter(program.as_deref().and_then(symbols::program));
    inputs.extend(symbols::mapped_files(&scope.processes).into_iter().map(|(_, path)| path));
    let named = plan.filter_files().chain(trigger.as_ref().map(|it| &*it.path));
    inputs.extend(named.chain(recorder.catalog.lists()).map(PathBuf::from));
    let (output, file) =
        OutputFile::create(path, kcore.is_some(), &inputs).map_err(cannot_create)?;
    let binaries = Binaries::new(recorder.cache.take());
    let mut file = RecordFile::start(file, &plan, &buffers, binaries).map_err(cannot_create)?;
    file.trigger = trigger;
    let mut session = Session::new(&plan, buffers, file, &recorder.remote);
    // First the records of changes, then what there is, so that nothing falls between the two.
    session.switch_on(|role| role == EventRole::Sideband)?;
    if let Some(kcore) = kcore {
        (kcore.copy(&output.kcore_dir()))
            .map_err(|error| RecordFailure::Kcore(error.to_string()))?;
    }
    add_existing(&mut session.file, &plan, &scope, &mut warn).map_err(cannot_create)?;
    if recorder.remote.take(Request::Stop) {
        return Err(RecordFailure::Interrupted);
    }
    if scope.target != Target::Command {
        for failure in session.arm_trigger() {
            match scope.target {
                Target::Machine => warn(failure),
                _ => return Err(RecordFailure::Options(failure.to_string())),
            }
        }
        session.switch_on(|role| role != EventRole::Sideband)?;
    }

    // The breakpoint's address is known only after `exec`, and must be set before the first call.
    let pause = session.file.trigger.is_some() && scope.target == Target::Command;
    let released = held.map(|held| held.release(&recorder.remote, pause));
    let (command, paused) = released.transpose().map_err(cannot_run)?.unzip();
    let spool = output.keep();
    drop(warn);
    let ending = session.run(paused.flatten(), command.is_some(), scope.is_attached(), notify);
    let (ending, finished) = session.finish(ending, features, notify);
    let delivered = spool.map_or(Ok(()), Spool::deliver);
    let ending = ending.and_then(|ending| delivered.map(|()| ending));

    let terminate = matches!(ending, Ok(StopReason::Stopped | StopReason::TargetEnded));
    if command.is_some() && ending.is_err() {
        warnings(notify)(Warning::Abandoned);
    }
    let status = command.map(|command| command.wait(terminate));
    let status = status.transpose().map_err(RecordFailure::Wait)?.flatten();
    let ending = ending.map_err(|cause| RecordFailure::Write { path: path.into(), cause })?;
    let mut report = finished.report.clone();
    report.status = status.filter(|_| ending != StopReason::TargetEnded);
    if plan.unit.is_some() && report.trace_bytes == 0 {
        let causes = finished.why_no_trace(&plan);
        return Err(RecordFailure::NoTrace { causes });
    }
    Ok(report)
}

fn scope(recorder: &Recorder) -> Result<ResolvedTarget, RecordFailure> {
    let refuse = |problem: &str| Err(RecordFailure::Options(problem.into()));
    let Some(online) = procfs::cpus("online") else {
        return refuse("cannot tell which CPUs are online: mount sysfs at /sys");
    };
    let cpus = match (&recorder.target, &recorder.cpus, recorder.per_thread) {
        (Target::Command, ..) if recorder.command.is_none() => {
            return refuse("there is nothing to record: give a command, or a running target");
        }
        (Target::Machine, _, true) | (_, Some(_), true) => {
            return refuse("a buffer for each thread cannot go with a choice of CPUs");
        }
        (_, _, true) => None,
        (_, None, false) => Some(online.clone()),
        (_, Some(ranges), false) => {
            let chosen = ranges.iter().cloned().flatten();
            if let Some(cpu) = chosen.clone().find(|cpu| !online.contains(cpu)) {
                return refuse(&format!(
                    "CPU {cpu} is not online: /sys/devices/system/cpu/online lists those that are"
                ));
            }
            Some(procfs::sorted(chosen.collect()))
        }
    };
    ResolvedTarget::new(recorder.target.clone(), cpus, online)
}

/// Each thread takes a few descriptors on each CPU. The command has been forked, and keeps its limit.
fn raise_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If the limit then proves too low, the failed open says so.
    let _ = setrlimit(Resource::Nofile, limit);
}

/// Writes the code and the threads that the kernel will not announce, as they are already there.
fn add_existing(
    file: &mut RecordFile,
    plan: &EventPlan,
    scope: &ResolvedTarget,
    warn: &mut dyn FnMut(Warning),
) -> io::Result<()> {
    if plan.covers_kernel(|_| true) {
        match kernel::parts() {
            Some(parts) => file.add_kernel(&parts)?,
            None => warn(Warning::KernelHidden),
        }
    }
    for pid in scope.running_processes() {
        file.add_threads(pid)?;
        if scope.target != Target::Command {
            file.add_mappings(pid, plan.maps_data)?;
        }
    }
    Ok(())
}
