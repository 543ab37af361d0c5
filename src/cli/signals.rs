//! The signals that end a command.

use std::ffi::c_int;
use std::{fs, io, thread};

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

fn is_ignored(signal: c_int) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.unwrap_or(0) >> (signal - 1) & 1 != 0
}
