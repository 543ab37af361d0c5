//! [`Info`] as text for people.

use std::fmt::{self, Display, Formatter};

use bytesize::ByteSize;

use super::{Fact, Info, Tried};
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
        let others = self.other_sources.iter().map(|id| (id, "not instruction trace; skipped"));
        for (id, what) in others.chain(unclaimed.iter().map(|id| (id, "no source has this id"))) {
            row(["-", "-", &format!("{:#x}", id.trace_id), &id.bytes.to_string(), "-", what])?;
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

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
