//! One tar file with a capture and all the code that it needs. It is read in place.
//!
//! | Member | Holds |
//! |---|---|
//! | `trace-archive.json` | The version, and the options that the capture must be read with. |
//! | `capture` | The perf.data file or raw dump, or a folder with the snapshot or perf's directory. |
//! | `symfs/` | The binaries and their debug files, as `--symfs` takes them. |
//! | `images/N/` | Code that no mapping names. |

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::input::InputKind;
use super::{Capture, Error, Input, Options, Raw, snapshot};
use crate::file::{Bytes, Folder};
use crate::image::{Binary, Given, is_hex};

const MANIFEST: &str = "trace-archive.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    raw: Option<Raw>,
    images: Vec<ArchivedImage>,
}

#[derive(Serialize, Deserialize, PartialEq)]
struct ArchivedImage {
    file: String,
    address: Option<u64>,
    /// Set for a memory dump that would pass for an ELF or HEX file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    flat: bool,
}

pub(super) fn is_tar(bytes: &[u8]) -> bool {
    bytes.get(257..262) == Some(b"ustar")
}

pub(super) fn is_bundle(folder: &Folder) -> bool {
    folder.has(MANIFEST)
}

pub(super) fn open(path: &Path, folder: &Folder, options: &Options) -> Result<Input, Error> {
    let manifest = manifest(folder).map_err(|it| Error::description(path.join(MANIFEST), it))?;
    let mut images = options.images.for_capture(Some(folder.join("symfs")));
    for ArchivedImage { file, address, flat } in manifest.images {
        let path = folder.locate(&file).map_err(|error| {
            Error::description(
                path.join(MANIFEST),
                format!("{file}: {error}; make the archive again"),
            )
        })?;
        match address.filter(|_| flat) {
            Some(address) => images.give_flat(path, address, folder.open(file))?,
            None => images.give(Given { path, address }, folder.open(file))?,
        }
    }
    let content = match folder.open("capture") {
        Ok(bytes) => InputKind::of_file(bytes, options.raw.clone().or(manifest.raw)),
        Err(_) => InputKind::of_folder(folder.join("capture")),
    };
    Ok(Input {
        path: path.into(),
        content: content.map_err(|problem| Error::new(path, problem))?,
        images,
    })
}

fn manifest(folder: &Folder) -> Result<Manifest, String> {
    let bytes = folder.open(MANIFEST).map_err(|error| error.to_string())?;
    let json: serde_json::Value = serde_json::from_slice(&bytes).map_err(|it| it.to_string())?;
    if json["version"] != VERSION {
        let found = &json["version"];
        return Err(format!("the archive's version is {found}, not {VERSION}; use a newer trace"));
    }
    serde_json::from_value(json).map_err(|error| error.to_string())
}

/// The members of an archive that is about to be written.
pub struct Members {
    manifest: Manifest,
    members: BTreeMap<PathBuf, Bytes>,
}

impl Members {
    /// Gathers `input` and whatever can be found of the code of `capture`, which was read from it.
    pub fn gather(input: &Input, capture: &Capture) -> Result<Self, Error> {
        let mut archive = Self {
            manifest: Manifest { version: VERSION, raw: None, images: Vec::new() },
            members: BTreeMap::new(),
        };
        match &input.content {
            InputKind::Perf(bytes) => _ = archive.members.insert("capture".into(), bytes.clone()),
            InputKind::Raw(bytes, raw) => {
                archive.members.insert("capture".into(), bytes.clone());
                archive.manifest.raw = Some(raw.clone());
            }
            InputKind::PerfFolder(folder) => {
                let names = folder.names().map_err(|error| Error::new(folder.path(), error))?;
                let data = names.into_iter().filter(|it| it == "data" || it.starts_with("data."));
                let kernel = ["kcore", "kallsyms", "modules"].map(|it| format!("kcore_dir/{it}"));
                archive.add_capture(folder, data.chain(kernel));
            }
            InputKind::Snapshot(folder) => {
                archive.add_capture(folder, snapshot::files(folder, &input.images)?);
            }
        }
        let mut binaries = capture.system.binaries();
        binaries.extend(
            input
                .images
                .given_kernel()
                .filter(|it| !binaries.iter().any(|other| Arc::ptr_eq(it, other))),
        );
        let symfs = Binary::symfs(&binaries).into_iter();
        archive.members.extend(symfs.map(|(path, bytes)| (Path::new("symfs").join(path), bytes)));
        let others = input.images.other_files().into_iter();
        let place = |(path, bytes)| Some((Folder::new("symfs").locate(path).ok()?, bytes));
        archive.members.extend(others.filter_map(place));
        archive.add_placed(input);
        Ok(archive)
    }

    /// A file that is lacking was already reported, or not needed, when the capture was read.
    fn add_capture(&mut self, folder: &Folder, names: impl IntoIterator<Item = String>) {
        let members = names.into_iter().filter_map(|name| {
            Some((Folder::new("capture").locate(&name).ok()?, folder.open(&name).ok()?))
        });
        self.members.extend(members);
    }

    fn add_placed(&mut self, input: &Input) {
        let passes_for_other = |file: &[u8]| file.starts_with(&object::elf::ELFMAG) || is_hex(file);
        let mut images = Vec::new();
        for (index, placement) in input.images.placed().into_iter().enumerate() {
            let image = placement.image;
            let number =
                images.iter().position(|it| Arc::ptr_eq(it, &image)).unwrap_or(images.len());
            let name = image.path().file_name().unwrap_or_default().to_string_lossy();
            let into = image.address(placement.offset).unwrap_or(0).wrapping_sub(image.base());
            let fixed = index < input.images.fixed().len();
            let placed = ArchivedImage {
                file: format!("images/{number}/{name}"),
                address: fixed.then_some(placement.start.wrapping_sub(into)),
                flat: image.is_flat()
                    && image.code().bytes() == &**image.file()
                    && passes_for_other(image.file()),
            };
            if number == images.len() {
                self.members.insert((&placed.file).into(), image.file().clone());
                images.push(image);
            }
            if self.manifest.images.last() != Some(&placed) {
                self.manifest.images.push(placed);
            }
        }
    }

    /// The bytes in its members.
    pub fn size(&self) -> u64 {
        self.members.values().map(|bytes| bytes.len() as u64).sum()
    }

    /// The same members always give the same bytes.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut tar = tar::Builder::new(out);
        let manifest = Bytes::from(serde_json::to_vec_pretty(&self.manifest)?);
        let members = self.members.iter().map(|(path, bytes)| (path.as_path(), bytes));
        for (path, bytes) in [(Path::new(MANIFEST), &manifest)].into_iter().chain(members) {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            header.set_entry_type(tar::EntryType::Regular);
            tar.append_data(&mut header, path, &**bytes)?;
            bytes.release();
        }
        tar.into_inner()?.flush()
    }
}
