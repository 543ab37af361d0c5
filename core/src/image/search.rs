//! Turns the binaries that a capture names into images, each at most once.

use std::collections::hash_map::Entry;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::apk::{self, Apk};
use super::debuginfod::Debuginfod;
use super::kernel_names::{ARCHIVED, KernelNames};
use super::search_path::{BinaryFile, PathKind, Provenance, SearchPath, Symfs};
use super::{
    Attempt, BuildId, Error, Format, Image, Missing, Placement, Symbol, Unusable, kallsyms,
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

#[derive(Clone)]
struct Finder {
    places: Arc<SearchPath>,
    loaded: Arc<Mutex<HashMap<Key, Arc<Image>>>>,
    /// The ELF machines that the capture's trace units can trace.
    machines: Arc<OnceLock<Vec<u16>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Build(BuildId),
    Path(PathBuf),
}

/// A file that a capture names.
pub struct Binary {
    path: String,
    build_id: Option<BuildId>,
    /// `None` if there is nothing to search for.
    finder: Option<Finder>,
    image: OnceLock<Result<Arc<Image>, Missing>>,
    /// For a part of the kernel: its names if it is not found, and the address of its offset 0.
    names: OnceLock<(Arc<KernelNames>, u64)>,
}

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
            vmlinux: vmlinux.transpose().map_err(|it| refuse(it.place, it.reason))?,
            kallsyms: search.kallsyms.map(open_kallsyms).transpose()?,
            archive: None,
            symfs: search.symfs.iter().map(|it| Arc::new(Symfs::new(Folder::new(it)))).collect(),
            cache: home.map(|home| Folder::new(home.join(".debug"))),
            debuginfod: search.debuginfod,
        };
        let mut images = Self {
            finder: Finder {
                places: Arc::new(places),
                loaded: Arc::default(),
                machines: Arc::default(),
            },
            fixed: Vec::new(),
            guest_kernel: Vec::new(),
            binaries: Mutex::default(),
            apks: Mutex::default(),
            kernel_names: OnceLock::new(),
        };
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

    fn place_guest_kernel(&self, Given { path, address }: Given) -> Result<Vec<Placement>, Error> {
        let source = BinaryFile::read(path.clone(), Bytes::open(&path)).map_err(|it| it.reason);
        let image = source.and_then(|source| self.finder.load(source, ""));
        let image = image.map_err(|reason| refuse(path, reason))?;
        let first = || image.placements(0).iter().map(|it| it.start).min();
        let linked = || image.address_of("_text").or_else(first).unwrap_or(0);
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
        if super::is_hex(&bytes) {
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
        Self {
            finder: Finder {
                places: Arc::new(places),
                loaded: self.finder.loaded.clone(),
                machines: Arc::default(),
            },
            fixed: self.fixed.clone(),
            guest_kernel: self.guest_kernel.clone(),
            binaries: Mutex::default(),
            apks: Mutex::default(),
            kernel_names: OnceLock::new(),
        }
    }

    /// Has the search reject code for other processors, which without a build id nothing else would.
    pub(crate) fn expect_machines(&self, machines: Vec<u16>) {
        self.finder.machines.get_or_init(|| machines);
    }

    /// The binary recorded with this path and build id. Nothing is opened yet.
    pub fn binary(&self, path: &str, build_id: Option<BuildId>) -> Arc<Binary> {
        let mut binaries = lock(&self.binaries);
        let entry = binaries.entry((path.to_owned(), build_id));
        let binary = entry.or_insert_with(|| {
            Arc::new(Binary {
                path: path.to_owned(),
                build_id,
                finder: Some(self.finder.clone()),
                image: OnceLock::new(),
                names: OnceLock::new(),
            })
        });
        binary.clone()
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
        all.sort_by_cached_key(|it| (it.path.clone(), it.build_id.map(|id| id.to_string())));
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
            |it: &BinaryFile| binaries.iter().any(|b| it.stands_in_for(&b.path, b.build_id));
        let unclaimed = places.given.iter().filter(|it| !claimed(it));
        let unclaimed = unclaimed.chain(places.vmlinux.iter().filter(|_| !kernel));
        let images = unclaimed.filter_map(|it| self.finder.load(it.clone(), "").ok());
        let own = images.flat_map(|image| image.placements(0));
        self.fixed.iter().cloned().chain(own).collect()
    }

    /// The copy of the running kernel's code in perf's `kcore_dir`, at its run-time addresses.
    pub fn kcore(&self, folder: &Folder) -> Result<Arc<Image>, Error> {
        let source = BinaryFile::open(folder, "kcore").map_err(|it| refuse(it.place, it.reason))?;
        if source.headers.code.is_empty() {
            return Err(refuse(source.path, Unusable::NoCode));
        }
        let (code, kallsyms) = (source.bytes.clone(), folder.open("kallsyms").ok());
        Ok(Arc::new(Image::new(source, code, Format::Kcore { kallsyms })))
    }
}

