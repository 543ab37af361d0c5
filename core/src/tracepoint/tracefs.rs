//! The running kernel's tracepoints.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::{Error, TracingData};

const MOUNT_POINT: &str = "/sys/kernel/tracing";

/// A mounted tracefs, or a copy of one.
#[derive(Clone, Debug)]
pub struct Tracefs {
    root: PathBuf,
}

/// A tracepoint of the running kernel. It displays as `system:name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Tracepoint {
    /// The part of its name before the colon.
    pub system: String,
    /// The part after it.
    pub name: String,
    /// `perf_event_attr.config`.
    pub id: u64,
}

impl fmt::Display for Tracepoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.system, self.name)
    }
}

impl Tracefs {
    /// The tracefs at `root`, the directory that holds `events`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// This machine's, which is mounted first if need be. `TRACEFS_PATH` stands in for it.
    pub fn system() -> Result<Self, Error> {
        if let Some(root) = std::env::var_os("TRACEFS_PATH") {
            return Ok(Self::at(root));
        }
        let mounts = fs::read_to_string("/proc/mounts").unwrap_or_default();
        let mut mounted = mounts.lines().filter_map(|line| {
            let mut words = line.split(' ').skip(1);
            words.next().filter(|_| words.next() == Some("tracefs"))
        });
        if let Some(root) = mounted.next() {
            return Ok(Self::at(root.replace("\\040", " ")));
        }
        mount().map_err(|error| {
            Error(format!(
                "tracepoints need tracefs, which is not mounted, and mounting it failed: {error}; \
                 as root, run `mount -t tracefs nodev {MOUNT_POINT}`"
            ))
        })?;
        Ok(Self::at(MOUNT_POINT))
    }

    /// The tracepoints that match `system:name`, sorted. Both parts take `*`, `?` and `[…]`.
    pub fn find(&self, pattern: &str) -> Result<Vec<Tracepoint>, Error> {
        let (systems, names) = pattern.split_once(':').unwrap_or((pattern, "*"));
        let events = self.root.join("events");
        let mut found = Vec::new();
        for system in directories(&events, systems)? {
            for name in directories(&events.join(&system), names)? {
                // ftrace's own records have a format but no id, and perf cannot open them.
                let path = events.join(&system).join(&name).join("id");
                let id = match fs::read_to_string(&path) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    id => id.map_err(|error| unreadable(&path, error))?,
                };
                let id = (id.trim().parse()).map_err(|e| unreadable(&path, io::Error::other(e)))?;
                let system = system.clone();
                found.push(Tracepoint { system, name, id });
            }
        }
        Ok(found)
    }

    /// What a recording of these tracepoints must keep in order to decode elsewhere.
    pub fn tracing_data<'a>(
        &self,
        tracepoints: impl IntoIterator<Item = &'a Tracepoint>,
    ) -> Result<TracingData, Error> {
        let mut formats = BTreeMap::<String, Vec<String>>::new();
        for Tracepoint { system, name, .. } in BTreeSet::from_iter(tracepoints) {
            let format = self.read(&format!("events/{system}/{name}/format"))?;
            formats.entry(system.clone()).or_default().push(format);
        }
        Ok(TracingData {
            long_size: size_of::<std::ffi::c_long>() as u8,
            page_size: page_size(),
            header_page: self.read("events/header_page")?,
            header_event: self.read("events/header_event")?,
            formats,
            // A locked-down kernel refuses this file, and then such fields stay addresses.
            printk_formats: self.read("printk_formats").unwrap_or_default(),
        })
    }

    fn read(&self, file: &str) -> Result<String, Error> {
        let path = self.root.join(file);
        let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn directories(parent: &Path, pattern: &str) -> Result<Vec<String>, Error> {
    let glob = glob::Pattern::new(pattern)
        .map_err(|error| Error(format!("`{pattern}` is not a valid pattern: {}", error.msg)))?;
    let entries = fs::read_dir(parent).map_err(|error| unreadable(parent, error))?;
    let mut names: Vec<String> = (entries.flatten())
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()))
        .filter_map(|entry| entry.file_name().into_string().ok())
        .filter(|name| glob.matches(name))
        .collect();
    names.sort();
    Ok(names)
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    let path = path.display();
    Error(match error.kind() {
        io::ErrorKind::PermissionDenied => format!(
            "no permission to read {path}; run as root, or let a group into tracefs with \
             `mount -o remount,gid=GROUP,mode=750 {MOUNT_POINT}`"
        ),
        _ => format!("cannot read {path}: {error}"),
    })
}

#[cfg(target_os = "linux")]
fn mount() -> io::Result<()> {
    use rustix::mount::{MountFlags, mount};
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    Ok(mount("nodev", MOUNT_POINT, "tracefs", flags, None)?)
}

#[cfg(not(target_os = "linux"))]
fn mount() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

fn page_size() -> u32 {
    #[cfg(target_os = "linux")]
    return rustix::param::page_size() as u32;
    #[cfg(not(target_os = "linux"))]
    4096
}
