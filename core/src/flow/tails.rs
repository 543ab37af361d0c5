//! The last rows of views that must see all the flow.

use std::collections::VecDeque;

use foldhash::HashMap;

/// Keeps each thread's last rows of any kind, as they go by.
pub struct Tails<K, T> {
    /// Each row with its number among all.
    threads: HashMap<K, VecDeque<(u64, T)>>,
    count: u64,
}

impl<K, T> Default for Tails<K, T> {
    fn default() -> Self {
        Self { threads: HashMap::default(), count: 0 }
    }
}

impl<K: Eq + std::hash::Hash, T> Tails<K, T> {
    pub fn push(&mut self, thread: K, row: T, last: u64) {
        let rows = self.threads.entry(thread).or_default();
        rows.push_back((self.count, row));
        self.count += 1;
        if rows.len() as u64 > last {
            rows.pop_front();
        }
    }

    /// In the order in which they came.
    pub fn into_rows(self) -> impl Iterator<Item = T> {
        let mut rows: Vec<_> = self.threads.into_values().flatten().collect();
        rows.sort_unstable_by_key(|row| row.0);
        rows.into_iter().map(|row| row.1)
    }
}
