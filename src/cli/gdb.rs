//! `trace gdb`: starts GDB, and serves it the capture.

use std::env;
use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::panic::resume_unwind;
use std::process::{Child, Command, ExitCode};
use std::thread;

use anyhow::{Context, bail};
use auxtrace::unstable::GdbServer;

use super::decoding::Decoding;
use super::flow::FlowArgs;
use super::input::CaptureArg;
use super::{ending, message};

#[derive(clap::Args)]
#[command(after_help = "\
It starts $GDB, or else gdb-multiarch or gdb, at the last instruction of the thread that ran last,
or of --tid, and exits with GDB's status. Backtraces, breakpoints and stepping work both ways. A
trace holds no data, so variables and registers are unavailable.

Example:\n  trace gdb perf.data -- -batch -ex bt -ex reverse-step")]
pub struct Args {
    #[command(flatten)]
    capture: CaptureArg,

    /// For GDB; its commands run once the capture is loaded
    #[arg(last = true, value_name = "GDB-OPTION")]
    options: Vec<OsString>,

    #[command(flatten)]
    flow: FlowArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut decoding = Decoding::start(&args.flow)?;
    let capture = decoding.open(args.capture.path())?;
    let (server, report) = args.flow.decoder(&capture).gdb_server()?;
    ending::leftovers().folder = server.as_ref().map(|it| it.folder().into());
    decoding.add(&capture, report)?;
    let mut server = server.context("no instruction was decoded")?;
    let status = decoding.finish(None)?;
    if status != ExitCode::SUCCESS {
        return Ok(status);
    }
    server.fault()?.into_iter().for_each(|line| message::note(line + "\n"));

    let ((requests, mut from_gdb), (to_gdb, replies)) = (io::pipe()?, io::pipe()?);
    let mut options = server.options(&relay(&to_gdb, &from_gdb)?);
    options.extend(args.options);
    let mut gdb = start(&options)?;
    ending::leftovers().child = Some(gdb.id());
    let waiter = thread::Builder::new().spawn(move || {
        let status = gdb.wait();
        ending::leftovers().child = None;
        // GDB's children keep the pipe open, so its end is no sign.
        from_gdb.write_all(GdbServer::FAREWELL).and(status)
    })?;

    let served = server.serve(requests.try_clone()?, replies);
    if served.is_err() {
        ending::leftovers().end_child();
    }
    let status = waiter.join().unwrap_or_else(|panic| resume_unwind(panic))?;
    served?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}

/// Lets GDB inherit its ends of the pipes, and gives a command that joins it to them. GDB talks
/// only to a process that it has started.
#[allow(unsafe_code)]
fn relay(input: &PipeReader, output: &PipeWriter) -> io::Result<String> {
    let (input, output) = (input.as_raw_fd(), output.as_raw_fd());
    for descriptor in [input, output] {
        // SAFETY: the descriptor is open, and the call takes no memory.
        if unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    // If this process dies, the relay must too, or GDB would go on waiting for a reply.
    let replies = format!("(cat /dev/fd/{input}; kill $$ 2>/dev/null)");
    Ok(format!("/bin/sh -c '{replies} & exec cat >/dev/fd/{output}'"))
}

fn start(options: &[OsString]) -> anyhow::Result<Child> {
    let spawn = |program: &OsString| Command::new(program).args(options).spawn();
    if let Some(program) = env::var_os("GDB").filter(|it| !it.is_empty()) {
        return spawn(&program)
            .with_context(|| format!("cannot start {}, which $GDB names", program.display()));
    }
    for program in ["gdb-multiarch", "gdb"] {
        match spawn(&program.into()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            started => return started.with_context(|| format!("cannot start {program}")),
        }
    }
    bail!("neither gdb-multiarch nor gdb is in PATH; install one, or name yours in $GDB")
}
