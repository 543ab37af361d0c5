//! The code that the user gave, and the binaries that one capture names.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::apk::{self, Apk};
use super::binary_file::BinaryFile;
use super::finder::Finder;
use super::kernel_names::{ARCHIVED, KernelNames};
use super::search_path::SearchPath;
use super::symfs::Symfs;
use super::{
    Binary, BuildId, Debuginfod, Error, Image, ImageKind, Placement, Unusable, is_hex, kallsyms,
};
use crate::file::{Bytes, Folder};
use crate::parallel::lock;

/// Where to look for code.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// Look only under these folders and in their `.debug`, not at recorded paths or in `home`.
    pub symfs: Vec<PathBuf>,
    pub images: Vec<Given>,
    /// Memory dumps, whatever they begin with, and their addresses. They come before `images`.
    pub flat_images: Vec<(PathBuf, u64)>,
    pub vmlinux: Option<PathBuf>,
    /// Names for the kernel, if its code is not found.
    pub kallsyms: Option<PathBuf>,
    /// The kernel of virtual machines, and the address of its `_text` if it was moved.
    pub guest_vmlinux: Option<Given>,
    /// The folder whose `.debug` is the user's build-id cache.
    pub home: Option<PathBuf>,
    /// The servers to ask last.
    pub debuginfod: Option<Arc<Debuginfod>>,
}

/// Code that the user gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Given {
    pub path: PathBuf,
    /// Where an ELF file's lowest segment, or a flat dump's first byte, is.
    pub address: Option<u64>,
}

/// The binaries of one capture, and the images that all captures share.
pub struct Images {
    finder: Finder,
    /// The `--image` files that have an address.
    fixed: Vec<Placement>,
    guest_kernel: Vec<Placement>,
    binaries: Mutex<HashMap<Recorded, Arc<Binary>>>,
    /// Those that a mapping names with no member, by recorded path.
    apks: Mutex<HashMap<String, Option<Apk>>>,
    /// If the capture may need them.
    kernel_names: OnceLock<Arc<KernelNames>>,
}

/// A path and a build id.
type Recorded = (String, Option<BuildId>);

impl Images {
    /// Opens the files that `search` names, so that a mistyped one is an error and not a gap.
    pub fn new(search: Search) -> Result<Self, Error> {
        if let Some(path) = search.symfs.iter().find(|path| !path.is_dir()).cloned() {
            let reason = Unusable::NoFolder;
            return Err(Error { path, reason });
        }
        let vmlinux = search.vmlinux.map(|path| BinaryFile::read(path.clone(), Bytes::open(path)));
        let home = search.home.filter(|_| search.symfs.is_empty());
        let places = SearchPath {
            given: Vec::new(),
            vmlinux: vmlinux.transpose()?,
            kallsyms: search.kallsyms.map(open_kallsyms).transpose()?,
            archive: None,
            symfs: search.symfs.iter().map(|it| Arc::new(Symfs::new(Folder::new(it)))).collect(),
            cache: home.map(|home| Folder::new(home.join(".debug"))),
            debuginfod: search.debuginfod,
        };
        let mut images = Self::with_finder(Finder::default().with_places(places));
        for (path, address) in search.flat_images {
            let bytes = Bytes::open(&path);
            images.give_flat(path, address, bytes)?;
        }
        for given in search.images {
            let bytes = apk::open(&given.path, |path| Bytes::open(path));
            images.give(given, bytes)?;
        }
        if let Some(given) = search.guest_vmlinux {
            images.guest_kernel = images.place_guest_kernel(given)?;
        }
        Ok(images)
    }

    fn with_finder(finder: Finder) -> Self {
        let (fixed, guest_kernel, binaries, apks, kernel_names) = Default::default();
        Self { finder, fixed, guest_kernel, binaries, apks, kernel_names }
    }

