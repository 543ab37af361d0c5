//! Lays binaries out as a `--symfs` tree in which the search finds each of them again.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::Binary;
use super::path::{PathKind, cache_link, undeleted};
use crate::file::{Bytes, Folder};

impl Binary {
    /// The files that the search found for `binaries`, and all debug files, by relative path.
    pub(crate) fn symfs(binaries: &[Arc<Binary>]) -> BTreeMap<PathBuf, Bytes> {
        let mut tree = BTreeMap::new();
        let mut add = |name: &str, bytes: &Bytes| match Folder::new("").locate(name) {
            Ok(path) if path.file_name().is_some() && !tree.contains_key(&path) => {
                tree.insert(path, bytes.clone()).is_none()
            }
            _ => false,
        };
        // Only the path can find a binary that has no build id, so those get their paths first.
        let (with_id, without): (Vec<_>, Vec<_>) =
            binaries.iter().partition(|it| it.build_id().is_some());
        for binary in without.into_iter().chain(with_id) {
            let (path, Ok(image)) = (binary.path(), binary.image()) else {
                continue;
            };
            let kind = PathKind::of(path);
            let plain = kind == PathKind::File && undeleted(path) == path;
            let by_path = plain || binary.build_id().is_none();
            let done = !binary.is_searched_for() || by_path && add(path, image.file());
            if !done && let Some(id) = binary.build_id() {
                let link = cache_link(&id.to_string());
                add(&format!(".debug/{link}/{}", kind.cache_name()), image.file());
            }
            if let Some(debug) = image.separate_debug_file() {
                let name =
                    image.build_id().map_or(path.to_owned(), |id| cache_link(&id.to_string()));
                add(&format!("usr/lib/debug/{name}.debug"), &debug);
            }
        }
        tree
    }
}
