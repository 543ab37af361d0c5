//! The paths by which perf records binaries, and keeps them in its cache.

/// What perf calls the kernel. In its mapping, the name of a symbol follows.
pub const KERNEL: &str = "[kernel.kallsyms]";

/// What a mapping's name says that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PathKind {
    File,
    Vdso,
    Kernel,
    Anonymous,
    /// A snapshot's memory dump, which is never searched for.
    Dump,
}

impl PathKind {
    pub fn of(path: &str) -> Self {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| path.starts_with(it));
        let anonymous =
            ["//anon", "[anon", "[heap", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV"];
        if starts(&["[vdso"]) {
            Self::Vdso
        } else if starts(&[KERNEL]) {
            Self::Kernel
        } else if path.is_empty() || starts(&anonymous) {
            Self::Anonymous
        } else {
            Self::File
        }
    }

    /// What perf calls the file in its cache.
    pub fn cache_name(self) -> &'static str {
        if self == Self::Vdso { "vdso" } else { "elf" }
    }
}

/// The last part of a recorded path, which need not be one of this system.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Without the note that the kernel adds to the name of a file that was removed or replaced.
pub(super) fn undeleted(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}

/// `.build-id/ab/cdef…`, a link to the entry for the build id `abcdef…`.
pub(super) fn cache_link(id: &str) -> String {
    format!(".build-id/{}/{}", &id[..2], &id[2..])
}
