//! A file that a capture names, which is looked for when its code is first needed.

use std::sync::{Arc, OnceLock};

use super::finder::Finder;
use super::kernel_names::KernelNames;
use super::path::PathKind;
use super::{Attempt, BuildId, Image, Missing, Symbol};
use crate::file::Folder;

type Found = OnceLock<Result<Arc<Image>, Missing>>;

/// A file that a capture names, found or not.
pub struct Binary {
    path: String,
    build_id: Option<BuildId>,
    /// `None` if there is nothing to search for.
    finder: Option<Finder>,
    image: Found,
    /// For a part of the kernel: its names if it is not found, and the address of its offset 0.
    names: OnceLock<(Arc<KernelNames>, u64)>,
}

impl Binary {
    fn new(
        path: &str,
        build_id: Option<BuildId>,
        finder: Option<Finder>,
        image: Found,
    ) -> Arc<Self> {
        Arc::new(Self { path: path.into(), build_id, finder, image, names: OnceLock::new() })
    }

    pub(super) fn recorded(path: &str, build_id: Option<BuildId>, finder: &Finder) -> Arc<Self> {
        Self::new(path, build_id, Some(finder.clone()), OnceLock::new())
    }

    /// An image that no capture names, such as one from `--image`, under its own path.
    pub fn of(image: Arc<Image>) -> Arc<Self> {
        Self::new(&image.path().to_string_lossy(), image.build_id(), None, Ok(image.clone()).into())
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
        Self::new(name, None, None, image.into())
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
