//! Requests to a running recording, from other threads.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use rustix::event::{EventfdFlags, eventfd};

#[derive(Clone, Copy)]
pub(super) enum Request {
    Stop = 1,
    Snapshot = 2,
    /// The command has ended.
    Ended = 4,
}

/// Controls a recording from another thread, or from a signal handler.
#[derive(Clone, Debug)]
pub struct Remote(Arc<Requests>);

#[derive(Debug)]
struct Requests {
    requests: AtomicU8,
    wake: OwnedFd,
}

impl Remote {
    pub(super) fn new() -> io::Result<Self> {
        let wake = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let requests = AtomicU8::new(0);
        Ok(Self(Arc::new(Requests { requests, wake })))
    }

    /// Finishes the file, then sends the command SIGTERM and waits for it. A second call ends
    /// that wait.
    pub fn stop(&self) {
        self.send(Request::Stop);
    }

    /// Saves a snapshot, if the recording is one of snapshots.
    pub fn snapshot(&self) {
        self.send(Request::Snapshot);
    }

    pub(super) fn send(&self, request: Request) {
        self.0.requests.fetch_or(request as u8, Ordering::SeqCst);
        // It fails only if the counter is full, and then the recorder wakes anyway.
        let _ = rustix::io::write(&self.0.wake, &1u64.to_ne_bytes());
    }

    /// Readable after a request, until [`rearm`](Self::rearm).
    pub(super) fn wake(&self) -> BorrowedFd<'_> {
        self.0.wake.as_fd()
    }

    /// Comes before [`take`](Self::take), so that no request is slept through.
    pub(super) fn rearm(&self) {
        let _ = rustix::io::read(&self.0.wake, &mut [0; 8]);
    }

    /// Whether `request` was made since the last call.
    pub(super) fn take(&self, request: Request) -> bool {
        let bit = request as u8;
        self.0.requests.fetch_and(!bit, Ordering::SeqCst) & bit != 0
    }
}
