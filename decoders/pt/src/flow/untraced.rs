//! Trace with TNT switched off, where conditional branches and compressed returns leave nothing.

use auxtrace_flow::{Block, Cause, Kind, Reason, Walker};

use super::ahead::{last_block, leads_to};
use super::{Decoder, PacketContext};

impl Decoder {
    /// Whether the block's last instruction can have been passed with no packet.
    pub(super) fn is_untraced(&self, block: Block) -> bool {
        let may_be_compressed = block.kind() == Kind::Return && !self.config.no_return_compression;
        self.config.no_tnt && (block.is_conditional() || may_be_compressed)
    }

    /// A packet has come that is about `goal`, or else about a branch. If an untraced branch can
    /// have come first, the flow is lost at that.
    pub(super) fn stop_at_untraced(&mut self, goal: Option<u64>, at: &mut PacketContext) {
        if self.config.no_tnt
            && let Some(here) = at.walker.address()
            && let Some((start, block)) = last_block(at.walker, here)
            && self.is_untraced(block)
        {
            // A goal on the way may have been passed, and reached again by a loop.
            let goal = goal.filter(|&goal| leads_to(at.walker, here, goal) == Some(true));
            let cause = unknown_from(here, goal.unwrap_or(block.last(start)), at.walker);
            self.lose(cause, at);
        }
    }
}

/// Runs from `here` up to `end`, after which the trace leaves out the path.
pub(super) fn unknown_from(here: u64, end: u64, walker: &mut Walker) -> Cause {
    walker.run_to(here, end).err().unwrap_or(Reason::UnknownPath.at(end))
}