impl Finder {
    fn find(&self, path: &str, build_id: Option<BuildId>) -> Result<Arc<Image>, Missing> {
        if let Some(image) =
            build_id.and_then(|id| lock(&self.loaded).get(&Key::Build(id)).cloned())
        {
            return Ok(image);
        }
        let mut tried: Vec<Attempt> = Vec::new();
        for candidate in self.places.candidates(path, build_id) {
            let outcome = candidate.and_then(|source| {
                let place = source.path.clone();
                let image = match source.headers.build_id {
                    found if build_id.is_none() || found == build_id => self.load(source, path),
                    found => Err(found.map_or(Unusable::NoBuildId, Unusable::OtherBuild)),
                };
                let image = image.and_then(|image| match self.machines.get() {
                    Some(machines) if !image.is_for(machines) => Err(Unusable::OtherMachine),
                    _ => Ok(image),
                });
                image.map_err(|reason| Attempt { place, reason })
            });
            match outcome {
                Ok(image) => return Ok(image),
                Err(attempt) if tried.iter().any(|it| it.place == attempt.place) => {}
                Err(attempt) => tried.push(attempt),
            }
        }
        Err(Missing { path: path.to_owned(), build_id, tried, kind: PathKind::of(path) })
    }

    fn load(&self, source: BinaryFile, recorded: &str) -> Result<Arc<Image>, Unusable> {
        let key =
            (source.headers.build_id).map_or_else(|| Key::Path(source.path.clone()), Key::Build);
        Ok(match lock(&self.loaded).entry(key) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => {
                let origin =
                    Provenance { places: self.places.clone(), recorded: recorded.to_owned() };
                entry.insert(Arc::new(Image::load(source, origin)?)).clone()
            }
        })
    }
}

impl Binary {
    /// An image that no capture names, such as one from `--image`, under its own path.
    pub fn of(image: Arc<Image>) -> Arc<Self> {
        Arc::new(Self {
            path: image.path().to_string_lossy().into_owned(),
            build_id: image.build_id(),
            finder: None,
            image: Ok(image).into(),
            names: OnceLock::new(),
        })
    }

    /// The memory dump `name` in a snapshot's folder.
    pub(crate) fn dump(folder: &Folder, name: &str) -> Arc<Self> {
        let place = folder.locate(name).unwrap_or_else(|_| name.into());
        let image = match folder.open(name) {
            Ok(bytes) => Ok(Arc::new(Image::flat(place, bytes))),
            Err(error) => Err(Missing {
                path: name.to_owned(),
                build_id: None,
                tried: vec![Attempt { place, reason: error.into() }],
                kind: PathKind::Dump,
            }),
        };
        Arc::new(Self {
            path: name.to_owned(),
            build_id: None,
            finder: None,
            image: image.into(),
            names: OnceLock::new(),
        })
    }

    /// As recorded. Pass it through [`crate::file::printable`] before showing it.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// As recorded.
    pub fn build_id(&self) -> Option<BuildId> {
        self.build_id
    }

    /// Its code. The first call searches for it.
    pub fn image(&self) -> Result<&Arc<Image>, &Missing> {
        match &self.finder {
            Some(finder) => self.image.get_or_init(|| finder.find(&self.path, self.build_id)),
            None => self.image.wait(),
        }
        .as_ref()
    }

    /// Its code, if that has been searched for and found.
    pub fn loaded(&self) -> Option<&Arc<Image>> {
        self.image.get()?.as_ref().ok()
    }

    /// The function at `offset`, and how far into it that is. The kernel has names without its code.
    pub fn function(&self, offset: u64) -> Option<(&Symbol, u64)> {
        let Ok(image) = self.image() else {
            let (names, start) = self.names.get()?;
            return names.at(&self.path, *start, offset);
        };
        let symbol = image.symbol(offset)?;
        Some((symbol, image.address(offset)?.wrapping_sub(symbol.start)))
    }

    /// Makes it a part of the kernel that has these `names`, mapped at `start`.
    pub(crate) fn name_from(&self, names: &Arc<KernelNames>, start: u64) {
        self.names.get_or_init(|| (names.clone(), start));
    }

    /// If it is the kernel, the symbol whose address its mapping gave.
    pub(crate) fn anchor(&self) -> Option<&str> {
        self.names.get().filter(|_| self.is_kernel()).map(|(names, _)| names.anchor())
    }

    /// Whether it names memory that no file backs.
    pub(crate) fn is_anonymous(&self) -> bool {
        PathKind::of(&self.path) == PathKind::Anonymous
    }

    pub(crate) fn is_searched_for(&self) -> bool {
        self.finder.is_some()
    }

    pub(crate) fn is_kernel(&self) -> bool {
        PathKind::of(&self.path) == PathKind::Kernel
    }
}

impl std::fmt::Debug for Binary {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Binary").field(&self.path).finish()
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
