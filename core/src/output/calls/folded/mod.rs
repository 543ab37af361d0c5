//! Instructions by call stack: folded stacks, flame graphs and pprof.

mod chains;
mod contexts;
mod counter;
#[cfg(feature = "flamegraph")]
mod pprof;
#[cfg(feature = "flamegraph")]
mod svg;
mod transfer;

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use contexts::{ContextTree, MergedTrees};
use counter::SCOPE;
use foldhash::HashMap;

use crate::capture::Capture;
use crate::flow::stack::{Detail, Function, FunctionId, Names, ScopeId};
use crate::flow::{Error, Options, Report};

/// Text is handed on in pieces of about this size, which stay in the cache.
const PIECE_BYTES: usize = 1 << 17;

/// A node's function, and those inlined into it, outermost first. Each may have a file and line.
type NodeLabel = Vec<(Arc<Function>, Option<(String, u32)>)>;

/// How many instructions ran in each call stack, over any number of captures; or for samples, the
/// sum of their periods.
#[derive(Default)]
pub struct Folded {
    detail: Detail,
    /// What was sampled, if the counts are not of traced instructions.
    event: Option<String>,
    labels: HashMap<NodeLabel, u32>,
    /// They add up to the counts.
    trees: Vec<ContextTree>,
}

impl fmt::Debug for Folded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Folded").field("detail", &self.detail).finish_non_exhaustive()
    }
}

impl Folded {
    /// With no counts yet. Inlined functions will have frames of their own.
    pub fn with_inlined() -> Self {
        Self { detail: Detail::Inlined, ..Self::default() }
    }

    /// The same, and stacks will also differ by their source lines, as pprof's do.
    pub fn with_lines() -> Self {
        Self { detail: Detail::Lines, ..Self::default() }
    }

    /// Decodes `capture`, and adds the stacks of all its threads.
    pub(crate) fn add(
        &mut self,
        capture: &Capture,
        options: &Options,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, Error> {
        let (report, names, mut trees) = counter::count(capture, options, self.detail, progress)?;
        let mut known = HashMap::default();
        for tree in &mut trees {
            tree.relabel(|label| *known.entry(label).or_insert_with(|| self.label(&names, label)));
        }
        // The first tree is the sum of all the captures before the latest.
        let mut earlier = std::mem::take(&mut self.trees).into_iter();
        let mut sum = earlier.next().unwrap_or_else(ContextTree::with_root);
        earlier.for_each(|tree| sum.merge(&tree, |label| [label]));
        self.trees = [sum].into_iter().chain(trees).collect();
        Ok(report)
    }

    fn label(&mut self, names: &Names, label: u32) -> u32 {
        let function = |id: FunctionId| names.functions[id.0 as usize].clone();
        let label = match label.checked_sub(SCOPE).map(|id| names.scope(ScopeId(id))) {
            Some(lines) => {
                lines.iter().map(|it| (function(it.function), it.line.clone())).collect()
            }
            None => vec![(function(FunctionId(label)), None)],
        };
        self.number(label)
    }

    fn number(&mut self, label: NodeLabel) -> u32 {
        let next = self.labels.len() as u32;
        *self.labels.entry(label).or_insert(next)
    }

    /// The one tree that can still be added to.
    fn sum(&mut self) -> &mut ContextTree {
        self.trees.extend(self.trees.is_empty().then(ContextTree::with_root));
        &mut self.trees[0]
    }

    /// Writes a line `outer;inner N` for each stack, in order of their names.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_stacks(out)
    }

    fn write_stacks(&self, out: &mut dyn Write) -> io::Result<()> {
        // A frame's own line sorts by its name, and those of its callees by that and a semicolon.
        let text = |function: &Function| function.name.replace(';', ":");
        let names = self.labels.keys().flatten().map(|it| text(&it.0));
        let mut words: Vec<_> = names.flat_map(|name| [format!("{name};"), name]).collect();
        words.sort_unstable();
        words.dedup();
        let rank = |word: &str| words.partition_point(|it| it.as_str() < word) as u32;
        let ranks: Vec<_> =
            (0..).zip(&words).map(|(own, word)| [own, rank(&format!("{word};"))]).collect();
        let mut paths = vec![Vec::new(); self.labels.len()];
        for (label, &number) in &self.labels {
            paths[number as usize] = label.iter().map(|it| rank(&text(&it.0))).collect();
        }
        if paths.iter().all(|path| path.len() == 1) {
            let ranks: Vec<_> = paths.iter().map(|path| ranks[path[0] as usize]).collect();
            return write_lines(&self.trees, &ranks, &words, out);
        }
        let mut expanded = ContextTree::with_root();
        for tree in &self.trees {
            expanded.merge(tree, |label| paths[label as usize].iter().copied());
        }
        write_lines(&[expanded], &ranks, &words, out)
    }
}

/// The ranks are indices into `words`.
fn write_lines(
    trees: &[ContextTree],
    ranks: &[[u32; 2]],
    words: &[String],
    out: &mut dyn Write,
) -> io::Result<()> {
    // The callers' names, and where each depth's starts.
    let (mut callers, mut starts, mut text) = (Vec::new(), vec![0], Vec::new());
    MergedTrees::new(trees, ranks).run(|depth, label, count| {
        let word = words[ranks[label as usize][usize::from(count.is_none())] as usize].as_bytes();
        callers.truncate(starts[depth]);
        starts.truncate(depth + 1);
        let Some(count) = count else {
            callers.extend_from_slice(word);
            starts.push(callers.len());
            return Ok(());
        };
        for part in [&callers, word, b" ", itoa::Buffer::new().format(count).as_bytes(), b"\n"] {
            text.extend_from_slice(part);
        }
        if text.len() >= PIECE_BYTES {
            out.write_all(&text)?;
            text.clear();
        }
        io::Result::Ok(())
    })?;
    out.write_all(&text)
}
