//! What a command leaves behind when it cannot finish, whichever thread finds that out.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Mutex, MutexGuard, PoisonError};

use auxtrace::unstable::Inputs;

use super::message;

/// The files that must go if the command fails.
pub struct Leftovers {
    pub temporary: Vec<PathBuf>,
    /// An earlier run's, which would pass for this one's.
    pub report: Option<PathBuf>,
    pub folder: Option<PathBuf>,
    /// A process that has the terminal, and is of no use alone.
    pub child: Option<u32>,
}

/// While this is held, the process does not end.
pub fn leftovers() -> MutexGuard<'static, Leftovers> {
    static ALL: Mutex<Leftovers> =
        Mutex::new(Leftovers { temporary: Vec::new(), report: None, folder: None, child: None });
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Leftovers {
    #[allow(unsafe_code)]
    pub fn end_child(&mut self) {
        #[cfg(unix)]
        if let Some(child) = self.child.take() {
            // SAFETY: the call takes no memory.
            unsafe { libc::kill(child.cast_signed(), libc::SIGTERM) };
        }
    }

    fn remove(&mut self) {
        self.end_child();
        self.folder.iter().for_each(|path| drop(fs::remove_dir_all(path)));
        self.temporary.iter().for_each(|path| drop(fs::remove_file(path)));
        if let Some(report) = self.report.take().filter(|it| !inputs().contains(it)) {
            let _ = fs::remove_file(&report).or_else(|_| fs::write(&report, ""));
        }
    }
}

/// The files that the command has read. One that it lacks the means to open ends it, since the
/// gap that it would leave is no fault of the capture's.
pub fn inputs() -> &'static Inputs {
    Inputs::watch(|shortage| abandon(1, Some(shortage.into())))
}

/// Readies a command that reads captures for whatever may end it early.
pub fn prepare() -> anyhow::Result<()> {
    inputs();
    #[cfg(unix)]
    anyhow::Context::context(catch_signals(), "cannot start")?;
    Ok(())
}

/// The exit status of a command that has run. If it failed, this says why.
pub fn conclude(result: anyhow::Result<ExitCode>) -> ExitCode {
    let result = result.or_else(message::status_of);
    // Whatever else went wrong may be due to an input that changed.
    match inputs().check().map_err(Into::into).and_then(|grown| Ok((result?, grown))) {
        Ok((status, grown)) => {
            for path in grown.iter().map(|it| it.display()) {
                message::warn(format_args!("{path} grew while it was being read"));
            }
            status
        }
        Err(error) => {
            let mut leftovers = leftovers();
            if !message::is_usage(&error) {
                leftovers.remove();
            }
            message::fail(error)
        }
    }
}

fn abandon(status: i32, cause: Option<anyhow::Error>) -> ! {
    // The lock is held to the end, so that no new file is started and one cause is given.
    let mut leftovers = leftovers();
    leftovers.remove();
    if let Some(cause) = cause {
        message::fail(cause);
    }
    std::process::exit(status)
}

#[cfg(unix)]
fn catch_signals() -> std::io::Result<()> {
    use signal_hook::consts::{SIGABRT, SIGBUS, SIGINT, SIGQUIT, SIGXCPU, SIGXFSZ};

    use super::signals;

    signals::catch(&[SIGQUIT, SIGXCPU, SIGXFSZ], |signal| {
        match signals::fault().unwrap_or(signal) {
            SIGXFSZ => {} // The write fails instead, as on a full disk.
            SIGINT | SIGQUIT if leftovers().child.is_some() => {} // The terminal tells it too.
            SIGBUS => abandon(1, Some(why_unreadable())),
            signal => abandon(128 + signal, None),
        }
    })?;
    // The runtime aborts when it is out of memory, and says so itself.
    signals::stop_at(&[SIGBUS, SIGABRT]);
    Ok(())
}

/// A page of a mapped file is gone.
#[cfg(unix)]
fn why_unreadable() -> anyhow::Error {
    match inputs().check().map(|grown| grown.into_iter().next()) {
        Err(error) => error.into(),
        Ok(Some(path)) => anyhow::anyhow!(
            "{}: it changed while it was being read; run again when nothing is writing to it",
            path.display()
        ),
        Ok(None) => anyhow::anyhow!(
            "an input shrank while it was being read, or its disk or server failed; run again"
        ),
    }
}
