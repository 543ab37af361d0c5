//! `--itrace` `L` and `G`: what led up to each sample of another event.

mod pending;
mod walk;

use foldhash::HashMap;

use super::itrace::Itrace;
use crate::capture::{Capture, KernelSpace, Sample, Sampled, Samples};
use crate::flow::{Error, Options, Report};
use crate::output::calls::{is_context_marker, with_contexts};
use crate::perfdata::BranchEntry;

/// The stacks that the trace gives a capture's samples.
#[derive(Default)]
pub struct LeadUps {
    kernel: KernelSpace,
    /// By the sample's index.
    stacks: HashMap<usize, LeadUp>,
    chain_depth: usize,
}

#[derive(Clone, Default)]
struct LeadUp {
    branches: Vec<BranchEntry>,
    /// Where the flow was, and then the return addresses. Empty unless `G` asks for it.
    calls: Vec<u64>,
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
        if hits == 0 && options.is_first_part() {
            return Err(Error::NoSamples);
        }
        if !capture.sources.is_empty() && !samples.are_placed {
            return Err(Error::Unplaced);
        }
        let (found, report) = walk::find(capture, options, itrace, samples, progress)?;
        if let uncovered @ 1.. = hits - found.stacks.len() {
            samples
                .warnings
                .push(format!("no trace leads up to {uncovered} of the {hits} samples"));
        }
        Ok((
            Self { chain_depth: itrace.other_chain_depth, kernel: capture.kernel_space(), ..found },
            report,
        ))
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
        let Some(found) = self.stacks.get(&index) else {
            return (calls, record.branches);
        };
        let branches = if record.branches.is_empty() { &found.branches } else { record.branches };
        let is_kernel = |address: &u64| self.kernel.contains(*address);
        if found.calls.is_empty() || !calls.iter().all(is_kernel) {
            return (calls, branches);
        }
        let mut kernel = Vec::from_iter(calls.into_iter().filter(|it| !is_context_marker(*it)));
        if kernel.is_empty() && is_kernel(&record.ip) && !is_kernel(&found.calls[0]) {
            kernel.push(record.ip);
        }
        let traced = found.calls.iter().filter(|address| kernel.is_empty() || !is_kernel(address));
        let depth = self.chain_depth.max(kernel.len());
        (
            with_contexts(self.kernel, kernel.iter().chain(traced).copied().take(depth)).collect(),
            branches,
        )
    }
}
