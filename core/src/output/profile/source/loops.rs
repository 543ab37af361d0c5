//! The loops that ran in a function.

use auxtrace_isa::Kind;
use foldhash::HashMap;

use super::instructions::{CountedCode, Instruction, add};

/// The mean number of trips of each loop, by the address at which it is entered. `listing` starts
/// at the function's entry.
///
/// A jump backwards need not be a loop, since compilers move rare paths out of line. A loop is an
/// edge to an instruction that a depth-first search has not yet left.
pub fn mean_trips(code: &CountedCode, listing: &[Instruction]) -> HashMap<u64, f64> {
    let ran = || listing.iter().filter(|it| it.count != 0);
    let by_address: HashMap<_, _> = ran().map(|it| (it.address, it)).collect();
    let edges = |instruction: &Instruction| {
        let &Instruction { address, count, kind, .. } = instruction;
        let is_jump = matches!(kind, Kind::Jump | Kind::IndirectJump);
        let onward = match is_jump || kind == Kind::Return {
            true if instruction.is_conditional => count.saturating_sub(code.taken(address)),
            true => 0,
            false => count,
        };
        let jumps = code.targets(address).filter(move |_| is_jump);
        jumps.chain([(instruction.end(), onward)]).filter(|(_, count)| *count != 0)
    };
    let (mut is_open, mut repeats) = (HashMap::default(), HashMap::<u64, u64>::default());
    for root in ran() {
        let mut path = Vec::new();
        is_open.entry(root.address).or_insert_with(|| {
            path.push((root.address, edges(root)));
            true
        });
        while let Some((address, remaining)) = path.last_mut() {
            let Some((to, count)) = remaining.next() else {
                is_open.insert(*address, false);
                path.pop();
                continue;
            };
            match (is_open.get(&to), by_address.get(&to)) {
                (Some(true), _) => add(repeats.entry(to).or_default(), count),
                (None, Some(next)) => {
                    is_open.insert(to, true);
                    path.push((to, edges(next)));
                }
                _ => {}
            }
        }
    }
    let mean = |(address, repeats): (u64, u64)| {
        let trips = by_address[&address].count;
        // The trace may have begun in the loop.
        (address, trips as f64 / trips.saturating_sub(repeats).max(1) as f64)
    };
    repeats.into_iter().map(mean).collect()
}
