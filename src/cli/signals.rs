//! The signals that end a command.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Calls `handle`, on a thread of its own, for each signal that would end the process, and for
/// each of `more`. Handlers, unlike an ignored signal, do not pass on to a child.
pub fn catch(more: &[c_int], handle: impl FnMut(c_int) + Send + 'static) -> io::Result<()> {
    // Under nohup a hang-up is ignored, and must stay so.
    let hang_up = [SIGHUP].into_iter().filter(|signal| !is_ignored(*signal));
    let mut signals = Signals::new(hang_up.chain([SIGINT, SIGTERM]).chain(more.iter().copied()))?;
    thread::Builder::new().spawn(move || signals.forever().for_each(handle))?;
    Ok(())
}

/// The fault that has happened, or 0.
static FAULT: AtomicI32 = AtomicI32::new(0);

/// For signals after which a thread cannot go on. Each such thread stops for good, and raises
/// SIGTERM, whose handler can ask for the [`fault`].
#[allow(unsafe_code)]
pub fn stop_at(faults: &[c_int]) {
    extern "C" fn stop(signal: c_int) {
        FAULT.store(signal, Ordering::SeqCst);
        // SAFETY: these may be called in a signal handler, and take no memory.
        unsafe {
            // In case the handler needs a lock that this thread holds.
            libc::alarm(30);
            libc::raise(SIGTERM);
            loop {
                libc::pause();
            }
        }
    }
    for &signal in faults {
        // SAFETY: the handler does only what is safe at any point of any thread.
        unsafe { libc::signal(signal, stop as extern "C" fn(c_int) as libc::sighandler_t) };
    }
}

/// The signal at which a thread has [stopped](stop_at), if any.
pub fn fault() -> Option<c_int> {
    Some(FAULT.load(Ordering::SeqCst)).filter(|&signal| signal != 0)
}

#[allow(unsafe_code)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
