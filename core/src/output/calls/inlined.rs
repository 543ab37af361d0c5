//! Turns a frame's moves among scopes into calls and returns of inlined functions.

use crate::flow::stack::{Change, Entry, Names, ScopeId};

/// One thread's.
#[derive(Default)]
pub(super) struct InlinedFrames {
    /// For each real frame.
    scopes: Vec<ScopeId>,
}

impl InlinedFrames {
    pub fn note(&mut self, names: &Names, change: Change, mut next: impl FnMut(Change)) {
        let (from, to) = match (change, self.scopes.last_mut()) {
            (Change::Enter { .. }, _) => {
                self.scopes.push(ScopeId::default());
                return next(change);
            }
            (Change::Scope(to), Some(scope)) => (std::mem::replace(scope, to), to),
            (Change::Leave { .. }, _) => {
                (self.scopes.pop().unwrap_or_default(), ScopeId::default())
            }
            _ => return next(change),
        };
        let (from, to) = (names.scope(from), names.scope(to));
        let shared = from.iter().zip(to).take_while(|(from, to)| from == to).count();
        let is_abandoned = change == Change::Leave { is_abandoned: true };
        from[shared..].iter().for_each(|_| next(Change::Leave { is_abandoned }));
        for line in &to[shared..] {
            next(Change::Enter {
                function: line.function,
                return_to: None,
                entry: Entry::Call,
                trap: None,
            });
        }
        if let Change::Leave { .. } = change {
            next(change);
        }
    }
}
