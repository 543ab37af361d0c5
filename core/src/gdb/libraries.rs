//! The binaries that GDB is told of. The program is one of them, so that one mechanism places all.

use std::fs;
use std::io;
use std::ops::Range;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use object::{Object, ObjectKind, ObjectSection, SectionKind};

use super::connection::xml_text;
use crate::image::{Image, file_name};
use crate::sideband::Mapping;

/// An ELF file at the addresses where it ran.
struct Library {
    image: Arc<Image>,
    /// What the loader added to each of the file's addresses.
    bias: u64,
    /// Of its mapped code.
    addresses: Range<u64>,
    /// Where GDB finds it.
    path: String,
}

pub struct Libraries {
    /// For the files that are not on disk by themselves, as those of an archive.
    folder: PathBuf,
    copies: Vec<(Arc<Image>, String)>,
    loaded: Vec<Library>,
}

impl Libraries {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), copies: Vec::new(), loaded: Vec::new() }
    }

    /// Puts a mapping's file in place of those at its addresses.
    pub fn load(&mut self, mapping: &Mapping) -> io::Result<()> {
        let placed = placement(mapping);
        let is_same = |it: &Library| {
            placed.is_some_and(|(image, bias)| Arc::ptr_eq(image, &it.image) && bias == it.bias)
        };
        let Range { start, end } = mapping.addresses;
        self.loaded
            .retain(|it| is_same(it) || it.addresses.end <= start || end <= it.addresses.start);
        if let Some(known) = self.loaded.iter_mut().find(|it| is_same(it)) {
            known.addresses = start.min(known.addresses.start)..end.max(known.addresses.end);
        } else if let Some((image, bias)) = placed {
            let path = self.path_of(image, mapping.binary.path())?;
            self.loaded.push(Library { image: image.clone(), bias, addresses: start..end, path });
        }
        Ok(())
    }

    /// Whether GDB takes `address` for part of another file than the one that `mapping` holds.
    pub fn mistakes(&self, address: u64, mapping: &Mapping) -> bool {
        let image = mapping.binary.image().ok();
        self.at(address).is_some_and(|it| image.is_none_or(|image| !Arc::ptr_eq(image, &it.image)))
    }

    pub fn is_in_plt(&self, address: u64) -> bool {
        self.is_in_section(address, |it| matches!(it.name(), Ok(".plt" | ".plt.got" | ".plt.sec")))
    }

    /// Firmware may have its variables in one segment with its code.
    pub fn is_writable(&self, address: u64) -> bool {
        use SectionKind::{Data, UninitializedData};
        self.is_in_section(address, |it| matches!(it.kind(), Data | UninitializedData))
    }

    /// The protocol's list of libraries.
    pub fn xml(&self) -> String {
        let entry = |Library { image, bias, path, .. }: &Library| {
            let (name, base) = (xml_text(path), image.base().wrapping_add(*bias));
            format!(r#"<library name="{name}"><segment address="{base:#x}"/></library>"#)
        };
        let entries: String = self.loaded.iter().map(entry).collect();
        format!("<library-list>{entries}</library-list>")
    }

    fn at(&self, address: u64) -> Option<&Library> {
        self.loaded.iter().find(|it| it.addresses.contains(&address))
    }

    fn is_in_section(&self, address: u64, is_wanted: fn(&object::Section) -> bool) -> bool {
        self.at(address).is_some_and(|Library { image, bias, .. }| {
            let holds = |it: &object::Section| {
                address.wrapping_sub(*bias).wrapping_sub(it.address()) < it.size()
            };
            let file = object::File::parse(&**image.file());
            file.is_ok_and(|file| file.sections().any(|it| holds(&it) && is_wanted(&it)))
        })
    }

    /// The file itself if GDB can open it and print its name, and else a copy with a plain name.
    fn path_of(&mut self, image: &Arc<Image>, recorded: &str) -> io::Result<String> {
        if let Some((_, path)) = self.copies.iter().find(|it| Arc::ptr_eq(&it.0, image)) {
            return Ok(path.clone());
        }
        if let Some((id, debug_file)) = image.build_id().zip(image.separate_debug_file()) {
            let (first, rest) = id.as_bytes().split_at(1);
            let folder = self.folder.join(".build-id").join(hex::encode(first));
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(hex::encode(rest) + ".debug"), &*debug_file)?;
        }
        let is_whole = fs::metadata(image.path())
            .is_ok_and(|it| it.is_file() && it.len() == image.file().len() as u64);
        let own = path::absolute(image.path())?.into_os_string().into_string().ok();
        let path = match own.filter(|it| is_whole && *it == crate::printable(it)) {
            Some(path) => path,
            None => {
                let is_plain = |it: &char| it.is_ascii_alphanumeric() || "._+-".contains(*it);
                let name: String = file_name(recorded).chars().filter(is_plain).take(100).collect();
                let path = self.folder.join(format!("{}-{name}", self.copies.len()));
                fs::write(&path, &**image.file())?;
                path.to_string_lossy().into()
            }
        };
        self.copies.push((image.clone(), path.clone()));
        Ok(path)
    }
}

/// The image and its bias, if it is a program or a shared library, and was found.
fn placement(mapping: &Mapping) -> Option<(&Arc<Image>, u64)> {
    let image = mapping.binary.image().ok()?;
    // A memory dump is for no machine in particular, even if it begins as an ELF file does.
    let file = object::File::parse(&**image.file()).ok().filter(|_| !image.is_for(&[]))?;
    let code = image.executable().iter().find(|it| it.end > mapping.offset)?;
    let offset = code.start.max(mapping.offset);
    let address = mapping.addresses.start.wrapping_add(offset - mapping.offset);
    matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic)
        .then_some((image, address.wrapping_sub(image.address(offset)?)))
}

/// The code that `mapping` holds from `address` on.
pub fn code(mapping: &Mapping, address: u64) -> Option<&[u8]> {
    let image = mapping.binary.image().ok()?;
    let offset = mapping.offset.checked_add(address - mapping.addresses.start)?;
    let segment = image.executable().iter().find(|it| it.contains(&offset))?;
    let end = segment.end.min(offset.saturating_add(mapping.addresses.end - address));
    image.code().bytes().get(offset as usize..end as usize)
}

/// Whether it is that of glibc, musl or Android.
pub fn is_dynamic_linker(mapping: &Mapping) -> bool {
    let name = file_name(mapping.binary.path());
    name.starts_with("ld-") || name.starts_with("ld.so") || matches!(name, "linker" | "linker64")
}