    fn place_guest_kernel(&self, Given { path, address }: Given) -> Result<Vec<Placement>, Error> {
        let image = self.finder.load(BinaryFile::read(path.clone(), Bytes::open(&path))?, "");
        let image = image.map_err(|reason| refuse(path, reason))?;
        let linked = || image.link_address("_text").unwrap_or(0);
        Ok(image.placements(address.map_or(0, |address| address.wrapping_sub(linked()))))
    }

    /// The code that `--guest-vmlinux` gave.
    pub fn guest_kernel(&self) -> &[Placement] {
        &self.guest_kernel
    }

    /// Adds code as `--image` does. `bytes` is the outcome of opening it.
    pub(crate) fn give(&mut self, given: Given, bytes: io::Result<Bytes>) -> Result<(), Error> {
        let fail = |reason| refuse(given.path.clone(), reason);
        let bytes = bytes.map_err(|error| fail(error.into()))?;
        if is_hex(&bytes) {
            let image = Arc::new(Image::of_hex(given.path.clone(), bytes).map_err(fail)?);
            let bias = given.address.map_or(0, |address| address.wrapping_sub(image.base()));
            self.fixed.extend(image.placements(bias));
            return Ok(());
        }
        let source =
            BinaryFile::read(given.path.clone(), Ok(bytes.clone())).map_err(|it| it.reason);
        let Some(address) = given.address else {
            let source = source.map_err(|reason| match reason {
                Unusable::NotElf if bytes.is_empty() => fail(Unusable::Empty),
                Unusable::NotElf => fail(Unusable::NoAddress),
                reason => fail(reason),
            })?;
            Arc::make_mut(&mut self.finder.places).given.push(source);
            return Ok(());
        };
        let image = match source {
            Err(Unusable::NotElf) => return self.give_flat(given.path, address, Ok(bytes)),
            Err(Unusable::CutShort | Unusable::Damaged(_)) => Err(Unusable::PartOfElf),
            source => source.and_then(|source| self.finder.load(source, "")),
        };
        let image = image.map_err(fail)?;
        self.fixed.extend(image.placements(address.wrapping_sub(image.base())));
        Ok(())
    }

    /// Adds a memory dump, as `--flat-image` does.
    pub(crate) fn give_flat(
        &mut self,
        path: PathBuf,
        address: u64,
        bytes: io::Result<Bytes>,
    ) -> Result<(), Error> {
        match bytes {
            Err(error) => Err(refuse(path, error.into())),
            Ok(bytes) if bytes.is_empty() => Err(refuse(path, Unusable::NoCode)),
            Ok(bytes) => {
                self.fixed.extend(Arc::new(Image::flat(path, bytes)).placements(address));
                Ok(())
            }
        }
    }

    /// The same search and the same loaded images, for another capture. If that is an archive,
    /// `bundled` holds its binaries.
    pub fn for_capture(&self, bundled: Option<Folder>) -> Self {
        let places = SearchPath { archive: bundled, ..SearchPath::clone(&self.finder.places) };
        let (fixed, guest_kernel) = (self.fixed.clone(), self.guest_kernel.clone());
        Self { fixed, guest_kernel, ..Self::with_finder(self.finder.with_places(places)) }
    }

    /// Has the search reject code for other processors, which without a build id nothing else would.
    pub(crate) fn expect_machines(&self, machines: Vec<u16>) {
        self.finder.machines.get_or_init(|| machines);
    }

    /// The binary recorded with this path and build id. Nothing is opened yet.
    pub fn binary(&self, path: &str, build_id: Option<BuildId>) -> Arc<Binary> {
        let mut binaries = lock(&self.binaries);
        let entry = binaries.entry((path.to_owned(), build_id));
        entry.or_insert_with(|| Binary::recorded(path, build_id, &self.finder)).clone()
    }

    /// If `path` is an APK that is at hand: the library that a mapping of it from `offset` is of,
    /// and the offset in that.
    pub(crate) fn library_in(&self, path: &str, offset: u64) -> Option<(String, u64)> {
        apk::is_apk(path.as_ref()).then_some(())?;
        let mut apks = lock(&self.apks);
        let apk = apks.entry(path.to_owned()).or_insert_with(|| self.finder.places.apk(path));
        let (name, offset) = apk.as_ref()?.member_at(offset)?;
        Some((format!("{path}{}{name}", apk::SEPARATOR), offset))
    }

