//! Keeps the files that traced processes map, as those processes see them.
//!
//! In a container a path means another file than it does here, or none, and only while the process
//! lives can the right one be reached. So each is opened at once, and copied in the background.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use super::binary::{BinaryData, Version};
use crate::file::printable;
use crate::image::{BuildId, cache};
use crate::perfdata::{BuildIdRecord, Features, FileIdentity, Mmap, misc};
use crate::record::Warning;
use crate::record::system::procfs::{Maps, paths_to};

const VDSO: &[u8] = b"[vdso]";
/// How many files that could not be kept are named.
const UNKEPT_NAMED: usize = 10;

/// What tells the files at one path apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum FileKey {
    BuildId(Option<BuildId>),
    Inode(u32, u32, u64),
    /// A 32-bit process has another vDSO than a 64-bit one.
    Vdso {
        narrow: bool,
    },
}

/// A file that was opened.
struct OpenedFile {
    id: Option<BuildId>,
    version: Option<Version>,
}

#[derive(Default)]
pub struct Binaries {
    known: HashMap<(Vec<u8>, FileKey), OpenedFile>,
    /// What the BUILD_ID feature lists, under its `cpumode`: the first build seen at each path.
    listed: BTreeMap<Vec<u8>, (u16, BuildId)>,
    unkept: BTreeMap<Vec<u8>, &'static str>,
    copier: Option<Copier>,
}

struct Copier {
    cache: PathBuf,
    queue: Sender<(Vec<u8>, BuildId, BinaryData)>,
    /// It gives the paths that were rewritten too soon, and the first failure of the cache.
    thread: JoinHandle<(Vec<Vec<u8>>, io::Result<()>)>,
}

impl Copier {
    fn start(cache: PathBuf) -> Self {
        let (queue, binaries) = channel::<(Vec<u8>, BuildId, BinaryData)>();
        let folder = cache.clone();
        let thread = thread::spawn(move || {
            let (mut rewritten, mut result) = (Vec::new(), Ok(()));
            for (path, id, binary) in binaries {
                let mut is_same = true;
                let added = cache::add_with(&folder, &String::from_utf8_lossy(&path), id, |copy| {
                    is_same = binary.copy_to(copy)? && BuildId::of_file(copy) == Some(id);
                    is_same.then_some(()).ok_or(io::ErrorKind::InvalidData.into())
                });
                match is_same {
                    true => result = result.and(added),
                    false => rewritten.push(path),
                }
            }
            (rewritten, result)
        });
        Self { cache, queue, thread }
    }
}

impl Binaries {
    pub fn new(cache: Option<PathBuf>) -> Self {
        Self { copier: cache.map(Copier::start), ..Self::default() }
    }

    /// Keeps the file behind `mmap`, and gives its build id.
    pub fn keep(&mut self, mmap: &Mmap) -> Option<BuildId> {
        let key = match mmap.identity {
            _ if mmap.path == VDSO => FileKey::Vdso { narrow: mmap.start <= u32::MAX.into() },
            FileIdentity::BuildId(id) => FileKey::BuildId(BuildId::new(id)),
            FileIdentity::Inode { inode: 0, .. } => return None,
            FileIdentity::Inode { major, minor, inode, .. } => FileKey::Inode(major, minor, inode),
        };
        let key = (mmap.path.to_vec(), key);
        if let Some(&OpenedFile { id, version }) = self.known.get(&key)
            && !was_rewritten(mmap, key.1, version)
        {
            return id;
        }
        let binary = match key.1 {
            FileKey::Vdso { narrow } if narrow != (usize::BITS == 32) => {
                BinaryData::from_memory(mmap)
            }
            FileKey::Vdso { .. } => own_vdso(),
            _ => paths_to(mmap).find_map(|path| open_if(&path, key.1)),
        };
        let id = match (&binary, key.1) {
            (_, FileKey::BuildId(id)) => id,
            (binary, _) => binary.as_ref().and_then(BinaryData::build_id),
        };
        self.list(misc::USER, mmap.path, id);
        let Some(binary) = binary else {
            // Another process may yet lead to it.
            let problem = "it is unreadable, or was gone or rewritten before it could be opened";
            self.unkept.insert(key.0, problem);
            return id;
        };
        self.unkept.remove(mmap.path);
        let here = || open_if(Path::new(OsStr::from_bytes(mmap.path)), key.1);
        if id.is_none() && binary.is_elf_file() && here().is_none() {
            let problem = "it has no build id, and its path here is not the same file";
            self.unkept.insert(mmap.path.to_vec(), problem);
        }
        self.known.insert(key, OpenedFile { id, version: binary.metadata().map(Version::of) });
        if let Some((copier, id)) = self.copier.as_ref().zip(id) {
            // The thread ends only when the queue is dropped.
            let _ = copier.queue.send((mmap.path.to_vec(), id, binary));
        }
        id
    }

    /// Lists a build id in the file, without keeping anything.
    pub fn list(&mut self, cpumode: u16, path: &[u8], id: Option<BuildId>) {
        if let Some(id) = id {
            self.listed.entry(path.to_vec()).or_insert((cpumode, id));
        }
    }

    pub fn add_to(&self, features: &mut Features) {
        for (path, &(cpumode, id)) in &self.listed {
            let id = id.as_bytes();
            features.add_build_id(BuildIdRecord { cpumode, id, path });
        }
    }

    /// Waits for the copies.
    pub fn finish(mut self, warn: &mut dyn FnMut(Warning)) {
        let Some(Copier { cache, queue, thread }) = self.copier else {
            return;
        };
        drop(queue);
        let (rewritten, result) = thread.join().unwrap_or((Vec::new(), Ok(())));
        let problem = "it was rewritten before it could be copied";
        self.unkept.extend(rewritten.into_iter().map(|path| (path, problem)));
        if let Err(error) = result {
            let problem = error.to_string();
            warn(Warning::CacheFailed { cache, problem });
        }
        let others = self.unkept.len().saturating_sub(UNKEPT_NAMED);
        let others =
            (others > 0).then(|| (format!("{others} more files").into(), "the same causes"));
        for (path, problem) in self.unkept.into_iter().take(UNKEPT_NAMED).chain(others) {
            warn(Warning::NotKept {
                path: printable(&String::from_utf8_lossy(&path)),
                problem: problem.into(),
            });
        }
    }
}

/// The file at `path`, if it is the one that `key` describes.
fn open_if(path: &Path, key: FileKey) -> Option<BinaryData> {
    BinaryData::open(path).filter(|binary| match key {
        FileKey::BuildId(id) => binary.build_id() == id,
        // Overlay and btrfs file systems give `stat` another device than they give a mapping.
        FileKey::Inode(_, _, inode) => binary.metadata().is_some_and(|it| it.ino() == inode),
        FileKey::Vdso { .. } => false,
    })
}

/// Whether a file that is known only by its inode has become another build since `version`.
fn was_rewritten(mmap: &Mmap, key: FileKey, version: Option<Version>) -> bool {
    let FileKey::Inode(_, _, inode) = key else {
        return false;
    };
    let now =
        paths_to(mmap).find_map(|path| fs::metadata(path).ok().filter(|it| it.ino() == inode));
    now.is_some_and(|now| Some(Version::of(&now)) != version)
}

fn own_vdso() -> Option<BinaryData> {
    let maps = Maps::of(std::process::id())?;
    let vdso = maps.code().find(|mmap| mmap.path == VDSO)?;
    BinaryData::from_memory(&vdso)
}
