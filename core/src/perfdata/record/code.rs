//! Records about code.

use super::{kind, misc};
use crate::perfdata::NONE;
use crate::perfdata::bytes::{Fields, Put};

/// The format has room for no more of a build id.
const MAX_BUILD_ID: usize = 20;

/// A file, or anonymous memory, was mapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mmap<'a> {
    /// [`misc::USER`] or [`misc::KERNEL`].
    pub cpumode: u16,
    /// [`NONE`] for the kernel.
    pub pid: u32,
    pub tid: u32,
    pub start: u64,
    pub len: u64,
    /// The file offset in bytes; for `[kernel.kallsyms]SYMBOL`, that symbol's address.
    pub pgoff: u64,
    pub identity: FileIdentity<'a>,
    /// `PROT_*`.
    pub prot: u32,
    /// `MAP_*`.
    pub flags: u32,
    pub path: &'a [u8],
}

/// What MMAP2 says of a file besides its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileIdentity<'a> {
    Inode { major: u32, minor: u32, inode: u64, generation: u64 },
    BuildId(&'a [u8]),
}

impl FileIdentity<'_> {
    pub const UNKNOWN: Self = Self::Inode { major: 0, minor: 0, inode: 0, generation: 0 };
}

const PROT_READ: u32 = 1;
const PROT_EXEC: u32 = 4;
const MAP_PRIVATE: u32 = 2;

/// A private, readable and executable mapping in user space.
impl Default for Mmap<'_> {
    fn default() -> Self {
        Self {
            cpumode: misc::USER,
            pid: 0,
            tid: 0,
            start: 0,
            len: 0,
            pgoff: 0,
            identity: FileIdentity::UNKNOWN,
            prot: PROT_READ | PROT_EXEC,
            flags: MAP_PRIVATE,
            path: b"",
        }
    }
}

impl<'a> Mmap<'a> {
    pub fn is_executable(&self) -> bool {
        self.prot & PROT_EXEC != 0
    }

    pub(super) fn parse(kind: u32, misc: u16, mut fields: Fields<'a>) -> Option<Self> {
        let [pid, tid] = fields.get()?;
        let [start, len, pgoff] = fields.get()?;
        let cpumode = misc & misc::CPUMODE;
        let mut mmap = Self { cpumode, pid, tid, start, len, pgoff, ..Self::default() };
        if kind == kind::MMAP2 {
            mmap.identity = if misc & misc::MMAP_BUILD_ID != 0 {
                let [size, ..] = fields.get::<[u8; 4]>()?;
                FileIdentity::BuildId(fields.bytes(MAX_BUILD_ID)?.get(..size.into())?)
            } else {
                let ([major, minor], [inode, generation]) = (fields.get()?, fields.get()?);
                FileIdentity::Inode { major, minor, inode, generation }
            };
            [mmap.prot, mmap.flags] = fields.get()?;
            // Recorders leave `prot` zero in some of the mappings that they make up.
            if mmap.prot == 0 && misc & misc::MMAP_DATA == 0 {
                mmap.prot |= PROT_EXEC;
            }
        } else if misc & misc::MMAP_DATA != 0 {
            mmap.prot = PROT_READ;
        }
        mmap.path = fields.name();
        Some(mmap)
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) -> u16 {
        let mut misc = self.cpumode | if self.is_executable() { 0 } else { misc::MMAP_DATA };
        out.put([self.pid, self.tid]);
        out.put([self.start, self.len, self.pgoff]);
        match self.identity {
            FileIdentity::Inode { major, minor, inode, generation } => {
                out.put([major, minor]);
                out.put([inode, generation]);
            }
            FileIdentity::BuildId(id) => {
                let (id, size) = fixed_build_id(id);
                out.put(size);
                out.put(id);
                misc |= misc::MMAP_BUILD_ID;
            }
        }
        out.put([self.prot, self.flags]);
        out.put_name(self.path);
        misc
    }
}

/// A build id as records hold it, and its length.
fn fixed_build_id(id: &[u8]) -> ([u8; MAX_BUILD_ID], u32) {
    let (mut fixed, size) = ([0; MAX_BUILD_ID], id.len().min(MAX_BUILD_ID));
    fixed[..size].copy_from_slice(&id[..size]);
    (fixed, size as u32)
}

/// The build id of a file: an entry of the BUILD_ID feature, or a record in pipe mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuildIdRecord<'a> {
    /// [`misc::USER`] or [`misc::KERNEL`].
    pub cpumode: u16,
    /// Old recorders give no length, and pad a short id with zeros to 20 bytes.
    pub id: &'a [u8],
    pub path: &'a [u8],
}

impl<'a> BuildIdRecord<'a> {
    pub(in crate::perfdata) fn parse(misc: u16, mut fields: Fields<'a>) -> Option<Self> {
        let _machine: u32 = fields.get()?;
        let mut id = fields.bytes(MAX_BUILD_ID)?;
        let [size, ..] = fields.get::<[u8; 4]>()?;
        if misc & misc::BUILD_ID_SIZE != 0 {
            id = id.get(..size.into())?;
        }
        Some(Self { cpumode: misc & misc::CPUMODE, id, path: fields.name() })
    }

    pub(in crate::perfdata) fn encode(&self, out: &mut Vec<u8>) -> u16 {
        let (id, size) = fixed_build_id(self.id);
        out.put(NONE); // The host, not a guest.
        out.put(id);
        out.put(size);
        // As perf does: AutoFDO's reader insists on names padded to 64 bytes.
        let end = out.len() + (self.path.len() + 1).next_multiple_of(64);
        out.extend_from_slice(self.path);
        out.resize(end, 0);
        self.cpumode | misc::BUILD_ID_SIZE
    }
}

/// The kernel made or freed code outside its image: a BPF program or a trampoline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ksymbol<'a> {
    pub address: u64,
    pub len: u32,
    /// [`Ksymbol::BPF`], or 2 for out-of-line code.
    pub kind: u16,
    pub unregister: bool,
    pub name: &'a [u8],
}

impl<'a> Ksymbol<'a> {
    pub const BPF: u16 = 1;

    pub(super) fn parse(mut fields: Fields<'a>) -> Option<Self> {
        let (address, len) = (fields.get()?, fields.get()?);
        let [kind, flags] = fields.get::<[u16; 2]>()?;
        Some(Self { address, len, kind, unregister: flags & 1 != 0, name: fields.name() })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.put(self.address);
        out.put(self.len);
        out.put([self.kind, self.unregister.into()]);
        out.put_name(self.name);
    }
}

/// The kernel patched its code. Either side can be empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TextPoke<'a> {
    pub address: u64,
    pub old: &'a [u8],
    pub new: &'a [u8],
}

impl<'a> TextPoke<'a> {
    pub(super) fn parse(mut fields: Fields<'a>) -> Option<Self> {
        let address = fields.get()?;
        let [old, new] = fields.get::<[u16; 2]>()?;
        Some(Self { address, old: fields.bytes(old)?, new: fields.bytes(new)? })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let end = out.len() + (12 + self.old.len() + self.new.len()).next_multiple_of(8);
        out.put(self.address);
        out.put([self.old.len() as u16, self.new.len() as u16]);
        out.extend_from_slice(self.old);
        out.extend_from_slice(self.new);
        out.resize(end, 0);
    }
}
