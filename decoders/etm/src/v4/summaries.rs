//! Q and Source Address elements, which each stand for many instructions.
//!
//! Both are checked against the code before anything goes on the tape.

use auxtrace_flow::{Block, Cause, Reason, Walker};

/// `count` instructions ran from `start`, and the next is at `next`. The path is only known if no
/// branch lies before the last of them.
pub fn q(walker: &mut Walker, start: u64, count: u32, next: u64) -> Result<(), Cause> {
    let unknown = Reason::UnknownPath.at(start);
    let mut left = count;
    let (address, block) = find_block(walker, start, |_, block| {
        if left <= block.instructions().into() {
            return Ok(true);
        }
        left -= u32::from(block.instructions());
        if is_transfer(block) { Err(unknown) } else { Ok(false) }
    })?;
    if left < block.instructions().into() {
        let sizes = walker.instructions(address).take(left as usize).map(|(_, bytes)| bytes.len());
        if address.wrapping_add(sizes.sum::<usize>() as u64) != next {
            return Err(unknown);
        }
        fall_through(walker, start, address)?;
        walker.run_part(address, left as u16, next);
        return Ok(());
    }
    let kind = block.kind();
    let falls = block.end(address) == next && can_fall_through(block);
    let jumps =
        kind.is_indirect() || kind.is_direct() && block.target(address, walker.isa()) == next;
    if !falls && !jumps {
        return Err(unknown);
    }
    fall_through(walker, start, address)?;
    walker.run_block(address, block, !falls);
    Ok(())
}

/// The instruction at `source` was taken, and none between `start` and it was.
pub fn source_address(walker: &mut Walker, start: u64, source: u64) -> Result<(), Cause> {
    let (address, block) = find_block(walker, start, |address, block| {
        let last = block.last(address);
        if last == source {
            Ok(true)
        } else if last < source && can_fall_through(block) {
            Ok(false)
        } else {
            Err(Reason::Mismatch.at(last))
        }
    })?;
    fall_through(walker, start, address)?;
    walker.run_block(address, block, is_transfer(block));
    Ok(())
}

fn is_transfer(block: Block) -> bool {
    block.kind().is_direct() || block.kind().is_indirect()
}

fn can_fall_through(block: Block) -> bool {
    block.is_conditional() || !is_transfer(block)
}

/// Goes straight on from `address`, without running anything, to the block that is `wanted`.
fn find_block(
    walker: &mut Walker,
    mut address: u64,
    mut wanted: impl FnMut(u64, Block) -> Result<bool, Cause>,
) -> Result<(u64, Block), Cause> {
    loop {
        let block = walker.block(address)?;
        if wanted(address, block)? {
            return Ok((address, block));
        }
        address = block.end(address);
    }
}

/// Runs the blocks from `address` up to `end`, taking no branch.
fn fall_through(walker: &mut Walker, mut address: u64, end: u64) -> Result<(), Cause> {
    while address != end {
        let block = walker.block(address)?;
        walker.run_block(address, block, false);
        address = block.end(address);
    }
    Ok(())
}
