//! Tasks that run in any order, and whose results are taken in order.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use rayon::{ScopeFifo, Yield};

pub struct Queue<T> {
    results: VecDeque<Receiver<T>>,
    /// How long this thread has spent on tasks, or waiting for them.
    pub waited: Duration,
}

impl<T: Send> Queue<T> {
    pub fn new() -> Self {
        Self { results: VecDeque::new(), waited: Duration::ZERO }
    }

    pub fn len(&self) -> usize {
        self.results.len()
    }

    pub fn spawn<'s>(&mut self, scope: &ScopeFifo<'s>, task: impl FnOnce() -> T + Send + 's)
    where
        T: 's,
    {
        let (sender, receiver) = sync_channel(1);
        self.results.push_back(receiver);
        // Nobody waits for the result once the run has failed.
        scope.spawn_fifo(move |_| drop(sender.send(task())));
    }

    /// The oldest result, if it is ready or more than `limit` are outstanding.
    pub fn take_beyond(&mut self, limit: usize) -> Option<T> {
        if self.len() > limit {
            return self.wait();
        }
        let result = self.results.front()?.try_recv().ok()?;
        self.results.pop_front();
        Some(result)
    }

    /// The oldest result. Until it is ready this thread runs tasks too, so that N jobs are N threads.
    pub fn wait(&mut self) -> Option<T> {
        let (receiver, start) = (self.results.pop_front()?, Instant::now());
        let result = loop {
            if let Ok(result) = receiver.try_recv() {
                break Some(result);
            }
            if rayon::yield_now() != Some(Yield::Executed) {
                // A task that panicked sends nothing. The scope passes its panic on.
                break receiver.recv().ok();
            }
        };
        self.waited += start.elapsed();
        result
    }
}
