//! Reuses large buffers, since fresh memory costs a page fault for every 4 KiB.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Locks a mutex. A worker's panic reaches the caller through rayon, so poisoning adds nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub struct Pool<T>(Arc<Mutex<Vec<T>>>);

impl<T: Default> Pool<T> {
    /// The item that came back last, as it was then, or else a new one.
    pub fn take(&self) -> Pooled<T> {
        Pooled { item: lock(&self.0).pop().unwrap_or_default(), home: Some(self.0.clone()) }
    }
}

/// Goes back to its pool, if it has one, when dropped.
#[derive(Default)]
pub struct Pooled<T: Default> {
    item: T,
    home: Option<Arc<Mutex<Vec<T>>>>,
}

impl<T: Default> Deref for Pooled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T: Default> DerefMut for Pooled<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.item
    }
}

impl<T: Default> Drop for Pooled<T> {
    fn drop(&mut self) {
        if let Some(home) = &self.home {
            lock(home).push(std::mem::take(&mut self.item));
        }
    }
}
