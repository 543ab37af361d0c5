//! Which trace units a file has, and which can have written each run.

use std::sync::Arc;

use auxtrace_etm::{Config, Protocol};
use foldhash::HashMap;

use crate::capture::perf::Trace;
use crate::capture::perf::scan::Scan;
use crate::capture::{Framing, Owner, Source, Unit};
use crate::perfdata::{CsEtmInfo, CsEtmRegisters};
use crate::sideband::{SourceNote, TidField};

/// A unit's settings, its trace id by the header, and where it puts the tid.
pub(super) fn unit(registers: CsEtmRegisters) -> (Config, u8, Option<TidField>) {
    match registers {
        CsEtmRegisters::Etm3(it) => {
            // ETMIDR's major architecture version is 2 for ETMv3 and 3 for PTM.
            let ptm = it.etmidr >> 8 & 0xf == 3;
            let mut config = Config::new(if ptm { Protocol::Ptm } else { Protocol::Etm3 });
            (config.etmcr, config.etmccer, config.etmidr) = (it.etmcr, it.etmccer, it.etmidr);
            let field = (it.etmcr >> 14 & 3 != 0).then_some(TidField::ContextId);
            (config, it.etmtraceidr as u8 & 0x7f, field)
        }
        CsEtmRegisters::Etm4(it) => {
            const CID: u32 = 1 << 6;
            const VMID_OR_VMIDOPT: u32 = 1 << 7 | 1 << 15;
            // simpleperf also gives TRCDEVARCH for ETMv4, whose ARCHVER is 4.
            let ete = it.trcdevarch.is_some_and(|trcdevarch| trcdevarch >> 12 & 0xf != 4);
            let mut config = Config::new(if ete { Protocol::Ete } else { Protocol::Etm4 });
            config.trcconfigr = it.trcconfigr;
            config.trcidr0 = it.trcidr0;
            config.trcidr1 = it.trcidr1;
            config.trcidr2 = it.trcidr2;
            config.trcidr8 = it.trcidr8;
            // A kernel at EL2 keeps the tid in CONTEXTIDR_EL2, which is traced as the VMID.
            let field = match it.trcconfigr {
                bits if bits & VMID_OR_VMIDOPT != 0 => Some(TidField::Vmid),
                bits => (bits & CID != 0).then_some(TidField::ContextId),
            };
            config.host_at_el2 = matches!(field, Some(TidField::Vmid));
            (config, it.trctraceidr as u8 & 0x7f, field)
        }
    }
}

type Owners = [Owner; 128];

/// Says which sources can have written a run.
pub(super) struct Units {
    /// Each CPU's source, and who has each trace id in its sink, if the file names that.
    cpus: HashMap<u32, (usize, Option<Arc<Owners>>)>,
    /// For a run whose sink is unknown. An id that two sinks use is nobody's.
    any_sink: Arc<Owners>,
    /// The source of bare trace from an unknown CPU.
    any_cpu: Option<usize>,
}

impl Units {
    pub fn new(info: &CsEtmInfo, scan: &Scan, trace: &mut Trace) -> Self {
        let mut sinks: HashMap<u32, Owners> = HashMap::default();
        let mut claims: [Vec<usize>; 128] = std::array::from_fn(|_| Vec::new());
        for block in &info.cpus {
            let (config, header_id, tid_field) = unit(block.registers);
            let (cpu, hw_id) = (Some(block.cpu), scan.hw_ids.get(&block.cpu));
            let id = hw_id.map_or(header_id, |it| it.trace_id());
            let source = Source { unit: Unit::Etm(config), trace_id: Some(id), cpu };
            let source = trace.add_source(source, SourceNote { cpu, tid_field });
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

    pub fn framing(&mut self, cpu: Option<u32>, bare: bool, trace: &mut Trace) -> Framing {
        match (cpu.and_then(|cpu| self.cpus.get(&cpu)), bare) {
            (Some((source, _)), true) => Framing::Bare(*source),
            // As in perf, the first CPU's registers stand for all.
            (None, true) => Framing::Bare(*self.any_cpu.get_or_insert_with(|| {
                let source = Source { cpu: None, ..trace.sources[0].clone() };
                trace.add_source(source, SourceNote { cpu: None, ..trace.source_notes[0] })
            })),
            (Some((_, Some(owners))), false) => Framing::Frames(owners.clone()),
            (_, false) => Framing::Frames(self.any_sink.clone()),
        }
    }
}
