//! Serves a capture to GDB, over its remote protocol.
//!
//! | Module | Does |
//! |---|---|
//! | `connection`, `session` | Frame GDB's requests, and answer them. |
//! | `replay` | Moves the threads, on a cursor. |
//! | `threads` | Finds the threads, and the fault that each may end in. |
//! | `unwind` | Lets GDB unwind the inferred stacks. |
//! | `architecture`, `libraries` | Describe the registers and the binaries. |
//!
//! `gdbstub` does not fit: it does not say which thread GDB runs backwards, and can show the user
//! no text while the program runs, which a gap needs.

mod architecture;
mod connection;
mod libraries;
mod replay;
mod session;
mod threads;
mod unwind;

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use tempfile::TempDir;

use crate::capture::Capture;
use crate::flow::{Cursor, Report};
use crate::{Error, ErrorKind};
use architecture::Architecture;
use connection::Connection;
use libraries::Libraries;
use replay::{Replay, Stop};
use session::Session;

const UNWIND_FILE: &str = "unwind";
const SCRIPT: &str = "hooks.gdb";

/// An old GDB that lacks one of these complains, and goes on.
const SETTINGS: [&str; 10] = [
    // There is no live loader or signal frame for GDB's knowledge of Linux to read.
    "osabi none",
    "sysroot",
    "trust-readonly-sections on",
    // They read ahead, into memory that is unavailable.
    "stack-cache off",
    "code-cache off",
    // So those that come later are known to be for one command.
    "breakpoint always-inserted on",
    // A request takes as long as decoding does.
    "remotetimeout 3600",
    "print frame-arguments presence",
    "print entry-values no",
    // GDB takes an unavailable register for 0 there.
    "print finish off",
];

/// A capture as a target of GDB's remote protocol. [`Decoder::gdb_server`](crate::Decoder::gdb_server)
/// makes one.
pub struct GdbServer<'c> {
    session: Session<'c>,
    folder: TempDir,
}

impl<'c> GdbServer<'c> {
    /// As a request, this ends whatever is running, and then [`serve`](Self::serve).
    pub const FAREWELL: &'static [u8] = b"\x03$k#6b";

    /// With the report on all the flow. There is no server if no instruction of `tid` ran, or none.
    pub(crate) fn new(
        capture: &'c Capture,
        mut cursor: Cursor,
        tid: Option<i32>,
    ) -> Result<(Option<Self>, Report), Error> {
        let system = &*capture.system;
        cursor.keep_stacks();
        let mut threads = threads::survey(capture, &mut cursor)?;
        let mut report = cursor.report().cloned().unwrap_or_default();
        let chosen = threads.iter().filter(|it| tid.is_none_or(|tid| tid == it.thread.tid));
        let is_idle = |tid| tid == 0;
        let last = chosen.max_by_key(|it| (!is_idle(it.thread.tid), it.last_turn));
        let Some((pid, slot)) = last.map(|it| (it.thread.pid, it.slot)) else {
            report.unselected_instructions += std::mem::take(&mut report.instructions);
            return Ok((None, report));
        };
        threads.retain(|it| it.thread.pid == pid);
        let thread = threads.iter().position(|it| it.slot == slot).unwrap_or(0);

        let mut replay = Replay::new(system, cursor, threads);
        let is_cortex_m = system
            .binaries()
            .iter()
            .any(|it| it.loaded().is_some_and(|it| it.m_profile().is_some()));
        let architecture = Architecture::of(replay.instruction(thread)?.isa, is_cortex_m)
            .ok_or_else(|| {
                Error::new(ErrorKind::Unavailable, "this instruction set cannot be served to GDB")
            })?;
        let folder = files(architecture).map_err(|error| {
            let text = format!(
                "cannot write GDB's files to a temporary folder (TMPDIR says where): {error}"
            );
            Error::new(ErrorKind::System, text)
        })?;
        let session =
            Session::new(system, architecture, replay, Libraries::new(folder.path()), thread)?;
        Ok((Some(Self { session, folder }), report))
    }

    /// Where its files for GDB are. It is removed with the server.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The options that GDB must be started with. `relay` is a shell command that joins its standard
    /// input and output to those that [`serve`](Self::serve) is given.
    pub fn options(&self, relay: &str) -> Vec<OsString> {
        let mut debug_folders = OsString::from("set debug-file-directory ");
        debug_folders.extend([self.folder().as_os_str(), ":/usr/lib/debug".as_ref()]);
        let settings = SETTINGS.iter().map(|it| format!("set {it}").into()).chain([debug_folders]);
        let files = [("-se", UNWIND_FILE), ("-x", SCRIPT)];
        let files = files.map(|(option, name)| [option.into(), self.folder().join(name).into()]);
        let commands = [format!("target remote | {relay}"), "set scheduler-locking step".into()];
        let commands = commands.map(|it| ["-ex".into(), it.into()]);
        settings.map(|it| ["-iex".into(), it]).chain(files).chain(commands).flatten().collect()
    }

    /// Says so if the first thread stands at a fault.
    pub fn fault(&mut self) -> Result<Option<String>, Error> {
        self.session.explain(Stop::Fault)
    }

    /// Answers GDB until it leaves. A thread of its own reads `requests` to their end.
    pub fn serve(
        &mut self,
        requests: impl Read + Send + 'static,
        mut replies: impl Write,
    ) -> Result<(), Error> {
        let gdb = Connection::new(Box::new(requests), &mut replies);
        self.session.serve(&mut gdb.map_err(Error::write)?)
    }
}

fn files(architecture: Architecture) -> std::io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    // It may come to hold copies of private binaries.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.prefix("trace-gdb-").tempdir()?;
    fs::write(folder.path().join(UNWIND_FILE), unwind::file(architecture))?;
    fs::write(folder.path().join(SCRIPT), session::script())?;
    Ok(folder)
}
