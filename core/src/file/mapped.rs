//! Files mapped into memory, within the system's limit on their number.

use std::fs::{self, File};
use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::Mmap;

static COUNT: AtomicUsize = AtomicUsize::new(0);

/// At that limit allocation fails, which aborts the process. So it must never be reached.
static LIMIT: LazyLock<usize> = LazyLock::new(|| {
    const LINUX_DEFAULT: usize = 65_530;
    let text = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    text.trim().parse().unwrap_or(if cfg!(target_os = "linux") {
        LINUX_DEFAULT
    } else {
        usize::MAX
    })
});

/// So few fit on any system, and most runs need no more.
const FEW: usize = 256;

pub(super) struct MappedFile(pub Mmap);

impl MappedFile {
    #[allow(unsafe_code)]
    pub fn new(file: &File) -> io::Result<Self> {
        let count = COUNT.load(Ordering::Relaxed);
        // A binary's table of blocks may take a second mapping, and threads and the heap need some.
        if count >= FEW && count >= *LIMIT / 16 * 7 {
            let text = format!(
                "{count} files are mapped already, which is all that vm.max_map_count={} leaves \
                 room for; raise it with sysctl, or decode fewer captures at a time",
                *LIMIT
            );
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, text));
        }
        // SAFETY: the mapping is read-only. As with any tool that maps its input, the file must
        // not be rewritten while it is being read; `Inputs::check` tells if it was.
        let map = unsafe { Mmap::map(file)? };
        COUNT.fetch_add(1, Ordering::Relaxed);
        Ok(Self(map))
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}
