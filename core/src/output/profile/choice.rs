//! Finds the binary that a profile is to be of, or says why there can be none.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use super::Counts;
use super::counted::{Counted, Identity};
use crate::file::printable;
use crate::image::{self, Binary, BuildId, Given, Image, Images, Search};
use crate::{Error, ErrorKind};

const MAX_LISTED: usize = 10;

/// A binary's counts, and its file if that is at hand.
pub type Chosen<'a> = (&'a Counted, Option<Arc<Image>>);

/// Why there is no profile.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The binary that was named cannot be read.
    #[error(transparent)]
    Binary(#[from] image::Error),
    /// The binary ran, but its file was not found.
    #[error("the binary ran, but its trace could not be followed: {0}")]
    Lacking(String),
    /// None of the binary's branches are in the trace.
    #[error(
        "{binary} never ran in the trace, or took no branch within itself; trace a run of this \
         very build, or give --binary one of those that ran:{others}"
    )]
    NeverRan {
        /// The one that was asked for.
        binary: String,
        /// A line for each of the busiest.
        others: String,
    },
    /// Several binaries may be meant; there is a line for each.
    #[error(
        "the profile could be of several binaries; give --binary the file or build id of one:{0}"
    )]
    Several(String),
    /// The flow has no branch at all.
    #[error("the trace holds no branch within any binary; trace for longer, or select more of it")]
    NoBranches,
    /// The format depends on the layout of this binary's file.
    #[error("AutoFDO counts by places in the file of {0}; give that file with --binary")]
    NeedsLayout(String),
    /// Saved counts have neither code nor names.
    #[error("the file of {0} was not found; say where it is with --symfs or --image")]
    NeedsFile(String),
    /// The binary lacks what leads from its code to its source.
    #[error("{0}")]
    Source(String),
}

impl Refusal {
    pub(super) fn error(self) -> Error {
        match self {
            Self::Binary(_) => Error::input(self),
            _ => Error::new(ErrorKind::Unavailable, self),
        }
    }
}

impl Counts {
    /// The counts of `binary`, or else of the traced program.
    pub(super) fn choose(&self, binary: Option<&Path>) -> Result<Chosen<'_>, Refusal> {
        let mut meant = self.meant(binary)?;
        if meant.len() == 1 { Ok(meant.remove(0)) } else { Err(several(meant)) }
    }

    /// Likewise, of every build that has its file name.
    pub(super) fn choose_builds(&self, binary: Option<&Path>) -> Result<Vec<Chosen<'_>>, Refusal> {
        let meant = self.meant(binary)?;
        let name = image::file_name(&meant[0].0.path);
        let is_one = meant.iter().all(|(counted, _)| image::file_name(&counted.path) == name);
        if is_one { Ok(meant) } else { Err(several(meant)) }
    }

    /// There is at least one.
    fn meant(&self, binary: Option<&Path>) -> Result<Vec<Chosen<'_>>, Refusal> {
        let Some(path) = binary else {
            let lacking = self.lacking(|_, is_program| is_program);
            return self.those(|counted| counted.is_program, "the traced program".into(), lacking);
        };
        let name = printable(&path.to_string_lossy());
        let id = path.to_str().and_then(|it| BuildId::new(&hex::decode(it).ok()?));
        let is_named = |recorded: &str, build_id: Option<BuildId>| {
            Path::new(recorded).ends_with(path) || id.is_some() && build_id == id
        };
        let is_meant = |counted: &Counted| is_named(&counted.path, counted.build_id());
        let lacking = self.lacking(|binary, _| is_named(binary.path(), binary.build_id()));
        if !image::exists(path) && (lacking.is_some() || self.ran().next().is_some()) {
            let name = format!("{name} is no file here, and a binary of that name or build id");
            return self.those(is_meant, name, lacking);
        }
        let has_piece = |it: &Counted| it.image.as_ref().is_some_and(|it| it.is_dump_of(path));
        if self.ran().any(has_piece) {
            return self.those(has_piece, name, None);
        }
        let image = open(path)?;
        let identity = Identity::of(&image);
        let lacking = self.lacking(|binary, _| match binary.build_id() {
            None => Path::new(binary.path()).file_name() == path.file_name(),
            recorded => recorded == image.build_id(),
        });
        let name = format!("{name} ({identity})");
        let (counted, _) = self.those(|counted| counted.identity == identity, name, lacking)?[0];
        Ok(vec![(counted, Some(image))])
    }

    pub(super) fn ran(&self) -> impl Iterator<Item = &Counted> {
        self.binaries.values().filter(|counted| !counted.is_empty())
    }

    fn lacking(&self, is_meant: impl Fn(&Binary, bool) -> bool) -> Option<Refusal> {
        let (binary, _) = self.lacking.iter().find(|(it, is_program)| is_meant(it, *is_program))?;
        Some(Refusal::Lacking(binary.image().err()?.to_string()))
    }

    fn those(
        &self,
        is_meant: impl Fn(&Counted) -> bool,
        binary: String,
        lacking: Option<Refusal>,
    ) -> Result<Vec<Chosen<'_>>, Refusal> {
        let meant: Vec<_> = self.ran().filter(|counted| is_meant(counted)).collect();
        match (&meant[..], lacking) {
            ([], Some(lacking)) => Err(lacking),
            ([], None) if self.ran().next().is_none() => Err(Refusal::NoBranches),
            ([], None) => Err(Refusal::NeverRan { binary, others: list(self.ran().collect()) }),
            _ => Ok(meant.into_iter().map(|counted| (counted, counted.image.clone())).collect()),
        }
    }
}

/// Opens an ELF file or a flat dump as `--image` does. Where that places it does not matter.
fn open(path: &Path) -> Result<Arc<Image>, image::Error> {
    let given = Given { path: path.into(), address: Some(0) };
    let images = Images::new(Search { images: vec![given], ..Search::default() })?;
    Ok(images.fixed()[0].image.clone())
}

fn several(meant: Vec<Chosen>) -> Refusal {
    Refusal::Several(list(meant.into_iter().map(|(counted, _)| counted).collect()))
}

fn list(mut binaries: Vec<&Counted>) -> String {
    binaries.sort_by_cached_key(|counted| Reverse(counted.taken()));
    let line = |counted: &&Counted| format!("\n  {counted}: {} branches", counted.taken());
    let lines: String = binaries.iter().take(MAX_LISTED).map(line).collect();
    match binaries.len().saturating_sub(MAX_LISTED) {
        0 => lines,
        more => format!("{lines}\n  and {more} more"),
    }
}
