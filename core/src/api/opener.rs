//! Says where the code is, and opens captures.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use auxtrace_pt::Erratum;

use super::Capture;
use crate::Error;
use crate::capture::{Input, Options, Raw, Unit};
use crate::image::{Debuginfod, Given, Images, Search};
use crate::output::profile::Counts;

/// Opens captures. Those that one opener opens share their binaries, which are read only once.
///
/// By default, binaries are looked for at their recorded paths and in `~/.debug`. The servers in
/// `DEBUGINFOD_URLS` come last, if it is set.
#[derive(Default)]
#[must_use]
pub struct Opener {
    search: Search,
    raw: Option<Raw>,
    errata: Vec<Erratum>,
    on_warning: Option<fn(&str)>,
    /// Made from `search` for the first capture.
    images: OnceLock<Images>,
}

impl Opener {
    /// An opener with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks for binaries only under `folder` and in its `.debug`.
    pub fn symfs(self, folder: impl Into<PathBuf>) -> Self {
        self.searching(|search| search.symfs = vec![folder.into()])
    }

    /// As [`symfs`](Self::symfs), but the folders of earlier calls are kept, and come first.
    pub fn add_symfs(self, folder: impl Into<PathBuf>) -> Self {
        self.searching(|search| search.symfs.push(folder.into()))
    }

    /// Adds code. With an `address`, an ELF file's lowest segment or a flat dump is placed there.
    /// Without one, an ELF file stands in for the mapping with its build id or name, or else loads
    /// at its own addresses.
    pub fn image(self, path: impl Into<PathBuf>, address: Option<u64>) -> Self {
        self.searching(|search| search.images.push(Given { path: path.into(), address }))
    }

    /// Adds a memory dump at `address`, even if it begins as an ELF file does.
    pub fn flat_image(self, path: impl Into<PathBuf>, address: u64) -> Self {
        self.searching(|search| search.flat_images.push((path.into(), address)))
    }

    /// Takes the kernel's code from this file.
    pub fn vmlinux(self, path: impl Into<PathBuf>) -> Self {
        self.searching(|search| search.vmlinux = Some(path.into()))
    }

    /// Names kernel addresses from this copy of `/proc/kallsyms`, where the code is not found.
    pub fn kallsyms(self, path: impl Into<PathBuf>) -> Self {
        self.searching(|search| search.kallsyms = Some(path.into()))
    }

    /// Takes the kernel of virtual machines from this file. A capture does not say where a guest
    /// put it, so give the run-time address of its `_text` unless that is the file's own.
    pub fn guest_vmlinux(self, path: impl Into<PathBuf>, address: Option<u64>) -> Self {
        self.searching(|search| search.guest_vmlinux = Some(Given { path: path.into(), address }))
    }

    /// Reads captures as bare trace, the one kind of input that does not say what it is.
    pub fn raw(self, raw: Raw) -> Self {
        Self { raw: Some(raw), ..self }
    }

    /// Allows for these Intel PT errata, besides those of the recorded processor.
    pub fn errata(mut self, errata: impl IntoIterator<Item = Erratum>) -> Self {
        self.errata.extend(errata);
        self
    }

    /// Calls `warn`, on any thread, with each problem that is of no one capture, such as a
    /// debuginfod server that is down.
    pub fn on_warning(self, warn: fn(&str)) -> Self {
        Self { on_warning: Some(warn), images: OnceLock::new(), ..self }
    }

    /// Fails if a file or folder that it was given cannot be used, as every `open` then would.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        self.images().map(drop)
    }

    /// Opens a perf.data file or directory, an Arm snapshot directory, an archive or a raw dump;
    /// `-` is standard input. It need not hold trace.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Capture, Error> {
        self.read(Input::open(path.as_ref(), &self.options()?).map_err(Error::input)?)
    }

    /// Opens the contents of a perf.data file, an archive or a raw dump. Messages call it `name`.
    pub fn open_bytes(&self, name: impl AsRef<Path>, bytes: Vec<u8>) -> Result<Capture, Error> {
        let input = Input::of_bytes(name.as_ref(), bytes.into(), &self.options()?);
        self.read(input.map_err(Error::input)?)
    }

    fn options(&self) -> Result<Options, Error> {
        Ok(Options { images: self.images()?.for_capture(None), raw: self.raw.clone() })
    }

    fn read(&self, input: Input) -> Result<Capture, Error> {
        let mut model = input.read().map_err(Error::input)?;
        for source in &mut model.sources {
            if let Unit::Pt(config) = &mut source.unit {
                config.more_errata = self.errata.iter().copied().collect();
            }
        }
        Ok(Capture { model: model.into(), input })
    }

    /// Finds the binaries of saved counts, which reports and profiles by source line need.
    pub fn find_binaries(&self, counts: &mut Counts) -> Result<(), Error> {
        counts.find_files(&self.images()?.for_capture(None));
        Ok(())
    }

    fn searching(mut self, change: impl FnOnce(&mut Search)) -> Self {
        change(&mut self.search);
        Self { images: OnceLock::new(), ..self }
    }

    fn images(&self) -> Result<&Images, Error> {
        if let Some(images) = self.images.get() {
            return Ok(images);
        }
        let debuginfod =
            Debuginfod::from_environment(self.on_warning.unwrap_or(|_| {})).map(Arc::new);
        let search = Search { home: env::home_dir(), debuginfod, ..self.search.clone() };
        let images = Images::new(search).map_err(Error::input)?;
        Ok(self.images.get_or_init(|| images))
    }
}
