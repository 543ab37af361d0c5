//! Where a binary or its debug file may be, in the order of the search.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use object::Object;

use super::apk::{self, Apk};
use super::debuginfod::{Artifact, Debuginfod};
use super::elf::Headers;
use super::{Attempt, BuildId, Image, Unusable, jitdump};
use crate::file::{Bytes, Folder, note_failure};

/// How much of a `--symfs` tree is searched by build id, so that `--symfs /` stays usable.
const MAX_TREE_ENTRIES: usize = 100_000;

/// What perf calls the kernel. In its mapping, the name of a symbol follows.
pub const KERNEL: &str = "[kernel.kallsyms]";

/// What a mapping's name says that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PathKind {
    File,
    Vdso,
    Kernel,
    Anonymous,
    /// A snapshot's memory dump, which is never searched for.
    Dump,
}

impl PathKind {
    pub fn of(path: &str) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| path.starts_with(it));
        let anonymous =
            ["//anon", "[anon", "[heap", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV"];
        if starts(&["[vdso"]) {
            Self::Vdso
        } else if starts(&[KERNEL]) {
            Self::Kernel
        } else if path.is_empty() || starts(&anonymous) {
            Self::Anonymous
        } else {
            Self::File
        }
    }

    /// What perf calls the file in its cache.
    pub fn cache_name(self) -> &'static str {
        if self == Self::Vdso { "vdso" } else { "elf" }
    }
}

/// An ELF or jitdump file whose headers have been read.
#[derive(Clone)]
pub(super) struct BinaryFile {
    pub path: PathBuf,
    pub bytes: Bytes,
    pub headers: Headers,
}

impl BinaryFile {
    pub fn read(path: PathBuf, bytes: std::io::Result<Bytes>) -> Candidate {
        let parsed = bytes.map_err(Unusable::from).and_then(|bytes| {
            if jitdump::is_jitdump(&bytes) {
                return Ok((Headers::flat(bytes.len()), bytes));
            }
            Ok((Headers::parse(&bytes)?, bytes))
        });
        match parsed {
            Ok((headers, bytes)) => Ok(Self { path, bytes, headers }),
            Err(reason) => Err(Attempt { place: path, reason }),
        }
    }

    pub fn open(folder: &Folder, name: impl AsRef<Path>) -> Candidate {
        let place = folder.locate(&name).unwrap_or_else(|_| name.as_ref().into());
        Self::read(place, apk::open(name.as_ref(), |name| folder.open(name)))
    }

    pub fn at(path: PathBuf) -> Candidate {
        Self::read(path.clone(), apk::open(&path, |path| Bytes::open(path)))
    }

    /// Whether `--image` means this file for that mapping.
    pub fn stands_in_for(&self, path: &str, id: Option<BuildId>) -> bool {
        (id.is_some() && self.headers.build_id == id)
            || self.path.file_name() == Path::new(undeleted(path)).file_name()
    }
}

pub(super) type Candidate = Result<BinaryFile, Attempt>;
type Candidates<'a> = Box<dyn Iterator<Item = Candidate> + 'a>;

/// The kernel adds this to the name of a file that was removed or replaced.
fn undeleted(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}

#[derive(Clone, Default)]
pub(super) struct SearchPath {
    /// The `--image` files that have no address.
    pub given: Vec<BinaryFile>,
    pub vmlinux: Option<BinaryFile>,
    pub kallsyms: Option<Bytes>,
    /// The binaries of the archive that is being read, laid out as a `symfs`.
    pub archive: Option<Folder>,
    pub symfs: Vec<Arc<Symfs>>,
    /// The user's build-id cache, which any `symfs` replaces.
    pub cache: Option<Folder>,
    pub debuginfod: Option<Arc<Debuginfod>>,
}

impl SearchPath {
    /// The files that may be the binary `path`. Each is opened only when the search gets there.
    pub fn candidates<'a>(&'a self, path: &'a str, id: Option<BuildId>) -> Candidates<'a> {
        Box::new(self.local(path, id).chain(self.remote(id, Artifact::Executable)))
    }

    fn remote(&self, id: Option<BuildId>, artifact: Artifact) -> impl Iterator<Item = Candidate> {
        let wanted = self.debuginfod.as_deref().zip(id).into_iter();
        wanted.flat_map(move |(servers, id)| servers.find(id, artifact))
    }

