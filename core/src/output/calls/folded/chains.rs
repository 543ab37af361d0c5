//! Stacks from the call chains of samples.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Folded, NodeLabel};
use crate::Error;
use crate::flow::Report;
use crate::flow::stack::{Detail, Function};
use crate::image::{Location, UNKNOWN};
use crate::output::calls::sampled::{SampledChains, check_alike};

impl Folded {
    pub(crate) fn add_chains(&mut self, sampled: SampledChains) -> Result<Report, Error> {
        self.admit(Some(&sampled.event))?;
        self.event = Some(sampled.event);
        #[allow(clippy::mutable_key_type, reason = "an image's caches are no part of the key")]
        let mut known = HashMap::default();
        for (chain, period) in &sampled.chains {
            let mut node = self.sum().root;
            for location in chain.iter().rev() {
                let number = || self.number(label(location, self.detail));
                let label = *known.entry(location).or_insert_with(number);
                node = self.sum().child(node, label);
            }
            self.sum().count(node, *period);
        }
        Ok(sampled.report)
    }

    /// Fails if it has counts already, and they are not of `event`.
    pub(crate) fn admit(&self, event: Option<&str>) -> Result<(), Error> {
        let own = (!self.labels.is_empty()).then_some(self.event.as_deref());
        check_alike(own.into_iter().chain([event]))
    }
}

fn label(location: &Location, detail: Detail) -> NodeLabel {
    let mut label = vec![(Arc::new(Function::at(location)), None)];
    if detail == Detail::Functions {
        return label;
    }
    for frame in location.frames() {
        let line = frame.file.filter(|_| detail == Detail::Lines).map(|it| (it.into(), frame.line));
        if frame.is_inlined {
            let (name, binary) = (frame.function().unwrap_or(UNKNOWN).into(), location.binary());
            label.insert(1, (Arc::new(Function { name, binary, is_inlined: true }), line));
        } else {
            label[0].1 = line;
        }
    }
    label
}
