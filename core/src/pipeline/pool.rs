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

/// Each of a rayon pool's threads has its own, made when needed, so that it stays in one core's
/// cache. It needs a second only if it waits within rayon, which then gives it another task.
pub struct PerThread<T>(Mutex<Vec<(Option<usize>, Box<T>)>>);

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> PerThread<T> {
    pub fn with<R>(&self, make: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let (thread, mut idle) = (rayon::current_thread_index(), lock(&self.0));
        let own = idle.iter().position(|it| it.0 == thread).map(|index| idle.swap_remove(index).1);
        drop(idle);
        let mut item = own.unwrap_or_else(|| Box::new(make()));
        let result = work(&mut item);
        lock(&self.0).push((thread, item));
        result
    }

    pub fn take_all(&self) -> impl Iterator<Item = T> {
        std::mem::take(&mut *lock(&self.0)).into_iter().map(|it| *it.1)
    }
}
