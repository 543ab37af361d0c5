//! Which trace units a file has, and which can have written each run.

use std::sync::Arc;

use foldhash::HashMap;

use crate::capture::perf::AuxTrace;
use crate::capture::perf::scan::Scan;
use crate::capture::{Framing, Owner, Source};
use crate::perfdata::CsEtmInfo;
use crate::protocol::etm;
use crate::sideband::SourceContext;

type Owners = [Owner; 128];

/// Says which sources can have written a run.
pub(super) struct TraceIds {
    /// Each CPU's source, and who has each trace id in its sink, if the file names that.
    cpus: HashMap<u32, (usize, Option<Arc<Owners>>)>,
    /// For a run whose sink is unknown. An id that two sinks use is nobody's.
    any_sink: Arc<Owners>,
    /// The source of bare trace from an unknown CPU.
    any_cpu: Option<usize>,
}

impl TraceIds {
    pub fn new(info: &CsEtmInfo, scan: &Scan, trace: &mut AuxTrace) -> Self {
        let mut sinks: HashMap<u32, Owners> = HashMap::default();
        let mut claims: [Vec<usize>; 128] = std::array::from_fn(|_| Vec::new());
        for block in &info.cpus {
            let (unit, header_id, tid_field) = etm::from_perf(block.registers);
            let (cpu, hw_id) = (Some(block.cpu), scan.hw_ids.get(&block.cpu));
            let id = hw_id.map_or(header_id, |it| it.trace_id());
            let source = Source { unit, trace_id: Some(id), cpu };
            let source = trace.add_source(source, SourceContext { cpu, tid_field });
            if let Some(sink) = hw_id.and_then(|it| it.sink()) {
                let owners = sinks.entry(sink).or_insert([Owner::Nobody; 128]);
                owners[usize::from(id)] = Owner::Source(source);
            }
            // A kernel that reports ids does so for every CPU that traced. The header's are then
            // only the recorder's guess.
            if hw_id.is_some() || scan.hw_ids.is_empty() {
                claims[usize::from(id)].push(source);
            }
        }
        let any_sink = claims.map(|claims| match claims[..] {
            [source] => Owner::Source(source),
            // Header ids wrap round from the 57th CPU on, which such a kernel cannot trace.
            [source, ..] if scan.hw_ids.is_empty() => Owner::Source(source),
            _ => Owner::Nobody,
        });
        let sinks: HashMap<_, _> =
            sinks.into_iter().map(|(sink, it)| (sink, Arc::new(it))).collect();
        let owners = |cpu| sinks.get(&scan.hw_ids.get(&cpu)?.sink()?).cloned();
        let cpus =
            info.cpus.iter().enumerate().map(|(source, it)| (it.cpu, (source, owners(it.cpu))));
        Self { cpus: cpus.collect(), any_sink: Arc::new(any_sink), any_cpu: None }
    }

    pub fn framing(&mut self, cpu: Option<u32>, bare: bool, trace: &mut AuxTrace) -> Framing {
        match (cpu.and_then(|cpu| self.cpus.get(&cpu)), bare) {
            (Some((source, _)), true) => Framing::Bare(*source),
            // As in perf, the first CPU's registers stand for all.
            (None, true) => Framing::Bare(*self.any_cpu.get_or_insert_with(|| {
                let source = Source { cpu: None, ..trace.sources[0].clone() };
                trace.add_source(source, SourceContext { cpu: None, ..trace.source_contexts[0] })
            })),
            (Some((_, Some(owners))), false) => Framing::Frames(owners.clone()),
            (_, false) => Framing::Frames(self.any_sink.clone()),
        }
    }
}
