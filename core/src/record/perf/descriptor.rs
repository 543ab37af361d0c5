//! `perf_event_open` and the calls on its file descriptor.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::perfdata::Attr;

/// What one descriptor watches. `None` is every thread, or every CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub tid: Option<u32>,
    pub cpu: Option<u32>,
}

impl Attachment {
    /// The kernel lets descriptors share a ring only if this is the same.
    pub fn ring(self) -> Option<u32> {
        self.cpu.or(self.tid)
    }
}

/// One open event.
pub struct Descriptor {
    fd: OwnedFd,
    pub place: Attachment,
}

impl Descriptor {
    pub fn open(
        attr: &perf_event_attr,
        place: Attachment,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        let mut attr = *attr;
        attr.size = size_of::<perf_event_attr>() as u32;
        let [tid, cpu] = [place.tid, place.cpu].map(|id| id.map_or(-1, u32::cast_signed));
        let leader = leader.map_or(-1, |leader| leader.fd.as_raw_fd());
        let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is a whole, writable attr that states its own size.
        let fd = check(unsafe { perf_event_open(&mut attr, tid, cpu, leader, flags) })?;
        // SAFETY: the call has just made this descriptor, and nothing else owns it.
        let fd = unsafe { OwnedFd::from_raw_fd(fd) };
        Ok(Self { fd, place })
    }

    /// Switches the event, and the copies that threads have inherited, on or off.
    pub fn switch(&self, on: bool) -> io::Result<()> {
        let ioctl = if on { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: both take a plain number.
        check(unsafe { ioctl(self.fd.as_raw_fd(), 0) }).map(drop)
    }

    /// The id by which records name this descriptor.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the kernel writes one u64.
        check(unsafe { ioctls::ID(self.fd.as_raw_fd(), &mut id) })?;
        Ok(id)
    }

    /// Sends the event's records and trace to the rings of `owner`.
    pub fn set_output(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: it takes a plain number.
        check(unsafe { ioctls::SET_OUTPUT(self.fd.as_raw_fd(), owner.fd.as_raw_fd()) }).map(drop)
    }

    pub fn set_filter(&self, filter: &str) -> io::Result<()> {
        let filter = CString::new(filter)?;
        // SAFETY: the kernel only reads the string, up to its NUL.
        check(unsafe { ioctls::SET_FILTER(self.fd.as_raw_fd(), filter.as_ptr().cast_mut()) })
            .map(drop)
    }

    /// Whether its thread has ended, with all that inherited it. This uses up a ring's wake-up.
    pub fn has_ended(&self) -> bool {
        let mut fds = [PollFd::new(self, PollFlags::empty())];
        poll(&mut fds, Some(&Timespec::default())).is_ok()
            && fds[0].revents().contains(PollFlags::HUP)
    }

    /// Whether the kernel has given it up, as it does a pinned event that finds no counter.
    pub fn has_failed(&self) -> bool {
        rustix::io::read(self, &mut [0; 24]) == Ok(0)
    }

    /// The records that its ring had no room for, if `read_format` is ID and LOST.
    pub fn lost(&self) -> Option<u64> {
        let mut words = [[0; 8]; 3];
        let read = rustix::io::read(self, words.as_flattened_mut()).ok()?;
        (read == size_of_val(&words)).then(|| u64::from_ne_bytes(words[2]))
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

fn check(result: c_int) -> io::Result<c_int> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

/// An attr as files hold it.
pub fn file_attr(attr: &perf_event_attr) -> Attr {
    let start = std::ptr::from_ref(attr).cast();
    // SAFETY: the kernel's layout has no padding, and each union is filled by its first member.
    Attr::from_bytes(unsafe { std::slice::from_raw_parts(start, size_of_val(attr)) })
}

/// An event that counts nothing, and exists for the records that come with it.
pub fn dummy() -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        config: sys::PERF_COUNT_SW_DUMMY.into(),
        ..Default::default()
    };
    attr.sample_period = 1;
    attr.set_disabled(1);
    attr.set_exclude_kernel(1);
    attr.set_exclude_hv(1);
    attr.set_exclude_guest(1);
    attr
}
