//! Looks along the code, without running it, as far as it goes with no trace.

use std::ops::Range;

use auxtrace_flow::{Block, Cause, Kind, Reason, Walker};

/// The blocks from some address on, up to the first that needs trace or cannot be read.
pub(super) struct BlocksAhead {
    next: Option<Result<u64, Cause>>,
    /// For Brent's cycle finding: an earlier block, which moves up at each power of two.
    marker: u64,
    count: u64,
}

impl BlocksAhead {
    pub fn new(start: u64) -> Self {
        Self { next: Some(Ok(start)), marker: start, count: 0 }
    }

    /// The next block, and where it starts.
    pub fn next(&mut self, walker: &mut Walker) -> Option<Result<(u64, Block), Cause>> {
        let found = self.next.take()?;
        let found = found.and_then(|start| Ok((start, walker.block(start)?)));
        if let Ok((start, block)) = found
            && !walker.needs_trace(block)
        {
            let next = match block.kind().is_direct() {
                true => block.target(start, walker.isa()),
                false => block.end(start),
            };
            let endless = Reason::EndlessLoop.at(block.last(start));
            self.next = Some((next != self.marker).then_some(next).ok_or(endless));
            self.count += 1;
            if self.count.is_power_of_two() {
                self.marker = next;
            }
        }
        Some(found)
    }

    /// The first answer that `test` gives for a block.
    fn find<T>(
        mut self,
        walker: &mut Walker,
        test: impl Fn(&mut Walker, u64, Block) -> Option<T>,
    ) -> Option<T> {
        loop {
            let (start, block) = self.next(walker)?.ok()?;
            if let Some(found) = test(walker, start, block) {
                return Some(found);
            }
        }
    }
}

/// Whether the flow gets from `start` to `goal` with no trace; unknown if code is lacking.
pub(super) fn leads_to(walker: &mut Walker, start: u64, goal: u64) -> Option<bool> {
    BlocksAhead::new(start).find(walker, |walker, start, block| {
        let holds = goal.wrapping_sub(start) < block.size();
        (holds || walker.needs_trace(block)).then_some(holds)
    })
}

/// The first block from `start` on that needs trace.
pub(super) fn last_block(walker: &mut Walker, start: u64) -> Option<(u64, Block)> {
    BlocksAhead::new(start)
        .find(walker, |walker, start, block| walker.needs_trace(block).then_some((start, block)))
}

/// Runs up to and including the next instruction that `wanted` picks, if that takes no trace, and
/// gives its address.
pub(super) fn run_through(walker: &mut Walker, wanted: Pattern) -> Option<u64> {
    let here = walker.address()?;
    let search = |walker: &mut Walker, start, block| find_in(walker, start, block, wanted);
    // In a loop, its end can come before it.
    let found = BlocksAhead::new(here).find(walker, search)?;
    walker.run_to(here, found.start).ok()?;
    walker.run_part(found.start, 1, found.end);
    Some(found.start)
}

/// The addresses of the first instruction of a block that `wanted` picks.
pub(super) fn find_in(
    walker: &mut Walker,
    start: u64,
    block: Block,
    wanted: Pattern,
) -> Option<Range<u64>> {
    let mut instructions = walker.instructions(start).take(block.instructions().into());
    let (address, bytes) = instructions.find(|(_, bytes)| wanted(bytes))?;
    Some(address..address.wrapping_add(bytes.len() as u64))
}

/// Picks instructions by their bytes.
pub(super) type Pattern = fn(&[u8]) -> bool;

/// APX's prefix. The top bit of its second byte stands for the escape 0x0f.
const REX2: u8 = 0xd5;

pub(super) fn is_mov_to_cr3(bytes: &[u8]) -> bool {
    matches!(split(bytes).1, [0x0f, 0x22, modrm] | [REX2, 0x80..=0xff, 0x22, modrm] if modrm >> 3 & 7 == 3)
}

pub(super) fn is_ptwrite(bytes: &[u8]) -> bool {
    let (prefixes, opcode) = split(bytes);
    prefixes.contains(&0xf3)
        && matches!(opcode, [0x0f, 0xae, modrm, ..] | [REX2, 0x80..=0xff, 0xae, modrm, ..] if modrm >> 3 & 7 == 4)
}

/// `INT3`, `INT n` or `INT1`.
pub(super) fn is_software_interrupt(bytes: &[u8]) -> bool {
    matches!(split(bytes).1, [0xcc] | [0xcd, _] | [0xf1])
}

/// `VMLAUNCH` or `VMRESUME`.
pub(super) fn is_vm_entry(bytes: &[u8]) -> bool {
    matches!(split(bytes).1, [0x0f, 0x01, 0xc2 | 0xc3])
}

/// The exception that `INT3` or `INT1` raises.
pub(super) fn trap_number(bytes: &[u8]) -> Option<u16> {
    match split(bytes).1 {
        [0xcc] | [0xcd, 3] => Some(3),
        [0xf1] => Some(1),
        _ => None,
    }
}

/// The name of a far transfer, unless it is a system call, a trap or the return from one.
pub(super) fn far_name(bytes: &[u8], kind: Kind) -> Option<&'static str> {
    match (kind, split(bytes).1) {
        (Kind::FarJump, _) if is_vm_entry(bytes) => Some("vm-entry"),
        (Kind::FarJump, _) => Some("far-jump"),
        (Kind::FarCall, [0x9a | 0xff, ..] | [REX2, _, 0xff, ..]) => Some("far-call"),
        (Kind::FarReturn, [0xca | 0xcb, ..]) => Some("far-return"),
        (Kind::FarReturn, [0x0f, 0xaa]) => Some("smi-return"),
        _ => None,
    }
}

/// An instruction's prefixes, and the rest of it.
fn split(bytes: &[u8]) -> (&[u8], &[u8]) {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3);
    bytes.split_at(bytes.iter().take_while(is_prefix).count())
}