    fn local<'a>(&'a self, path: &'a str, id: Option<BuildId>) -> Candidates<'a> {
        let kind = PathKind::of(path);
        if kind == PathKind::Anonymous {
            return Box::new(std::iter::empty());
        }
        let vmlinux = self.vmlinux.iter().filter(move |_| kind == PathKind::Kernel);
        let given = self.given.iter().filter(move |it| it.stands_in_for(path, id));
        let given = vmlinux.chain(given).cloned().map(Ok);

        // Without an id, nothing shows that what is now at the path is what ran.
        let name = if id.is_some() { undeleted(path) } else { path };
        let under = move |root: &'a Folder| {
            let direct = std::iter::once_with(move || BinaryFile::open(root, name));
            direct.chain(cached(root.join(".debug"), path, id, kind.cache_name()))
        };
        let given = given.chain(self.archive.iter().flat_map(under));
        if !self.symfs.is_empty() {
            // No tree is read through while another may have the file in a known place.
            let trees = self.symfs.iter();
            let direct =
                trees.clone().flat_map(move |it| under(&it.root).chain(it.stored(name, id)));
            let anywhere = trees.flat_map(move |it| id.into_iter().flat_map(|id| it.with_id(id)));
            return Box::new(given.chain(direct).chain(anywhere));
        }
        // An archive comes from another machine, whose paths mean nothing on this one.
        let trusted = name.starts_with('/') && (id.is_some() || self.archive.is_none());
        let recorded = trusted.then_some(name).into_iter();
        let recorded = recorded.map(|name| BinaryFile::at(name.into()));
        let cache = self.cache.iter().cloned();
        let cache = cache.flat_map(move |cache| cached(cache, path, id, kind.cache_name()));
        Box::new(given.chain(recorded).chain(cache))
    }

    /// The build-id caches.
    pub fn caches(&self) -> impl Iterator<Item = Folder> {
        self.roots().map(|it| it.join(".debug")).chain(self.cache.clone())
    }

    /// The folders that stand for the traced machine's `/`.
    fn roots(&self) -> impl Iterator<Item = &Folder> {
        self.archive.iter().chain(self.symfs.iter().map(|tree| &tree.root))
    }

    /// The APK that was recorded as `path`. It has no build id, so only that path can find it.
    pub fn apk(&self, path: &str) -> Option<Apk> {
        let bytes = match self.roots().next() {
            None if path.starts_with('/') => Bytes::open(path).ok(),
            _ => self.roots().flat_map(|root| root.open(path)).next(),
        };
        Apk::new(bytes?).ok()
    }
}

/// `.build-id/ab/cdef…`, a link to the entry for the build id `abcdef…`.
pub(super) fn cache_link(id: &str) -> String {
    format!(".build-id/{}/{}", &id[..2], &id[2..])
}

/// The entries for a binary in one of perf's build-id caches.
fn cached<'a>(cache: Folder, path: &'a str, id: Option<BuildId>, file: &'a str) -> Candidates<'a> {
    let spellings = id.into_iter().flat_map(BuildId::spellings);
    Box::new(
        spellings.map(move |id| BinaryFile::open(&cache, cache_entry(&cache, path, &id, file))),
    )
}

/// The name in `cache` of a binary's `file`.
pub(super) fn cache_entry(cache: &Folder, path: &str, id: &str, file: &str) -> String {
    let link = cache_link(id);
    let usual = format!("{link}/{file}");
    // An old cache links to the file itself, and a copied one may have lost its links.
    let names = [usual.clone(), format!("{path}/{id}/{file}")];
    let old = cache.locate(&link).is_ok_and(|it| it.is_file());
    names.into_iter().find(|name| cache.has(name)).unwrap_or(if old { link } else { usual })
}

/// A `--symfs` folder. Build trees do not mirror the target's paths, so it is also searched by id.
pub(super) struct Symfs {
    root: Folder,
    index: OnceLock<Index>,
}

#[derive(Default)]
struct Index {
    files: HashMap<BuildId, Vec<PathBuf>>,
    incomplete: bool,
}

impl Symfs {
    pub fn new(root: Folder) -> Self {
        Self { root, index: OnceLock::new() }
    }

    /// The files that are where a store of binaries would keep this build, or its debug file.
    fn stored<'a>(&'a self, path: &'a str, id: Option<BuildId>) -> Candidates<'a> {
        let name = super::file_name(path);
        let places = move |id: String| {
            let split = format!("{}/{}", &id[..2], &id[2..]);
            let entries = [cache_link(&id), split, format!("buildid/{id}"), id];
            let inside = ["elf", "vdso", "executable", name, "debug", "debuginfo"];
            entries.into_iter().flat_map(move |entry| {
                let beside = [entry.clone(), format!("{entry}.debug")];
                beside.into_iter().chain(inside.map(|file| format!("{entry}/{file}")))
            })
        };
        let names = id.into_iter().flat_map(BuildId::spellings).flat_map(places);
        let at_top = id.filter(|_| name != path).map(|_| name.to_owned());
        let is_there =
            |name: &String| self.root.locate(name).is_ok_and(|it| !it.is_dir() && it.exists());
        Box::new(
            names.chain(at_top).filter(is_there).map(|name| BinaryFile::open(&self.root, name)),
        )
    }

