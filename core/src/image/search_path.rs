//! Where a binary or its debug file may be, in the order of the search.

use std::sync::Arc;

use super::BuildId;
use super::apk::Apk;
use super::binary_file::{BinaryFile, Candidate, Candidates};
use super::debuginfod::{Artifact, Debuginfod};
use super::path::{PathKind, cache_link, undeleted};
use super::symfs::Symfs;
use crate::file::{Bytes, Folder};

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

    pub fn remote(
        &self,
        id: Option<BuildId>,
        artifact: Artifact,
    ) -> impl Iterator<Item = Candidate> {
        let wanted = self.debuginfod.as_deref().zip(id).into_iter();
        wanted.flat_map(move |(servers, id)| servers.find(id, artifact))
    }

    pub fn local<'a>(&'a self, path: &'a str, id: Option<BuildId>) -> Candidates<'a> {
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
    pub fn roots(&self) -> impl Iterator<Item = &Folder> {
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

/// The entries for a binary in one of perf's build-id caches.
pub(super) fn cached<'a>(
    cache: Folder,
    path: &'a str,
    id: Option<BuildId>,
    file: &'a str,
) -> Candidates<'a> {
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
