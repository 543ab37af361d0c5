//! Keeps the files that traced processes map, as those processes see them.
//!
//! In a container a path means another file than it does here, or none, and only while the process
//! lives can the right one be reached. So each is opened at once, and copied in the background.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};

use crate::file::{Bytes, printable};
use crate::image::{BuildId, cache};
use crate::perfdata::{self, Features, FileIdentity, Mmap, misc};
use crate::record::Warning;
use crate::record::system::procfs::{Maps, paths_to};

const VDSO: &[u8] = b"[vdso]";
/// How many files that could not be kept are named.
const UNKEPT_NAMED: usize = 10;

/// What tells the files at one path apart.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    BuildId(Option<BuildId>),
    Inode(u32, u32, u64),
    /// A 32-bit process has another vDSO than a 64-bit one.
    Vdso {
        narrow: bool,
    },
}

#[derive(Default)]
pub struct Binaries {
    /// The build id, if it has one, of each file that was reached.
    known: HashMap<(Vec<u8>, Key), Option<BuildId>>,
    /// What the BUILD_ID feature lists, under its `cpumode`: the first build seen at each path.
    listed: BTreeMap<Vec<u8>, (u16, BuildId)>,
    unkept: BTreeMap<Vec<u8>, &'static str>,
    copier: Option<Copier>,
}

struct Copier {
    cache: PathBuf,
    queue: Sender<(String, Bytes)>,
    thread: JoinHandle<io::Result<()>>,
}

impl Binaries {
    pub fn new(cache: Option<PathBuf>) -> Self {
        let copier = cache.map(|cache| {
            let (queue, files) = channel::<(String, Bytes)>();
            let folder = cache.clone();
            let thread = thread::spawn(move || {
                let mut result = Ok(());
                for (path, bytes) in files {
                    result = result.and(cache::add(&folder, &path, &bytes).map(drop));
                }
                result
            });
            Copier { cache, queue, thread }
        });
        Self { copier, ..Self::default() }
    }

    /// Keeps the file behind `mmap`, and gives its build id.
    pub fn keep(&mut self, mmap: &Mmap) -> Option<BuildId> {
        let key = match mmap.identity {
            _ if mmap.path == VDSO => Key::Vdso { narrow: mmap.start <= u32::MAX.into() },
            FileIdentity::BuildId(id) => Key::BuildId(BuildId::new(id)),
            FileIdentity::Inode { inode: 0, .. } => return None,
            FileIdentity::Inode { major, minor, inode, .. } => Key::Inode(major, minor, inode),
        };
        let key = (mmap.path.to_vec(), key);
        if let Some(&id) = self.known.get(&key) {
            return id;
        }
        let bytes = match key.1 {
            Key::Vdso { narrow } if narrow != (usize::BITS == 32) => read_memory(mmap),
            Key::Vdso { .. } => own_vdso(),
            _ => paths_to(mmap).find_map(|path| open_if(&path, key.1)),
        };
        let id = match (&bytes, key.1) {
            (_, Key::BuildId(id)) => id,
            (bytes, _) => bytes.as_deref().and_then(BuildId::of),
        };
        self.list(misc::USER, mmap.path, id);
        let Some(bytes) = bytes else {
            // Another process may yet lead to it.
            let problem = "it is unreadable, or was gone before it could be opened";
            self.unkept.insert(key.0, problem);
            return id;
        };
        self.unkept.remove(mmap.path);
        let here = || open_if(Path::new(OsStr::from_bytes(mmap.path)), key.1);
        if id.is_none() && bytes.starts_with(b"\x7fELF") && here().is_none() {
            let problem = "it has no build id, and its path here is not the same file";
            self.unkept.insert(mmap.path.to_vec(), problem);
        }
        if let Some(copier) = self.copier.as_ref().filter(|_| id.is_some()) {
            // The thread ends only when the queue is dropped.
            let _ = (copier.queue).send((String::from_utf8_lossy(mmap.path).into(), bytes));
        }
        self.known.insert(key, id);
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
            features.add_build_id(perfdata::BuildId { cpumode, id, path });
        }
    }

    /// Waits for the copies.
    pub fn finish(self, warn: &mut dyn FnMut(Warning)) {
        let Some(Copier { cache, queue, thread }) = self.copier else {
            return;
        };
        drop(queue);
        if let Ok(Err(error)) = thread.join() {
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
fn open_if(path: &Path, key: Key) -> Option<Bytes> {
    // Opening a device or a pipe could have effects, or never return.
    fs::metadata(path).ok().filter(|it| it.is_file())?;
    let file = (File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)).ok()?;
    let bytes = Bytes::map(&file).ok()?;
    let is_it = match key {
        Key::BuildId(id) => BuildId::of(&bytes) == id,
        // Overlay and btrfs file systems give `stat` another device than they give a mapping.
        Key::Inode(_, _, inode) => file.metadata().ok()?.ino() == inode,
        Key::Vdso { .. } => false,
    };
    is_it.then_some(bytes)
}

fn read_memory(mmap: &Mmap) -> Option<Bytes> {
    let mut bytes = vec![0; usize::try_from(mmap.len).ok()?];
    let memory = File::open(format!("/proc/{}/mem", mmap.tid)).ok()?;
    memory.read_exact_at(&mut bytes, mmap.start).ok()?;
    Some(bytes.into())
}

fn own_vdso() -> Option<Bytes> {
    let maps = Maps::of(std::process::id())?;
    let vdso = maps.code().find(|mmap| mmap.path == VDSO)?;
    read_memory(&vdso)
}
