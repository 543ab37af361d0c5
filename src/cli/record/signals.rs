//! Signals, as requests to the recorder.

use auxtrace::record::Remote;
use signal_hook::consts::{SIGUSR2, SIGXFSZ};

pub fn forward(remote: Remote) -> std::io::Result<()> {
    crate::cli::signals::catch(&[SIGUSR2, SIGXFSZ], move |signal| match signal {
        SIGUSR2 => remote.snapshot(),
        SIGXFSZ => {} // The write fails instead, as on a full disk.
        _ => remote.stop(),
    })
}
