//! Libraries inside an APK. Android maps them in place, so they are stored uncompressed.
//! `base.apk!/lib/arm64-v8a/libgame.so` names one.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use rawzip::{
    CompressionMethod, ZipArchive, ZipArchiveEntryWayfinder, ZipFileHeaderRecord, ZipSliceArchive,
};

use crate::file::Bytes;

pub(super) const SEPARATOR: &str = "!/";

/// Android's linker takes libraries from a zip file of any name, but these are the usual ones.
pub(super) fn is_apk(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "apk" || it == "jar" || it == "zip")
}

/// Opens the file `path` or, if there is none, the member of an APK that it names.
pub(super) fn open(path: &Path, open: impl Fn(&Path) -> io::Result<Bytes>) -> io::Result<Bytes> {
    open(path).or_else(|error| {
        let (apk, name) = path.to_str().and_then(|it| it.split_once(SEPARATOR)).ok_or(error)?;
        let apk = Apk::new(open(apk.as_ref())?)?;
        let member = apk.members().find(|it| it.file_path().as_ref() == name.as_bytes());
        Ok(apk.content(stored(&member.ok_or(io::ErrorKind::NotFound)?))?.1)
    })
}

/// Whether there is a file, or a member of an APK, at `path`.
pub(crate) fn exists(path: &Path) -> bool {
    path.exists() || open(path, Bytes::peek).is_ok()
}

pub(super) struct Apk {
    zip: ZipSliceArchive<Bytes>,
    /// The members by their headers' offsets, with their names.
    in_order: OnceLock<Vec<(u64, String, Stored)>>,
}

/// What leads to a member's bytes, unless they are compressed.
type Stored = Option<ZipArchiveEntryWayfinder>;

impl Apk {
    pub fn new(bytes: Bytes) -> io::Result<Self> {
        Ok(Self { zip: ZipArchive::from_slice(bytes).map_err(damaged)?, in_order: OnceLock::new() })
    }

    pub fn file(&self) -> &Bytes {
        self.zip.get_ref()
    }

    /// The names and bytes of those that can be mapped.
    pub fn libraries(&self) -> impl Iterator<Item = (String, Bytes)> {
        let libraries = self.members().filter(|it| it.file_path().as_ref().ends_with(b".so"));
        libraries.filter_map(|it| Some((name(&it), self.content(stored(&it)).ok()?.1)))
    }

    /// The name of the member that holds the byte at `offset`, and where in the member that is.
    pub fn member_at(&self, offset: u64) -> Option<(String, u64)> {
        let all = self.in_order.get_or_init(|| {
            let members =
                self.members().map(|it| (it.local_header_offset(), name(&it), stored(&it)));
            let mut all: Vec<_> = members.collect();
            all.sort_by_cached_key(|it| it.0);
            all
        });
        let (_, name, member) = all[..all.partition_point(|it| it.0 <= offset)].last()?;
        let (start, bytes) = self.content(*member).ok()?;
        let within = offset.checked_sub(start).filter(|&it| it < bytes.len() as u64)?;
        Some((name.clone(), within))
    }

    fn members(&self) -> impl Iterator<Item = ZipFileHeaderRecord<'_>> {
        self.zip.entries().map_while(Result::ok)
    }

    /// Where a member's bytes start, and those bytes.
    fn content(&self, member: Stored) -> io::Result<(u64, Bytes)> {
        let Some(wayfinder) = member else {
            return Err(io::Error::other(
                "compressed in the APK; unzip it, and give it with --image",
            ));
        };
        let entry = self.zip.get_entry(wayfinder).map_err(damaged)?;
        let (start, end) = entry.compressed_data_range();
        Ok((start, self.file().slice(start as usize..end as usize)))
    }
}

fn name(member: &ZipFileHeaderRecord) -> String {
    String::from_utf8_lossy(member.file_path().as_ref()).into_owned()
}

fn stored(member: &ZipFileHeaderRecord) -> Stored {
    (member.compression_method() == CompressionMethod::STORE).then(|| member.wayfinder())
}

fn damaged(error: rawzip::Error) -> io::Error {
    io::Error::other(format!("in a damaged APK ({error})"))
}
