//! Finds the files that hold an image's names and lines, where it lacks them itself.

use std::path::Path;
use std::sync::Arc;

use object::Object;

use super::binary_file::BinaryFile;
use super::debuginfod::Artifact;
use super::dwarf::DebugInfo;
use super::elf::Headers;
use super::path::{cache_link, file_name};
use super::search_path::{SearchPath, cached};
use super::{Image, ImageKind};
use crate::file::{Bytes, Folder};

/// How an image was found, which is also where its debug file may be.
pub(super) struct Provenance {
    pub places: Arc<SearchPath>,
    pub recorded: String,
}

impl Image {
    pub(super) fn debug_info(&self) -> Option<&DebugInfo> {
        let read = || {
            let ImageKind::Elf(origin) = &self.kind else { return None };
            let own = self.headers.has_lines.then(|| self.file.clone());
            let file = own.or_else(|| self.debug_file(|it| it.has_lines))?;
            let mut packages = self.referred_files(&format!("{}.dwp", origin.recorded));
            packages.extend(Bytes::open(format!("{}.dwp", self.path.display())));
            DebugInfo::new(&file, packages, &|path| self.referred_files(path))
        };
        self.debug_info.get_or_init(read).as_ref()
    }

    /// The separate file that its lines, or else its names, come from.
    pub(crate) fn separate_debug_file(&self) -> Option<Bytes> {
        let lines = (!self.headers.has_lines).then(|| self.debug_file(|it| it.has_lines));
        lines.flatten().or_else(|| self.names_file())
    }

    /// The file with the symbol table that this one was stripped of.
    pub(super) fn names_file(&self) -> Option<Bytes> {
        let stripped = !self.headers.has_symtab;
        stripped.then(|| self.debug_file(|it| it.has_symtab))?
    }

    /// The files that may be the one which its debug information refers to by `path`. An id in that
    /// information tells which it is.
    pub(super) fn referred_files(&self, path: &str) -> Vec<Bytes> {
        let ImageKind::Elf(origin) = &self.kind else { return Vec::new() };
        let own_folder = Folder::new(self.path.parent().unwrap_or(Path::new("")));
        let roots = origin.places.symfs.iter().map(|tree| &tree.root).chain([&own_folder]);
        let names = [path, file_name(path)];
        let moved = roots.flat_map(|root| names.map(|name| root.open(name)));
        [Bytes::open(path)].into_iter().chain(moved).flatten().collect()
    }

    /// Another file of the same build, with what is `wanted`.
    fn debug_file(&self, wanted: fn(&Headers) -> bool) -> Option<Bytes> {
        let ImageKind::Elf(origin) = &self.kind else { return None };
        let (places, path, id) = (&*origin.places, origin.recorded.as_str(), self.build_id());
        let elf = object::File::parse(&*self.file).ok();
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
        let own_folder = Folder::new(self.path.parent()?);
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
