//! Tries each place of the search path for a binary, and loads each file at most once.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::binary_file::BinaryFile;
use super::debug_file::Provenance;
use super::path::PathKind;
use super::search_path::SearchPath;
use super::{Attempt, BuildId, Image, Missing, Unusable};
use crate::parallel::lock;

#[derive(Clone, Default)]
pub(super) struct Finder {
    pub places: Arc<SearchPath>,
    loaded: Arc<Mutex<HashMap<ImageKey, Arc<Image>>>>,
    /// The ELF machines that the capture's trace units can trace.
    pub machines: Arc<OnceLock<Vec<u16>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum ImageKey {
    Build(BuildId),
    Path(PathBuf),
}

impl Finder {
    /// One for another capture, which shares the images that are loaded.
    pub fn with_places(&self, places: SearchPath) -> Self {
        Self { places: Arc::new(places), loaded: self.loaded.clone(), machines: Arc::default() }
    }

    pub fn find(&self, path: &str, build_id: Option<BuildId>) -> Result<Arc<Image>, Missing> {
        if let Some(image) =
            build_id.and_then(|id| lock(&self.loaded).get(&ImageKey::Build(id)).cloned())
        {
            return Ok(image);
        }
        let mut tried: Vec<Attempt> = Vec::new();
        for candidate in self.places.candidates(path, build_id) {
            let outcome = candidate.and_then(|source| {
                let place = source.path.clone();
                let source = match build_id {
                    Some(id) => source.check_build(id),
                    None => Ok(source),
                };
                let image = source.and_then(|source| self.load(source, path));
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

    pub fn load(&self, source: BinaryFile, recorded: &str) -> Result<Arc<Image>, Unusable> {
        let key = (source.headers.build_id)
            .map_or_else(|| ImageKey::Path(source.path.clone()), ImageKey::Build);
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
