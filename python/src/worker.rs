//! Work on another thread, so that Python's stays free to take Ctrl-C.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use auxtrace::unstable::with_jobs;
use pyo3::prelude::*;

use crate::error::{Error, exception};

/// How often Python's signal handlers get to run.
const POLL: Duration = Duration::from_millis(50);
/// How many results may wait for their reader.
const AHEAD: usize = 4;

/// A thread that sends results. It is stopped when this is dropped.
pub struct Worker<T> {
    results: Receiver<T>,
    is_dropped: Arc<AtomicBool>,
    polled: Instant,
}

/// The thread's end of a [`Worker`]. Its methods unwind the thread once nobody listens.
pub struct Outlet<T> {
    results: SyncSender<T>,
    is_dropped: Arc<AtomicBool>,
}

impl<T: Send + 'static> Worker<T> {
    /// What `work` returns is its last result.
    pub fn start(work: impl FnOnce(&Outlet<T>) -> T + Send + 'static) -> PyResult<Self> {
        let ((sender, results), is_dropped) = (mpsc::sync_channel(AHEAD), Arc::default());
        let outlet = Outlet { results: sender, is_dropped: Arc::clone(&is_dropped) };
        let run = move || catch_unwind(AssertUnwindSafe(|| outlet.send(work(&outlet)))).ok();
        thread::Builder::new().name("auxtrace".into()).spawn(run)?;
        Ok(Self { results, is_dropped, polled: Instant::now() })
    }

    /// Waits for the next result, or for a signal handler to raise an exception.
    pub fn next(&mut self) -> PyResult<T> {
        loop {
            if self.polled.elapsed() >= POLL {
                Python::try_attach(|py| py.check_signals()).transpose()?;
                self.polled = Instant::now();
            }
            match self.results.recv_timeout(POLL) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::new_err("decoding failed, which is a bug in auxtrace"));
                }
            }
        }
    }
}

impl<T> Drop for Worker<T> {
    fn drop(&mut self) {
        self.is_dropped.store(true, Relaxed);
    }
}

impl<T> Outlet<T> {
    pub fn send(&self, result: T) {
        self.results.send(result).unwrap_or_else(|_| stop());
    }

    pub fn stop_if_unwanted(&self) {
        if self.is_dropped.load(Relaxed) {
            stop();
        }
    }
}

/// Unlike a panic, this prints nothing.
fn stop() -> ! {
    resume_unwind(Box::new(()))
}

/// Runs work that has one result, without the GIL.
pub fn interruptible<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(&Outlet<PyResult<T>>) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    py.detach(|| Worker::start(work)?.next()?)
}

/// Likewise, for work that uses rayon's current pool. The global one would not survive a `fork`.
pub fn in_parallel<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    interruptible(py, |_| with_jobs(0, work).map_err(exception)?)
}
