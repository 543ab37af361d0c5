//! Reuses large buffers, since fresh memory costs a page fault for every 4 KiB.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use crate::parallel::lock;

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

/// Each of a rayon pool's threads has its own, made when needed. It needs a second only if it waits
/// within rayon, which then gives it another task.
pub struct PerThread<T>(Vec<Mutex<Vec<T>>>);

impl<T> PerThread<T> {
    pub fn new(threads: usize) -> Self {
        Self((0..threads).map(|_| Mutex::default()).collect())
    }

    pub fn with<R>(&self, make: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let idle = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        let mut item = lock(idle).pop().unwrap_or_else(make);
        let result = work(&mut item);
        lock(idle).push(item);
        result
    }

    pub fn take_all(&self) -> impl Iterator<Item = T> {
        self.0.iter().flat_map(|idle| std::mem::take(&mut *lock(idle)))
    }
}
