//! Chooses among calls.

use super::Length;
use crate::flow::stack::{Change, Moment};

/// Which calls a call tree or a timeline has. The default is all, and no inlined ones.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CallFilter {
    /// Whether inlined functions have frames.
    pub inline: bool,
    /// Only the calls of this function, with their callees. It is a name with or without its
    /// parameters, or a symbol.
    pub function: Option<String>,
    /// Only calls at least this long.
    pub shortest: Option<Length>,
    /// Whether time is each thread's count of cycles, in place of the timestamps. A
    /// [`Length::Ticks`] is then a number of cycles.
    pub cycles: bool,
}

impl CallFilter {
    /// Calls of fewer instructions are sure not to be wanted.
    pub(super) fn fewest_instructions(&self) -> u64 {
        match self.shortest {
            Some(Length::Instructions(count)) => count,
            Some(Length::Nanoseconds(_) | Length::Ticks(_)) | None => 0,
        }
    }
}

/// One thread's frames, as far as they are within the function that is wanted.
#[derive(Default)]
pub(super) struct ChosenFrames {
    frames: Vec<(Moment, Change)>,
    /// How many have lasted long enough to be passed on. A caller lasts at least as long as its callee.
    passed: usize,
}

impl ChosenFrames {
    /// `wanted` is by function, if one is asked for.
    #[inline]
    pub fn note(
        &mut self,
        (shortest, wanted): (Option<Length>, Option<&[bool]>),
        (at, change): (Moment, Change),
        mut next: impl FnMut(Moment, Change),
    ) {
        if let Change::Enter { function, .. } = change
            && (!self.frames.is_empty() || wanted.is_none_or(|it| it[function.0 as usize]))
        {
            self.frames.push((at, change));
        }
        let is_long = |from: Moment| match shortest {
            None => true,
            Some(Length::Instructions(least)) => at.position - from.position >= least,
            Some(Length::Nanoseconds(least) | Length::Ticks(least)) => at.time - from.time >= least,
        };
        let is_leaving = matches!(change, Change::Leave { .. });
        // Which short calls come here depends on how the trace was cut, so they must set nothing off.
        let is_due = match change {
            Change::Enter { .. } => shortest.is_none(),
            Change::Leave { .. } => self.frames.last().is_some_and(|it| is_long(it.0)),
            _ => true,
        };
        while let Some(&(at, change)) =
            self.frames.get(self.passed).filter(|it| is_due && is_long(it.0))
        {
            next(at, change);
            self.passed += 1;
        }
        if is_leaving {
            self.frames.pop();
            self.passed = self.passed.min(self.frames.len());
        }
        if is_due && !matches!(change, Change::Enter { .. }) {
            next(at, change);
        }
    }
}
