//! Bare trace from a probe or a board, which says nothing of how it was made.

mod alignment;
mod diagnosis;
mod instrumentation;
mod settings;

use std::path::Path;
use std::sync::Arc;

use super::fixed::{FixedSystem, MemoryDump};
use super::{
    Capture, Error, Framing, Instrumentation, Owner, Port, Problem, Run, Source, Span, Stream,
    Unit, survey,
};
use crate::file::Bytes;
use crate::image::Images;
use crate::protocol::{AnyProtocol, RawProtocol};
use crate::sideband::Guest;
pub use settings::{Raw, Register};

/// The trace in a dump.
struct RawTrace {
    format: String,
    runs: Vec<Run>,
    /// One for each source.
    trace_ids: Vec<Option<u8>>,
    warnings: Vec<String>,
}

impl Raw {
    pub(super) fn open(
        &self,
        path: &Path,
        bytes: &Bytes,
        images: &Images,
    ) -> Result<Capture, Error> {
        self.complaint().map_err(|complaint| Error::description(path, complaint))?;
        let mut placed = images.placed();
        let mut unit = match self.protocol.table() {
            AnyProtocol::Instructions(protocol) => self.unit(protocol, &placed),
            AnyProtocol::Instrumentation(protocol) => {
                let capture = self.open_instrumentation(protocol, path, bytes, &placed);
                return capture.map_err(|problem| Error::new(path, problem));
            }
        };
        // With no host in the dump, all the code that was given is the guest's.
        if let Some(within_guest) = unit.within_guest(bytes) {
            unit = within_guest;
            placed.extend_from_slice(images.guest_kernel());
        }
        let dumps = MemoryDump::given(&placed);
        let found = match self.framed() {
            true => self.in_frames(bytes, &unit, &FixedSystem::new([&dumps[..]])),
            false => self.bare(bytes, &unit),
        };
        let mut found = found.map_err(|problem| Error::new(path, problem))?;

        found.warnings.extend(diagnosis::machine_mismatches(&placed, &unit));
        if placed.is_empty() {
            found
                .warnings
                .push("a raw dump holds no code; give it with --image FILE[@ADDR]".into());
        }
        let source = |&trace_id| Source { unit: unit.clone(), trace_id, cpu: None };
        let system = FixedSystem::new(found.trace_ids.iter().map(|_| &dumps[..]));
        let mut instrumentation = Instrumentation::default();
        instrumentation.add(self.neighbours(), &found.runs);
        Ok(Capture {
            instrumentation,
            path: path.into(),
            sources: found.trace_ids.iter().map(source).collect(),
            streams: vec![Stream::in_order(found.runs)],
            system: Arc::new(system.with_guest(Guest::new(images))),
            warnings: found.warnings,
            facts: vec![("format", format!("raw dump: {}", found.format))],
        })
    }

    fn bare(&self, bytes: &Bytes, unit: &Unit) -> Result<RawTrace, Problem> {
        if !survey::has_sync(bytes, unit) {
            return Err(Problem::NoSync(diagnosis::no_sync(bytes, unit)));
        }
        let framed = diagnosis::looks_framed(bytes, unit);
        Ok(RawTrace {
            format: "one source's bytes".into(),
            runs: vec![Run::of(vec![Span::whole(bytes)], Framing::Bare(0))],
            trace_ids: vec![self.ids().first().copied()],
            warnings: Vec::from_iter(framed.then(|| diagnosis::ADD_FRAMES.into())),
        })
    }

    fn in_frames(
        &self,
        bytes: &Bytes,
        unit: &Unit,
        code: &FixedSystem,
    ) -> Result<RawTrace, Problem> {
        let port = self.port.unwrap_or_else(|| Port::detect(bytes));
        let mut warnings = Vec::new();
        let mut runs = port.runs(bytes, &unowned())?;
        let mut format = port.describe().to_owned();
        if let [run] = &mut runs[..]
            && !port.marks_frames(bytes)
            && let skipped @ 1.. = alignment::align(run, unit, &self.neighbours(), code)
        {
            format += &format!(", after {skipped} bytes of a cut frame");
        }
        let tallies = survey::by_id(&runs, unit.protocol().sync);
        let neighbours: Vec<_> = self.neighbours().iter().filter_map(|it| it.trace_id).collect();
        let synced = |id: &u8| tallies[usize::from(*id)].syncs != 0 && !neighbours.contains(id);

        // If the user chose, what else is in the dump is not lost but left out.
        let (mut ids, mut owners) = (self.ids(), [Owner::Other; 128]);
        if ids.is_empty() {
            (ids, owners) = ((1..0x70).filter(synced).collect(), [Owner::Nobody; 128]);
            if ids.len() > 1 && self.protocol == RawProtocol::Etm3 {
                warnings.push(
                    "several trace ids have a sync packet, and an ITM's is the same as an ETMv3's; \
                     if one is an ITM, give its --reg ITMTCR, or name the others with --trace-id"
                        .into(),
                );
            }
        }
        if !ids.iter().any(synced) {
            return Err(Problem::NoSync(diagnosis::no_sync_in_frames(
                bytes, &runs, &tallies, unit,
            )));
        }
        neighbours.into_iter().for_each(|id| owners[usize::from(id)] = Owner::Other);
        for (index, &id) in ids.iter().enumerate() {
            owners[usize::from(id)] = Owner::Source(index);
        }
        let framing = Framing::Frames(Arc::new(owners));
        for run in &mut runs {
            run.framing = framing.clone();
        }
        Ok(RawTrace { format, runs, trace_ids: ids.into_iter().map(Some).collect(), warnings })
    }
}

fn unowned() -> Framing {
    Framing::Frames(Arc::new([Owner::Nobody; 128]))
}