    /// The names of the kernel in which the symbol `anchor` was at `address`. An archive keeps
    /// them if they are `needed`.
    pub(crate) fn kernel_names(
        &self,
        build_id: Option<BuildId>,
        anchor: &str,
        address: u64,
        needed: bool,
    ) -> Arc<KernelNames> {
        let places = self.finder.places.clone();
        let names = Arc::new(KernelNames::new(places, build_id, (anchor.into(), address)));
        if needed {
            self.kernel_names.get_or_init(|| names.clone());
        }
        names
    }

    /// The kernel, if `--vmlinux` gave it. Beside kcore, only a profile needs that.
    pub(crate) fn given_kernel(&self) -> Option<Arc<Binary>> {
        self.finder.places.vmlinux.as_ref()?;
        self.binaries().into_iter().find(|binary| binary.is_kernel())
    }

    /// The files besides binaries that were needed to find code or names, as `--symfs` takes them.
    pub(crate) fn other_files(&self) -> Vec<(String, Bytes)> {
        let apks = lock(&self.apks);
        let file = |(path, apk): (&String, &Option<Apk>)| {
            Some((path.clone(), apk.as_ref()?.file().clone()))
        };
        let names = self.kernel_names.get().and_then(|names| names.file().cloned());
        apks.iter().filter_map(file).chain(names.map(|file| (ARCHIVED.into(), file))).collect()
    }

    /// Every binary that was asked for, by path.
    pub fn binaries(&self) -> Vec<Arc<Binary>> {
        let mut all: Vec<_> = lock(&self.binaries).values().cloned().collect();
        all.sort_by_cached_key(|it| (it.path().to_owned(), it.build_id().map(|id| id.to_string())));
        all
    }

    /// The code that `--image` gave an address.
    pub fn fixed(&self) -> &[Placement] {
        &self.fixed
    }

    /// [`Images::fixed`], then the given files that stand in for no binary, at their own addresses.
    /// Call it after the last [`Images::binary`].
    pub fn placed(&self) -> Vec<Placement> {
        let (binaries, places) = (self.binaries(), &self.finder.places);
        let kernel = binaries.iter().any(|it| it.is_kernel());
        let claimed =
            |it: &BinaryFile| binaries.iter().any(|b| it.stands_in_for(b.path(), b.build_id()));
        let unclaimed = places.given.iter().filter(|it| !claimed(it));
        let unclaimed = unclaimed.chain(places.vmlinux.iter().filter(|_| !kernel));
        let images = unclaimed.filter_map(|it| self.finder.load(it.clone(), "").ok());
        let own = images.flat_map(|image| image.placements(0));
        self.fixed.iter().cloned().chain(own).collect()
    }

    /// The copy of the running kernel's code in perf's `kcore_dir`, at its run-time addresses.
    pub fn kcore(&self, folder: &Folder) -> Result<Arc<Image>, Error> {
        let source = BinaryFile::open(folder, "kcore")?;
        if source.headers.code.is_empty() {
            return Err(refuse(source.path, Unusable::NoCode));
        }
        let (code, kallsyms) = (source.bytes.clone(), folder.open("kallsyms").ok());
        Ok(Arc::new(Image::new(source, code, ImageKind::Kcore { kallsyms })))
    }
}

fn open_kallsyms(path: PathBuf) -> Result<Bytes, Error> {
    let bytes = kallsyms::open(&path).map_err(|error| refuse(path.clone(), error.into()))?;
    let usable = kallsyms::lines(&String::from_utf8_lossy(&bytes)).any(|it| it.entry().is_some());
    usable.then_some(bytes).ok_or(refuse(path, Unusable::NoKallsyms))
}

fn refuse(path: PathBuf, reason: Unusable) -> Error {
    Error { path, reason }
}
