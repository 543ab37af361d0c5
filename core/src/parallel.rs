//! What all parallel work shares.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

/// Locks a mutex. A worker's panic reaches the caller through rayon, so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps `items` in order, on rayon's current pool. Each parallel iterator would compile rayon anew.
pub fn par_map<'a, T: Sync, R: Send>(items: &'a [T], work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    let results: Vec<_> = items.iter().map(|_| Mutex::new(None)).collect();
    for_each_index(items.len(), &|index| *lock(&results[index]) = Some(work(&items[index])));
    results.iter().map(|it| lock(it).take().expect("each index is visited")).collect()
}

fn for_each_index(count: usize, visit: &(dyn Fn(usize) + Sync)) {
    (0..count).into_par_iter().for_each(visit);
}
