//! What `/proc` and `/sys` say about processes, CPUs and limits.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::perfdata::{FileIdentity, Mmap};

/// More than any kernel has.
const MAX_CPUS: u32 = 1 << 16;

/// The CPUs in a list such as `0-3,8`, sorted and without repeats; `None` if it is no such list.
pub fn cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for range in text.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if first > last || last >= MAX_CPUS {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(sorted(cpus))
}

/// In order, and without repeats.
pub fn sorted(mut ids: Vec<u32>) -> Vec<u32> {
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// The CPUs that are `online`, or `present`.
pub fn cpus(state: &str) -> Option<Vec<u32>> {
    cpu_list(&fs::read_to_string(format!("/sys/devices/system/cpu/{state}")).ok()?)
}

/// A file that holds one value.
pub fn value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The setting `kernel.perf_event_NAME`.
pub fn perf_setting<T: FromStr>(name: &str) -> Option<T> {
    value(format!("/proc/sys/kernel/perf_event_{name}"))
}

/// The first value of `key` in a file of `key: value` lines.
pub fn field(path: &str, key: &str) -> Option<String> {
    let text = fs::read(path).ok()?;
    String::from_utf8_lossy(&text).lines().find_map(|line| {
        let (name, value) = line.split_once(':')?;
        (name.trim() == key).then(|| value.trim().to_owned())
    })
}

/// The kernel's major and minor version.
pub fn kernel_version() -> (u32, u32) {
    let uname = rustix::system::uname();
    let release = uname.release().to_string_lossy();
    let mut numbers =
        (release.split(|c: char| !c.is_ascii_digit())).map(|n| n.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

/// Whether our pids are the kernel's own.
pub fn in_initial_pid_namespace() -> bool {
    // The kernel gives that namespace a fixed number.
    fs::read_link("/proc/self/ns/pid").map_or(true, |link| link == Path::new("pid:[4026531836]"))
}

/// Whether a process is in a pid namespace below ours, as in a container.
pub fn is_contained(pid: u32) -> bool {
    field(&format!("/proc/{pid}/status"), "NSpid").is_some_and(|pids| pids.contains('\t'))
}

/// The names in a directory that are numbers, sorted.
fn numbers(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    sorted(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

pub fn processes() -> Vec<u32> {
    numbers("/proc")
}

/// Empty if the process has ended.
pub fn threads(pid: u32) -> Vec<u32> {
    numbers(&format!("/proc/{pid}/task"))
}

pub fn process_of(tid: u32) -> Option<u32> {
    field(&format!("/proc/{tid}/status"), "Tgid")?.parse().ok()
}

pub fn thread_name(tid: u32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

/// A process's mappings at one moment.
pub struct Maps {
    pid: u32,
    /// A thread that is alive: one that has ended, even the first, shows no memory.
    pub tid: u32,
    text: Vec<u8>,
}

impl Maps {
    /// `None` for a kernel thread, and for a process that has ended or is not ours to see.
    pub fn of(pid: u32) -> Option<Self> {
        threads(pid).into_iter().find_map(|tid| {
            let text = fs::read(format!("/proc/{tid}/maps")).ok()?;
            (!text.is_empty()).then_some(Self { pid, tid, text })
        })
    }

    pub fn code(&self) -> impl Iterator<Item = Mmap<'_>> {
        self.all().filter(Mmap::is_executable)
    }

    /// In the order of their addresses, as the kernel would have announced them.
    pub fn all(&self) -> impl Iterator<Item = Mmap<'_>> {
        let lines = self.text.split(|&byte| byte == b'\n');
        lines.filter_map(|line| self.parse(line))
    }

    fn parse<'a>(&self, line: &'a [u8]) -> Option<Mmap<'a>> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let (start, end) = next()?.split_once('-')?;
        let (access, offset) = (next()?, next()?);
        let ((major, minor), inode) = (next()?.split_once(':')?, next()?);
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        let bit = |letter, bit: i32| {
            if access.contains(letter) { bit as u32 } else { 0 }
        };
        Some(Mmap {
            pid: self.pid,
            tid: self.tid,
            start: hex(start)?,
            len: hex(end)?.checked_sub(hex(start)?)?,
            pgoff: hex(offset)?,
            identity: FileIdentity::Inode {
                major: hex(major)? as u32,
                minor: hex(minor)? as u32,
                inode: inode.parse().ok()?,
                generation: 0,
            },
            prot: bit('r', libc::PROT_READ)
                | bit('w', libc::PROT_WRITE)
                | bit('x', libc::PROT_EXEC),
            flags: bit('s', libc::MAP_SHARED) | bit('p', libc::MAP_PRIVATE),
            path: match path {
                [] => b"//anon",
                _ if path.len() >= libc::PATH_MAX as usize => b"//toolong",
                _ => path,
            },
            ..Mmap::default()
        })
    }
}

/// The paths that may lead to a mapped file, the surest first.
pub fn paths_to(mmap: &Mmap) -> impl Iterator<Item = PathBuf> + use<> {
    let (process, end) = (format!("/proc/{}", mmap.tid), mmap.start.wrapping_add(mmap.len));
    let path = Path::new(OsStr::from_bytes(mmap.path));
    let paths = path.strip_prefix("/").ok().map(|relative| {
        [
            // It reaches even a deleted file, but takes privileges.
            format!("{process}/map_files/{:x}-{end:x}", mmap.start).into(),
            Path::new(&process).join("root").join(relative),
            path.to_owned(),
        ]
    });
    let program = PathBuf::from(format!("{process}/exe"));
    let is_program = fs::read_link(&program).is_ok_and(|link| link == path);
    paths.into_iter().flatten().chain(is_program.then_some(program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists() {
        assert_eq!(cpu_list("8,0-2, 1\n"), Some(vec![0, 1, 2, 8]));
        for bad in ["", "a", "3-1", "0-4294967295", "1,,2", "-1"] {
            assert_eq!(cpu_list(bad), None, "{bad}");
        }
    }

    #[test]
    fn maps_give_the_code_with_whole_paths() {
        let text = b"1000-3000 r-xp 00002000 fe:01 77      /my dir/a b (deleted)\n\
                     3000-4000 rw-p 00000000 00:00 0       [heap]\n\
                     5000-6000 rwxp 00000000 00:00 0 \n";
        let maps = Maps { pid: 5, tid: 6, text: text.to_vec() };
        let code: Vec<_> =
            (maps.code().map(|m| (m.start, m.len, m.pgoff, m.prot, m.path))).collect();
        let file = (0x1000, 0x2000, 0x2000, 5, &b"/my dir/a b (deleted)"[..]);
        assert_eq!(code, [file, (0x5000, 0x1000, 0, 7, b"//anon")]);
    }
}
