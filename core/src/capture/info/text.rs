//! [`Info`] as text for people.

use std::fmt::{self, Display, Formatter};

use bytesize::ByteSize;

use super::{Fact, Info, ThreadEnding, ThreadInfo, Tried};
use crate::file::printable;

impl Display for Info {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        writeln!(out, "{}", printable(&self.capture))?;
        let mut line = |name: &str, value: &str| writeln!(out, "  {name:<10} {}", printable(value));
        for Fact { name, value } in &self.facts {
            line(name, value)?;
        }
        if let Some(clock) = &self.clock {
            line("clock", clock)?;
        }
        line("trace", &format!("{} in {}", ByteSize(self.trace_bytes), count(self.runs, "run")))?;
        if self.losses != 0 {
            line("lost", &format!("trace is missing in {}", count(self.losses, "place")))?;
        }
        self.write_sources(out)?;
        self.write_threads(out)?;
        self.write_binaries(out)?;
        for warning in &self.warnings {
            writeln!(out, "\nWarning: {warning}")?;
        }
        Ok(())
    }
}

impl Info {
    fn write_sources(&self, out: &mut Formatter) -> fmt::Result {
        if self.sources.len() + self.other_sources.len() + self.unclaimed_ids.len() == 0 {
            return Ok(());
        }
        writeln!(out, "\nSources")?;
        let mut row = |cells: [&str; 6]| {
            let [protocol, cpu, id, bytes, syncs, settings] = cells;
            writeln!(out, "  {protocol:<8} {cpu:>4} {id:>5} {bytes:>12} {syncs:>8}  {settings}")
        };
        row(["protocol", "cpu", "id", "bytes", "syncs", "settings"])?;
        for source in &self.sources {
            row([
                source.protocol,
                &source.cpu.map_or("-".into(), |cpu| cpu.to_string()),
                &source.trace_id.map_or("-".into(), |id| format!("{id:#x}")),
                &source.bytes.to_string(),
                &source.sync_points.to_string(),
                &source.settings,
            ])?;
        }
        let unclaimed = match &self.unclaimed_ids[..] {
            // Noise has nearly every id.
            many if many.len() > 8 => {
                let bytes: u64 = many.iter().map(|id| id.bytes).sum();
                let what = format!("under {} ids that no source has", many.len());
                row(["-", "-", "-", &bytes.to_string(), "-", &what])?;
                &[]
            }
            few => few,
        };
        let others = self.other_sources.iter().map(|id| match id.protocol {
            Some(_) => (id, "not instruction trace; see `trace show events`"),
            None => (id, "not instruction trace; skipped"),
        });
        for (id, what) in others.chain(unclaimed.iter().map(|id| (id, "no source has this id"))) {
            row([
                id.protocol.unwrap_or("-"),
                "-",
                &format!("{:#x}", id.trace_id),
                &id.bytes.to_string(),
                "-",
                what,
            ])?;
        }
        Ok(())
    }

    fn write_threads(&self, out: &mut Formatter) -> fmt::Result {
        let threads = match &self.threads {
            None if self.trace_bytes != 0 => {
                return writeln!(out, "\nThreads: --threads decodes the trace to list them");
            }
            Some(threads) if !threads.is_empty() => threads,
            _ => return Ok(()),
        };
        writeln!(out, "\nThreads")?;
        let mut row = |[pid, tid, name, insns, first, last, end]: [&str; 7]| {
            writeln!(
                out,
                "  {pid:>7} {tid:>7} {name:<15} {insns:>12} {first:>17} {last:>17}  {end}"
            )
        };
        row(["pid", "tid", "name", "insns", "first", "last", "ending"])?;
        let id = |id: Option<i32>| id.map_or("-".into(), |id| id.to_string());
        let time = |time: Option<u64>| match time {
            None => "-".into(),
            Some(ticks) if self.clock.is_none() => ticks.to_string(),
            Some(time) => format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000),
        };
        for thread in threads {
            let name = (thread.cpu.map(|cpu| format!("(CPU {cpu})")))
                .or(thread.trace_id.map(|id| format!("(id {id:#x})")))
                .or(thread.name.as_deref().map(printable));
            row([
                &id(thread.pid),
                &id(thread.tid),
                name.as_deref().unwrap_or("-"),
                &thread.instructions.to_string(),
                &time(thread.first_time),
                &time(thread.last_time),
                &printable(&ending(thread)),
            ])?;
        }
        Ok(())
    }

    fn write_binaries(&self, out: &mut Formatter) -> fmt::Result {
        let lacking = self.binaries.iter().filter(|it| it.found.is_none()).count();
        let found = self.binaries.len() - lacking;
        writeln!(out, "\nBinaries: {found} found, {lacking} lacking")?;
        let mut remedies = Vec::new();
        for binary in &self.binaries {
            let state = if binary.found.is_some() { "found" } else { "lacking" };
            write!(out, "  {state:<8} {}", printable(&binary.path))?;
            match &binary.build_id {
                Some(id) => writeln!(out, "  (build id {id})")?,
                None => writeln!(out)?,
            }
            if let Some(place) = binary.found.as_ref().filter(|&it| *it != binary.path) {
                writeln!(out, "             at {}", printable(place))?;
            }
            for Tried { place, reason } in &binary.tried {
                writeln!(out, "             tried {}: {reason}", printable(place))?;
            }
            remedies.extend(binary.remedy.filter(|it| !remedies.contains(it)));
        }
        if !remedies.is_empty() {
            writeln!(out, "\nTrace through a binary that is lacking is a gap. To decode it:")?;
        }
        remedies.iter().try_for_each(|remedy| writeln!(out, "  - {remedy}"))
    }
}

fn ending(thread: &ThreadInfo) -> String {
    let what = match (thread.ending, thread.cause.as_deref()) {
        (ThreadEnding::Running, _) => "running".into(),
        (ThreadEnding::Syscall, _) => "a system call".into(),
        (ThreadEnding::Exception, name) => name.unwrap_or("an exception").into(),
        (ThreadEnding::Gap, reason) => format!("a gap ({})", reason.unwrap_or_default()),
    };
    let place = thread.function.as_ref().map(|name| format!(" in {name}"));
    let place = place.or(thread.address.as_ref().map(|address| format!(" at {address}")));
    let then = if thread.exited { "exited after" } else { "last seen:" };
    format!("{then} {what}{}", place.unwrap_or_default())
}

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
