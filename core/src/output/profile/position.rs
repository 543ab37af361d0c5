//! What a thread carries from batch to batch: the range that it is in.

use auxtrace_flow::{Space, Step};

use crate::flow::stack::by_slot;
use crate::flow::{Reader, Stretch};

/// Where a thread stands between two steps.
#[derive(Clone, Copy)]
pub struct Position {
    /// The start of the range that it is in.
    pub open: (Space, u64),
    /// The source of the branch that led there, unless the flow resumed there.
    pub from: Option<u64>,
    /// The range holds if the flow goes on from this step.
    pub last: (Space, Step),
}

/// Moves the `threads`, by slot, past a batch. Gives the position before each
/// [joined](Stretch::joined) stretch, even if a gap lies between.
pub fn advance(
    threads: &mut Vec<Option<Position>>,
    batch: &[Stretch],
    code: &mut Reader,
) -> Vec<Option<Position>> {
    let start = |stretch: Stretch| {
        let position = by_slot(threads, stretch.slot);
        let after = position_after(position.filter(|_| !stretch.after_gap), &stretch, code);
        std::mem::replace(position, after)
    };
    Stretch::joined(batch).map(start).collect()
}

/// Looks back only as far as the stretch's last branch.
fn position_after(
    before: Option<Position>,
    stretch: &Stretch,
    code: &mut Reader,
) -> Option<Position> {
    let (steps, space) = (stretch.steps(), stretch.space);
    let from_last_branch =
        &steps[steps.iter().rposition(|step| step.branches() != 0).unwrap_or(0)..];
    from_last_branch.iter().fold(before, |position, step| {
        let held = position.filter(|it| it.last.1.next == step.start);
        let branched =
            code.branches(space, step).last().map(|last| ((space, last.to), Some(last.from)));
        let (open, from) =
            branched.or(held.map(|it| (it.open, it.from))).unwrap_or(((space, step.start), None));
        Some(Position { open, from, last: (space, *step) })
    })
}