    fn with_id(&self, id: BuildId) -> Vec<Candidate> {
        let index = self.index.get_or_init(|| self.scan());
        let Some(paths) = index.files.get(&id) else {
            let reason = match index.incomplete {
                true => Unusable::TreeTooLarge(MAX_TREE_ENTRIES),
                false => Unusable::NotInTree,
            };
            let place = self.root.path().join("**");
            return vec![Err(Attempt { place, reason })];
        };
        paths.iter().cloned().map(BinaryFile::at).collect()
    }

    fn scan(&self) -> Index {
        let walk = walkdir::WalkDir::new(self.root.path()).same_file_system(true);
        let note = |error: &walkdir::Error| {
            error.io_error().inspect(|error| note_failure(self.root.path(), error));
        };
        let mut entries = walk.sort_by_file_name().into_iter().flat_map(|it| it.inspect_err(note));
        let mut index = Index::default();
        for entry in entries.by_ref().take(MAX_TREE_ENTRIES) {
            let Ok(bytes) = Bytes::peek(entry.path()) else { continue };
            let mut add = |path, bytes: &[u8]| {
                BuildId::of(bytes).map(|id| index.files.entry(id).or_default().push(path))
            };
            add(entry.path().to_owned(), &bytes);
            let apk = apk::is_apk(entry.path()).then(|| Apk::new(bytes).ok()).flatten();
            for (name, library) in apk.iter().flat_map(Apk::libraries) {
                add(format!("{}{}{name}", entry.path().display(), apk::SEPARATOR).into(), &library);
            }
        }
        index.incomplete = entries.next().is_some();
        index
    }
}

/// How an image was found, which is also where its debug file may be.
pub(super) struct Provenance {
    pub places: Arc<SearchPath>,
    pub recorded: String,
}

impl Provenance {
    /// The files that may be the one which `image`'s debug information refers to by `path`. An id in
    /// that information tells which it is.
    pub fn referred_files(&self, image: &Image, path: &str) -> Vec<Bytes> {
        let own_folder = Folder::new(image.path().parent().unwrap_or(Path::new("")));
        let roots = self.places.symfs.iter().map(|tree| &tree.root).chain([&own_folder]);
        let names = [path, super::file_name(path)];
        let moved = roots.flat_map(|root| names.map(|name| root.open(name)));
        [Bytes::open(path)].into_iter().chain(moved).flatten().collect()
    }

    /// Another file of the same build as `image`, with what is `wanted`.
    pub fn debug_file(&self, image: &Image, wanted: fn(&Headers) -> bool) -> Option<Bytes> {
        let (places, path, id) = (&*self.places, self.recorded.as_str(), image.build_id());
        let elf = object::File::parse(&**image.file()).ok();
        let link = elf.and_then(|elf| elf.gnu_debuglink().ok()?);
        let link = link.and_then(|(name, crc)| Some((str::from_utf8(name).ok()?, crc)));

        let mut names = Vec::new();
        names.extend(id.map(|id| format!("usr/lib/debug/{}.debug", cache_link(&id.to_string()))));
        names.extend(["", ".debug"].map(|suffix| format!("usr/lib/debug/{path}{suffix}")));
        let mut beside = Vec::new();
        if let Some((name, _)) = link {
            let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
            beside = vec![name.to_owned(), format!(".debug/{name}")];
            names.extend(beside.iter().map(|name| format!("{folder}/{name}")));
            names.push(format!("usr/lib/debug/{folder}/{name}"));
        }
        let own_folder = Folder::new(image.path().parent()?);
        let own_root = places.symfs.is_empty().then(|| Folder::new("/"));
        let roots = places.roots().chain(&own_root);

        let same_build = |source: &BinaryFile| match (id, link) {
            (None, Some((_, crc))) => crc32fast::hash(&source.bytes) == crc,
            _ => id.is_some() && source.headers.build_id == id,
        };
        (places.given.iter().cloned().map(Ok))
            .chain(beside.iter().map(|name| BinaryFile::open(&own_folder, name)))
            .chain(places.caches().flat_map(|cache| cached(cache, path, id, "debug")))
            .chain(
                roots.flat_map(|root| names.iter().map(move |name| BinaryFile::open(root, name))),
            )
            .chain(places.local(path, id))
            .chain(places.remote(id, Artifact::Debuginfo))
            .flatten()
            .find(|source| wanted(&source.headers) && same_build(source))
            .map(|source| source.bytes)
    }
}
