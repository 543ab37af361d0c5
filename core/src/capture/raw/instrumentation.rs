//! A dump that is read only for its ITM's or STM's events.

use std::path::Path;
use std::sync::Arc;

use memchr::memmem;

use super::{Raw, unowned};
use crate::capture::fixed::{FixedSystem, MemoryDump};
use crate::capture::{
    Capture, Framing, Instrumentation, InstrumentationSource, Port, Problem, Run, Span, survey,
};
use crate::file::Bytes;
use crate::image::Placement;
use crate::protocol::instrumentation::InstrumentationProtocol;

impl Raw {
    pub(super) fn open_instrumentation(
        &self,
        protocol: &'static InstrumentationProtocol,
        path: &Path,
        bytes: &Bytes,
        placed: &[Placement],
    ) -> Result<Capture, Problem> {
        let control = self.register(protocol.control_register).unwrap_or(0) as u32;
        let source = |trace_id, is_aligned| {
            let parser = (protocol.parser)(control, is_aligned);
            InstrumentationSource { protocol, parser, trace_id, cpu: None }
        };
        let (mut instrumentation, mut ids) = (Instrumentation::default(), self.ids());
        let format = if self.framed() {
            let port = self.port.unwrap_or_else(|| Port::detect(bytes));
            let runs = port.runs(bytes, &unowned())?;
            let totals = survey::by_id(&runs, protocol.sync);
            if ids.is_empty() {
                // ETMv4's sync packet contains an ITM's, so only one id is ever taken on trust.
                ids.extend((1..0x70).filter(|&id| totals[usize::from(id)].syncs != 0));
                if ids.len() != 1 {
                    let seen = survey::list_ids((0..).zip(totals.iter().map(|it| it.bytes)));
                    return Err(Problem::NoSync(format!(
                        "the frames hold {seen}; say with --trace-id which is the {}'s",
                        protocol.name
                    )));
                }
            }
            instrumentation.add(ids.iter().map(|&id| source(Some(id), false)), &runs);
            port.describe()
        } else {
            // A serial wire output is often set up to send no sync packets.
            let is_aligned = memmem::find(bytes, protocol.sync).is_none();
            let run = Run::of(vec![Span::whole(bytes)], Framing::Bare(0));
            instrumentation.add([source(ids.first().copied(), is_aligned)], &[run]);
            "one source's bytes"
        };
        Ok(Capture {
            path: path.into(),
            sources: Vec::new(),
            streams: Vec::new(),
            instrumentation,
            system: Arc::new(FixedSystem::new([&MemoryDump::given(placed)[..]])),
            warnings: Vec::new(),
            facts: vec![("format", format!("raw dump: {format}"))],
        })
    }
}
