//! The branches of a step. Few paths are new, so those of the latest are remembered.

use std::hint::select_unpredictable;

use auxtrace_isa::Kind;

use crate::reader::{BranchCache, CachedPath};
use crate::{Branch, CodeReader, MIXER, Path, Space, Step};

const SLOT_BITS: u32 = 15;
/// When there are this many branches, all paths are forgotten.
const MAX_BRANCHES: usize = 1 << 17;

impl CodeReader<'_> {
    /// The branches of [`replay`](Self::replay), several times sooner.
    #[inline]
    pub fn branches(&mut self, space: Space, step: &Step) -> &[Branch] {
        let (Step { start, next, .. }, path) = (*step, step.path.plain());
        let hash = (start ^ path.0.rotate_left(24)).wrapping_mul(MIXER) >> (u64::BITS - SLOT_BITS);
        let index = hash as usize & self.cache.slots.len().wrapping_sub(1);
        let slot = match self.cache.slots.get(index) {
            Some(slot) if slot.start == start && slot.path == path && slot.space == space => *slot,
            _ => self.remember(hash as usize, space, step),
        };
        let branches = &mut self.cache.branches[slot.first as usize..][..step.branches().into()];
        if let Some(last) = branches.last_mut() {
            last.to = select_unpredictable(slot.is_open, next, last.to);
        }
        branches
    }

    #[inline(never)]
    fn remember(&mut self, hash: usize, space: Space, step: &Step) -> CachedPath {
        let BranchCache { slots, branches } = &mut self.cache;
        if branches.len() >= (4 * slots.len()).min(MAX_BRANCHES) {
            *slots = vec![CachedPath::default(); (8 * slots.len()).clamp(1 << 6, 1 << SLOT_BITS)];
            branches.clear();
        }
        let mut spelt = [Branch::default(); Path::MAX_BLOCKS as usize];
        let is_open = self.spell_branches(space, step, &mut spelt);
        let BranchCache { slots, branches } = &mut self.cache;
        let (path, first) = (step.path.plain(), branches.len() as u32);
        branches.extend_from_slice(&spelt[..step.branches().into()]);
        let index = hash & (slots.len() - 1);
        slots[index] = CachedPath { space, start: step.start, path, first, is_open };
        slots[index]
    }

    /// Writes a step's branches, with no guess for a processor to make about which blocks end in one.
    /// Says whether the last goes to the step's `next`.
    #[inline]
    pub fn spell_branches(
        &self,
        space: Space,
        step: &Step,
        out: &mut [Branch; Path::MAX_BLOCKS as usize],
    ) -> bool {
        let (mut start, mut taken, mut instructions) =
            (step.start, step.path.taken(), step.instructions());
        let (isa, mut count, mut link) = (step.isa(), 0, 0);
        let Ok(region) = self.regions.get(space, start) else { return false };
        while count < usize::from(step.branches())
            && let Some(block) =
                region.block(isa, start).or_else(|| self.block(space, isa, start).ok())
        {
            let (kind, end, is_taken) = (block.kind(), block.end(start), taken & 1 != 0);
            instructions -= block.instructions();
            let indirect = select_unpredictable(instructions == 0, step.next, link);
            let to = select_unpredictable(kind.is_direct(), block.target(start, isa), indirect);
            out[count] = Branch { from: block.last(start), to, kind };
            link = select_unpredictable((kind == Kind::Call) & is_taken & (to != end), end, link);
            start = select_unpredictable(is_taken, to, end);
            (count, taken) = (count + usize::from(is_taken), taken >> 1);
        }
        instructions == 0
    }
}
