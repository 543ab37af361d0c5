//! The command: forked early, so that events can attach to it, but run only once all is ready.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::thread::{self, JoinHandle};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, kill_process, waitid};

use super::remote::{Remote, Request};

/// A process that waits to `exec`. If this is dropped, or the recorder dies, it exits instead.
pub struct HeldCommand {
    pub pid: u32,
    gate: UnixStream,
    /// `spawn` returns only after `exec`, so it has a thread of its own.
    spawner: JoinHandle<io::Result<Child>>,
}

impl HeldCommand {
    pub fn fork(mut command: Command) -> io::Result<Self> {
        let (mut gate, mut theirs) = UnixStream::pair()?;
        let ours = gate.as_raw_fd();
        let wait_at_gate = move || {
            // SAFETY: this is the child's copy, which nothing there uses. While it is open, the
            // child cannot see that the recorder has gone.
            unsafe { libc::close(ours) };
            let pid = std::process::id().to_ne_bytes();
            if (theirs.write_all(&pid).and_then(|()| theirs.read_exact(&mut [0]))).is_err() {
                // SAFETY: it ends the child without running any of the parent's code.
                unsafe { libc::_exit(1) };
            }
            Ok(())
        };
        // SAFETY: the closure only makes system calls; it neither allocates nor locks.
        unsafe { command.pre_exec(wait_at_gate) };
        let spawner = thread::Builder::new().spawn(move || command.spawn())?;
        let mut pid = [0; 4];
        if let Err(error) = gate.read_exact(&mut pid) {
            return Err(joined(spawner).err().unwrap_or(error));
        }
        let pid = u32::from_ne_bytes(pid);
        Ok(Self { pid, gate, spawner })
    }

    /// Runs the command. `remote` hears when it has ended.
    ///
    /// If `pause` is set and the system allows it, the command stops after `exec`, with its
    /// program mapped, until the [`PausedCommand`] is dropped.
    pub fn release(
        mut self,
        remote: &Remote,
        pause: bool,
    ) -> io::Result<(RunningCommand, Option<PausedCommand>)> {
        let pid = Pid::from_raw(self.pid.cast_signed()).ok_or(io::ErrorKind::NotFound)?;
        let seized = pause && ptrace(libc::PTRACE_SEIZE as _, pid, libc::PTRACE_O_TRACEEXEC);
        self.gate.write_all(&[1])?;
        let paused = seized.then(|| PausedCommand::at_exec(pid)).flatten();
        let child = joined(self.spawner)?;
        let running = RunningCommand { child, pid, remote: remote.clone() };
        match paused {
            // Waiting for it now would report the pause.
            Some(pid) => {
                let remote = remote.clone();
                Ok((running, Some(PausedCommand { pid, remote })))
            }
            None => {
                report_end(pid, remote.clone());
                Ok((running, None))
            }
        }
    }
}

fn joined(spawner: JoinHandle<io::Result<Child>>) -> io::Result<Child> {
    (spawner.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn ptrace(request: libc::c_long, pid: Pid, data: libc::c_int) -> bool {
    let (pid, data) = (libc::c_long::from(pid.as_raw_pid()), libc::c_long::from(data));
    // SAFETY: SEIZE and DETACH take plain numbers.
    unsafe { libc::syscall(libc::SYS_ptrace, request, pid, 0usize, data) == 0 }
}

/// Waits for the process to end, or to stop under ptrace. It is not reaped, so its pid stays its own.
fn peek(pid: Pid) -> Option<WaitIdStatus> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    retry_on_intr(|| waitid(WaitId::Pid(pid), options)).ok()?
}

fn report_end(pid: Pid, remote: Remote) {
    thread::spawn(move || {
        peek(pid);
        remote.send(Request::Ended);
    });
}

/// A command that is stopped under ptrace. The kernel lets it go on if the recorder dies.
pub struct PausedCommand {
    pid: Pid,
    remote: Remote,
}

impl PausedCommand {
    fn at_exec(pid: Pid) -> Option<Pid> {
        let stop = peek(pid)?.trapping_signal()?;
        if stop == libc::SIGTRAP | libc::PTRACE_EVENT_EXEC << 8 {
            return Some(pid);
        }
        // A signal came first, and is passed on.
        ptrace(libc::PTRACE_DETACH as _, pid, stop & 0xff);
        None
    }
}

impl Drop for PausedCommand {
    fn drop(&mut self) {
        ptrace(libc::PTRACE_DETACH as _, self.pid, 0);
        report_end(self.pid, self.remote.clone());
    }
}

pub struct RunningCommand {
    child: Child,
    pid: Pid,
    remote: Remote,
}

impl RunningCommand {
    /// Waits for the command to end. The first request to stop, or `terminate`, sends it SIGTERM;
    /// the next gives up, and there is no status.
    pub fn wait(mut self, terminate: bool) -> io::Result<Option<ExitStatus>> {
        let (mut asked, mut terminated) = (terminate, false);
        loop {
            self.remote.rearm();
            if let Some(status) = self.child.try_wait()? {
                return Ok(Some(status));
            }
            if std::mem::take(&mut asked) || self.remote.take(Request::Stop) {
                if std::mem::replace(&mut terminated, true) {
                    return Ok(None);
                }
                kill_process(self.pid, Signal::TERM)?;
            }
            let wake = PollFd::from_borrowed_fd(self.remote.wake(), PollFlags::IN);
            let mut fds = [wake];
            retry_on_intr(|| poll(&mut fds, None))?;
        }
    }
}
