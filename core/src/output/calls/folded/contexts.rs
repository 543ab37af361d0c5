//! A calling context tree: a node for each distinct stack, with its count.

use foldhash::HashMap;

/// A node with more children than this has them in a hash table too.
const FEW: u32 = 4;
/// Ends a list of children.
const NONE: u32 = u32::MAX;

struct Node {
    /// What the frame is. The tree's user gives the numbers a meaning.
    label: u32,
    children: u32,
    first_child: u32,
    next_sibling: u32,
    count: u64,
}

#[derive(Default)]
pub struct ContextTree {
    nodes: Vec<Node>,
    /// By parent and label.
    many: HashMap<(u32, u32), u32>,
    pub root: u32,
}

impl ContextTree {
    pub fn with_root() -> Self {
        let mut tree = Self::default();
        tree.add_node();
        tree
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// It has no parent until it is [attached](Self::attach).
    pub fn add_node(&mut self) -> u32 {
        let (first_child, next_sibling) = (NONE, NONE);
        self.nodes.push(Node { label: 0, children: 0, first_child, next_sibling, count: 0 });
        self.nodes.len() as u32 - 1
    }

    /// Readers take siblings with one label as one.
    pub fn attach(&mut self, parent: u32, label: u32, child: u32) {
        let parent = &mut self.nodes[parent as usize];
        parent.children += 1;
        let next_sibling = std::mem::replace(&mut parent.first_child, child);
        let child = &mut self.nodes[child as usize];
        (child.label, child.next_sibling) = (label, next_sibling);
    }

    #[inline]
    pub fn count(&mut self, node: u32, count: u64) {
        self.nodes[node as usize].count += count;
    }

    #[inline]
    pub fn child(&mut self, parent: u32, label: u32) -> u32 {
        let found = match self.nodes[parent as usize].children {
            ..=FEW => self.children(parent).find(|it| it.1.label == label).map(|it| it.0),
            _ => self.many.get(&(parent, label)).copied(),
        };
        found.unwrap_or_else(|| self.add_child(parent, label))
    }

    #[inline(never)]
    fn add_child(&mut self, parent: u32, label: u32) -> u32 {
        let child = self.add_node();
        self.attach(parent, label, child);
        let unlisted = match self.nodes[parent as usize].children.checked_sub(FEW + 1) {
            None => 0,
            Some(0) => FEW + 1,
            Some(_) => 1,
        };
        (0..unlisted).fold(child, |child, _| {
            let Node { label, next_sibling, .. } = self.nodes[child as usize];
            self.many.insert((parent, label), child);
            next_sibling
        });
        child
    }

    #[inline]
    fn children(&self, parent: u32) -> impl Iterator<Item = (u32, &Node)> {
        let node = |index: u32| Some((index, self.nodes.get(index as usize)?));
        let first = node(self.nodes[parent as usize].first_child);
        std::iter::successors(first, move |it| node(it.1.next_sibling))
    }

    /// Gives it new labels. It can then only be read.
    pub fn relabel(&mut self, mut label: impl FnMut(u32) -> u32) {
        self.many = HashMap::default();
        for (_, node) in (0..).zip(&mut self.nodes).filter(|it| it.0 != self.root) {
            node.label = label(node.label);
        }
    }

    /// Adds the counts of `other`, each of whose labels stands for a path of `labels` here.
    pub fn merge<I: IntoIterator<Item = u32>>(&mut self, other: &Self, labels: impl Fn(u32) -> I) {
        let mut pending = vec![(self.root, other.root)];
        while let Some((own, theirs)) = pending.pop() {
            for (index, node) in other.children(theirs) {
                let own = labels(node.label).into_iter().fold(own, |at, it| self.child(at, it));
                self.count(own, node.count);
                pending.push((own, index));
            }
        }
    }
}

/// Reads several trees as one.
pub struct MergedTrees<'a> {
    trees: &'a [ContextTree],
    /// By label: the rank of a frame's own count among its siblings', and that of its callees.
    /// Labels of one rank are taken as one.
    ranks: &'a [[u32; 2]],
    /// For each level so far, its nodes in order: rank, whether for the callees, tree and index.
    pending: Vec<(u32, bool, u32, u32)>,
}

impl<'a> MergedTrees<'a> {
    pub fn new(trees: &'a [ContextTree], ranks: &'a [[u32; 2]]) -> Self {
        let pending = (0..).zip(trees).map(|(index, it)| (0, true, index, it.root)).collect();
        Self { trees, ranks, pending }
    }

    /// Calls `visit` with a frame's depth and label, and either its count, which is not 0, or `None`
    /// before its callees.
    pub fn run<E>(
        mut self,
        mut visit: impl FnMut(usize, u32, Option<u64>) -> Result<(), E>,
    ) -> Result<(), E> {
        // Where each level starts in `pending`, which has the next node last.
        let mut levels = vec![self.descend(0)];
        while let Some(&start) = levels.last() {
            let Some(&(rank, is_callees, tree, index)) = self.pending[start..].last() else {
                levels.pop();
                continue;
            };
            let same = self.pending[start..].iter().rev().take_while(|it| it.0 == rank).count();
            let node = |tree: u32, index: u32| &self.trees[tree as usize].nodes[index as usize];
            let (group, label) = (self.pending.len() - same, node(tree, index).label);
            if is_callees {
                visit(levels.len() - 1, label, None)?;
                levels.push(self.descend(group));
            } else {
                let count = self.pending.drain(group..).map(|it| node(it.2, it.3).count).sum();
                visit(levels.len() - 1, label, Some(count))?;
            }
        }
        Ok(())
    }

    /// Puts the children of the nodes from `group` on in their place.
    fn descend(&mut self, group: usize) -> usize {
        let end = self.pending.len();
        for member in group..end {
            let (.., tree, parent) = self.pending[member];
            for (index, node) in self.trees[tree as usize].children(parent) {
                let [own, callees] = self.ranks[node.label as usize];
                self.pending.extend((node.count != 0).then_some((own, false, tree, index)));
                self.pending.extend((node.children != 0).then_some((callees, true, tree, index)));
            }
        }
        self.pending.drain(group..end);
        self.pending[group..].sort_unstable_by_key(|it| !it.0);
        group
    }
}
