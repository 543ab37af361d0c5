//! An open capture.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Archive, Decoder};
use crate::capture::{self, Info, Input, Samples};
use crate::flow::Report;
use crate::output::profile::Counts;
use crate::output::threads;
use crate::{Error, ErrorKind, advice};

/// Trace, with all that is needed to decode it. An [`Opener`](crate::Opener) makes one.
///
/// Its files are mapped into memory, so they must not change while it is open.
pub struct Capture {
    pub(super) model: Arc<capture::Capture>,
    pub(super) input: Input,
}

impl Capture {
    /// A decoder for the whole of its flow, on all cores.
    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::new(&self.model)
    }

    /// What it holds, and which binaries it needs and lacks. Nothing is decoded.
    pub fn info(&self) -> Info {
        Info::of(&self.model)
    }

    /// The same, with each thread's time span and how it ended. All the trace is decoded.
    pub fn info_with_threads(&self) -> Result<Info, Error> {
        let mut info = self.info();
        let threads = threads::list(&self.model);
        info.threads = Some(threads.map_err(|error| Error::new(ErrorKind::Unavailable, error))?);
        Ok(info)
    }

    /// Reads what it holds beside trace: samples, tracepoints, context switches and losses, or the
    /// events of an ITM or STM.
    pub fn samples(&self) -> Result<Samples, Error> {
        Samples::read(&self.model).map_err(Error::input)
    }

    /// Gathers it and whatever can be found of its code, for another machine.
    pub fn archive(&self) -> Result<Archive, Error> {
        Archive::gather(&self.input, &self.model)
    }

    /// Gives saved `counts` the files of its binaries, which for an archive may be nowhere else.
    #[doc(hidden)]
    pub fn find_binaries(&self, counts: &mut Counts) {
        counts.find_files_in(&self.model);
    }

    /// The file or directory that it was opened from.
    pub fn path(&self) -> &Path {
        &self.model.path
    }

    /// The files from which its code has been read so far.
    pub fn code_files(&self) -> Vec<PathBuf> {
        let binaries = self.model.system.binaries();
        binaries.iter().filter_map(|binary| Some(binary.loaded()?.path().into())).collect()
    }

    /// What its user should know about it, each with its remedy.
    pub fn warnings(&self) -> &[String] {
        &self.model.warnings
    }

    /// Whether it was recorded with a trace unit, even if no trace arrived.
    pub fn has_trace_unit(&self) -> bool {
        !self.model.sources.is_empty()
    }

    /// The size of all its trace.
    pub fn trace_bytes(&self) -> u64 {
        self.model.trace_bytes()
    }

    /// Why there is nothing to decode, if that is so whatever code is found.
    pub fn why_undecodable(&self) -> Option<String> {
        self.model.survey().diagnosis()
    }

    /// For a raw dump, options of the `trace` command with which far less would be lost than
    /// `report` says. They are found by trying the common settings.
    pub fn better_settings(&self, report: &Report) -> Option<String> {
        self.input.is_raw().then(|| advice::better_settings(&self.model, report))?
    }
}
