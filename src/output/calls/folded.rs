//! Instructions by call stack: folded stacks, and flame graphs.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use inferno::flamegraph;

use super::follow::follow;
use super::{Change, FunctionId, MAX_DEPTH, Moment, View, by_slot};
use crate::capture::Capture;
use crate::flow::{Error, Options, Report};

/// How many instructions ran in each call stack, over any number of captures.
#[derive(Debug, Default)]
pub struct Folded {
    /// By the frames' names, outermost first, with `;` between them.
    stacks: BTreeMap<String, u64>,
}

impl Folded {
    /// Decodes `capture`, and adds the stacks of all its threads.
    pub(crate) fn add(
        &mut self,
        capture: &Capture,
        options: &Options,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Report, Error> {
        let followed = follow(capture, options, None, &Counter, &mut io::sink(), progress)?;
        let (tree, functions) = (followed.state.total, followed.stacks.functions());
        for (index, node) in tree.nodes.iter().enumerate().filter(|(_, node)| node.count != 0) {
            let name = |id| functions.get(id).name.replace(';', ":");
            let mut names: Vec<_> = tree.path(index).map(name).collect();
            names.reverse();
            *self.stacks.entry(names.join(";")).or_default() += node.count;
        }
        Ok(followed.report)
    }

    /// Writes a line `outer;inner N` for each stack, in order of their names.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        self.stacks.iter().try_for_each(|(stack, count)| writeln!(out, "{stack} {count}"))
    }

    /// Writes a flame graph, as SVG. It fails if there is no stack.
    pub fn write_svg(&self, out: &mut impl Write) -> io::Result<()> {
        let mut options = flamegraph::Options::default();
        options.title = "Instructions by call stack".into();
        options.count_name = "instructions".into();
        options.deterministic = true;
        let line = |(stack, count): (&String, _)| format!("{} {count}", for_inferno(stack));
        let lines: Vec<_> = self.stacks.iter().map(line).collect();
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
    }
}

/// To inferno, a line that starts `# ` is a comment, and a number that ends a name is a count.
fn for_inferno(stack: &str) -> String {
    let last_word = stack.rsplit(' ').next().unwrap_or(stack);
    let misleads =
        stack.starts_with('#') || last_word.chars().all(|it| it == '.' || it.is_ascii_digit());
    if misleads { stack.replace(' ', "\u{a0}") } else { stack.into() }
}

struct Node {
    /// The caller's index, which is lower, and the function. A root has neither.
    frame: Option<(usize, FunctionId)>,
    count: u64,
}

#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    children: HashMap<(usize, FunctionId), usize>,
}

impl Tree {
    fn add_root(&mut self) -> usize {
        self.nodes.push(Node { frame: None, count: 0 });
        self.nodes.len() - 1
    }

    fn child(&mut self, parent: usize, function: FunctionId) -> usize {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.nodes.push(Node { frame: Some((parent, function)), count: 0 });
            self.nodes.len() - 1
        })
    }

    /// Innermost first.
    fn path(&self, node: usize) -> impl Iterator<Item = FunctionId> {
        let frames = std::iter::successors(self.nodes[node].frame, |it| self.nodes[it.0].frame);
        frames.map(|(_, function)| function)
    }
}

/// One thread since its stack last restarted. Each time that it surfaces, it starts a new root.
#[derive(Default)]
struct Stretch {
    tree: Tree,
    /// For each root but the first, the function that called all those before it.
    callers: Vec<FunctionId>,
    is_surfacing: bool,
    node: Option<usize>,
    position: u64,
}

impl Stretch {
    /// Now that the callers are known, the stacks are.
    fn add_to(self, total: &mut Tree) {
        let mut roots = vec![if total.nodes.is_empty() { total.add_root() } else { 0 }];
        for &caller in self.callers.iter().rev() {
            roots.push(total.child(roots[roots.len() - 1], caller));
        }
        let mut places = Vec::with_capacity(self.tree.nodes.len());
        for Node { frame, count } in self.tree.nodes {
            let place = match frame {
                Some((parent, function)) => total.child(places[parent], function),
                None => roots.pop().unwrap_or(0),
            };
            total.nodes[place].count += count;
            places.push(place);
        }
    }
}

#[derive(Default)]
struct Counts {
    /// By slot.
    threads: Vec<Stretch>,
    total: Tree,
}

struct Counter;

impl View for Counter {
    type State = Counts;
    type Item = ();

    fn note(&self, counts: &mut Counts, at: Moment, change: Change, _: &mut Vec<()>) {
        let stretch = by_slot(&mut counts.threads, at.slot);
        let ran = at.position - std::mem::replace(&mut stretch.position, at.position);
        if let Some(node) = stretch.node {
            stretch.tree.nodes[node].count += ran;
        }
        match change {
            Change::Enter { function, .. } => {
                if std::mem::take(&mut stretch.is_surfacing) {
                    stretch.callers.push(function);
                }
                let parent = stretch.node.unwrap_or_else(|| stretch.tree.add_root());
                stretch.node = Some(stretch.tree.child(parent, function));
            }
            Change::Leave => {
                let frame = stretch.node.and_then(|node| stretch.tree.nodes[node].frame);
                stretch.node = frame.map(|(parent, _)| parent);
            }
            Change::Surface if stretch.callers.len() < MAX_DEPTH => {
                (stretch.is_surfacing, stretch.node) = (true, None);
            }
            Change::Restart => std::mem::take(stretch).add_to(&mut counts.total),
            _ => {}
        }
    }
}
