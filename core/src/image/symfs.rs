//! A `--symfs` folder, searched by build id: build trees do not mirror the target's paths.

use std::path::PathBuf;
use std::sync::OnceLock;

use foldhash::HashMap;

use super::apk::{self, Apk};
use super::binary_file::{BinaryFile, Candidate, Candidates};
use super::path::{cache_link, file_name};
use super::{Attempt, BuildId, Unusable};
use crate::file::{Bytes, Folder, note_failure};

/// How much of a `--symfs` tree is searched by build id, so that `--symfs /` stays usable.
const MAX_TREE_ENTRIES: usize = 100_000;

pub(super) struct Symfs {
    pub root: Folder,
    index: OnceLock<BuildIdIndex>,
}

#[derive(Default)]
struct BuildIdIndex {
    files: HashMap<BuildId, Vec<PathBuf>>,
    incomplete: bool,
}

impl Symfs {
    pub fn new(root: Folder) -> Self {
        Self { root, index: OnceLock::new() }
    }

    /// The files that are where a store of binaries would keep this build, or its debug file.
    pub fn stored<'a>(&'a self, path: &'a str, id: Option<BuildId>) -> Candidates<'a> {
        let name = file_name(path);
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

    /// The files anywhere in the tree that have this build id. The first call reads the tree.
    pub fn with_id(&self, id: BuildId) -> Vec<Candidate> {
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

    fn scan(&self) -> BuildIdIndex {
        let walk = walkdir::WalkDir::new(self.root.path()).same_file_system(true);
        let note = |error: &walkdir::Error| {
            error.io_error().inspect(|error| note_failure(self.root.path(), error));
        };
        let mut entries = walk.sort_by_file_name().into_iter().flat_map(|it| it.inspect_err(note));
        let mut index = BuildIdIndex::default();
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
