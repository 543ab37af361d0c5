//! Stacks as bytes, for another process to add up.

use std::convert::Infallible;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Folded;
use super::contexts::MergedTrees;
use crate::Error;
use crate::flow::stack::Function;

/// A function's name and binary, whether it is inlined, and its file and line.
type FlatFrame = (String, String, bool, Option<(String, u32)>);

#[derive(Default, Serialize, Deserialize)]
struct Flat {
    event: Option<String>,
    labels: Vec<Vec<FlatFrame>>,
    /// Each node's depth and label, and its count or else `None` before its callees.
    nodes: Vec<(usize, u32, Option<u64>)>,
}

impl Folded {
    /// All that it holds, for [`add_bytes`](Self::add_bytes) of the same release.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Vec<u8> {
        let labels = vec![Vec::new(); self.labels.len()];
        let mut flat = Flat { event: self.event.clone(), labels, ..Flat::default() };
        for (label, &number) in &self.labels {
            let frames = label.iter().map(|(it, line)| {
                (it.name.clone(), it.binary.clone(), it.is_inlined, line.clone())
            });
            flat.labels[number as usize] = frames.collect();
        }
        let ranks = Vec::from_iter((0..self.labels.len() as u32).map(|it| [2 * it, 2 * it + 1]));
        let Ok(()) = MergedTrees::new(&self.trees, &ranks).run(|depth, label, count| {
            flat.nodes.push((depth, label, count));
            Ok::<_, Infallible>(())
        });
        serde_json::to_vec(&flat).expect("it has only numbers, text and lists")
    }

    /// Adds the stacks that [`to_bytes`](Self::to_bytes) gave.
    #[doc(hidden)]
    pub fn add_bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let is_sound = |Flat { labels, nodes, .. }: &Flat| {
            let mut deepest = 0;
            let mut is_next = |&(depth, label, count): &(usize, u32, Option<u64>)| {
                let is_known = labels.get(label as usize).is_some_and(|it| !it.is_empty());
                let next = depth.saturating_add(count.is_none().into());
                is_known && depth <= std::mem::replace(&mut deepest, next)
            };
            nodes.iter().all(&mut is_next)
        };
        let flat = serde_json::from_slice(bytes).ok().filter(is_sound);
        let flat =
            flat.ok_or_else(|| Error::input("the stacks are damaged, or of another release"))?;
        if flat.nodes.is_empty() {
            return Ok(());
        }
        self.admit(flat.event.as_deref())?;
        self.event = flat.event;
        let frame = |(name, binary, is_inlined, line)| {
            (Arc::new(Function { name, binary, is_inlined }), line)
        };
        let labels =
            flat.labels.into_iter().map(|it| self.number(it.into_iter().map(frame).collect()));
        let (labels, tree) = (Vec::from_iter(labels), self.sum());
        let mut path = vec![tree.root];
        for (depth, label, count) in flat.nodes {
            path.truncate(depth + 1);
            let node = tree.child(path[depth], labels[label as usize]);
            match count {
                Some(count) => tree.count(node, count),
                None => path.push(node),
            }
        }
        Ok(())
    }
}
