//! Signals, as requests to the recorder.

use auxtrace::record::Remote;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;

/// Handlers, unlike an ignored signal, do not pass on to the command.
pub fn forward(remote: Remote) -> std::io::Result<()> {
    // Under nohup a hang-up is ignored, and must stay so.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    let hang_up = Some(SIGHUP).filter(|signal| ignored.unwrap_or(0) >> (signal - 1) & 1 == 0);
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGUSR2, SIGXFSZ].into_iter().chain(hang_up))?;
    std::thread::spawn(move || {
        for signal in &mut signals {
            match signal {
                SIGUSR2 => remote.snapshot(),
                SIGXFSZ => {} // The write fails instead, as on a full disk.
                _ => remote.stop(),
            }
        }
    });
    Ok(())
}
