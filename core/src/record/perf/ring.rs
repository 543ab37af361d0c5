//! The two rings behind a descriptor: one of records, and the AUX area of trace.
//!
//! Positions count bytes from the start of the recording. The kernel owns the head and we own the
//! tail; what lies between them is ours to read in place.
#![allow(unsafe_code)]

use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::AsFd;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

use perf_event_open_sys::bindings::perf_event_mmap_page as Page;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::param::page_size;

use crate::perfdata::TimeConv;

struct RingMemory {
    start: *mut u8,
    len: usize,
}

impl RingMemory {
    fn new(fd: impl AsFd, offset: usize, len: usize, writable: bool) -> io::Result<Self> {
        let mut access = ProtFlags::READ;
        access.set(ProtFlags::WRITE, writable);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mmap(null_mut(), len, access, MapFlags::SHARED, fd, offset as u64)? };
        let start = start.cast();
        Ok(Self { start, len })
    }

    /// The bytes at `positions` of the ring that starts `skip` bytes into the mapping.
    fn slices(&self, skip: usize, positions: Range<u64>) -> [&[u8]; 2] {
        let size = self.len - skip;
        let len = positions.end.wrapping_sub(positions.start).min(size as u64) as usize;
        let at = (positions.start % size as u64) as usize;
        let first = len.min(size - at);
        [(at, first), (0, len - first)].map(|(at, len)| {
            // SAFETY: both parts lie within the mapping. Callers ask only for bytes that the
            // kernel has published and cannot reuse, or for those of a stopped unit.
            unsafe { std::slice::from_raw_parts(self.start.add(skip + at), len) }
        })
    }
}

impl Drop for RingMemory {
    fn drop(&mut self) {
        // SAFETY: it is our own mapping, and every slice of it borrows `self`.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

pub struct Ring {
    /// First, since the kernel expects it to be unmapped first.
    aux: Option<RingMemory>,
    /// The control page, then the records.
    data: RingMemory,
}

impl Ring {
    /// Maps `size` bytes for records: a power of two, and whole pages.
    pub fn map(fd: impl AsFd, size: usize) -> io::Result<Self> {
        let data = RingMemory::new(fd, 0, page_size() + size, true)?;
        Ok(Self { aux: None, data })
    }

    /// Adds the AUX area. With `overwrite`, new trace replaces the oldest and there is no tail.
    pub fn map_aux(&mut self, fd: impl AsFd, size: usize, overwrite: bool) -> io::Result<()> {
        let offset = self.data.len;
        (self.word(offset_of!(Page, aux_offset))).store(offset as u64, Ordering::Relaxed);
        (self.word(offset_of!(Page, aux_size))).store(size as u64, Ordering::Relaxed);
        self.aux = Some(RingMemory::new(fd, offset, size, !overwrite)?);
        Ok(())
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: `offset` is that of an aligned u64 in the control page.
        unsafe { AtomicU64::from_ptr(self.data.start.add(offset).cast()) }
    }

    /// Moves the waiting records, which are whole, to the end of `out`.
    pub fn take_records(&mut self, out: &mut Vec<u8>) {
        let head = (self.word(offset_of!(Page, data_head))).load(Ordering::Acquire);
        let tail = self.word(offset_of!(Page, data_tail));
        let waiting = tail.load(Ordering::Relaxed)..head;
        for part in self.data.slices(page_size(), waiting) {
            out.extend_from_slice(part);
        }
        tail.store(head, Ordering::Release);
    }

    /// 0 if there is no AUX area.
    pub fn aux_size(&self) -> u64 {
        self.aux.as_ref().map_or(0, |aux| aux.len as u64)
    }

    /// The trace that is published and not yet released.
    pub fn waiting_trace(&self) -> Range<u64> {
        let tail = (self.word(offset_of!(Page, aux_tail))).load(Ordering::Relaxed);
        tail..self.word(offset_of!(Page, aux_head)).load(Ordering::Acquire)
    }

    /// Trace in place, in two parts because it can wrap. It must be waiting, or the unit stopped.
    pub fn trace(&self, positions: Range<u64>) -> [&[u8]; 2] {
        (self.aux.as_ref()).map_or([&[], &[]], |aux| aux.slices(0, positions))
    }

    /// Lets the kernel reuse the AUX area up to `position`. Says whether it had no room until then.
    pub fn release_trace(&mut self, position: u64) -> bool {
        let tail = (self.word(offset_of!(Page, aux_tail))).swap(position, Ordering::SeqCst);
        // The kernel always leaves one byte free.
        self.waiting_trace().end - tail + 1 >= self.aux_size()
    }

    /// What converts the CPU's counter to perf's clock.
    pub fn clock(&self) -> TimeConv {
        // SAFETY: `lock` is an aligned u32 in the control page.
        let lock =
            unsafe { AtomicU32::from_ptr(self.data.start.add(offset_of!(Page, lock)).cast()) };
        loop {
            let before = lock.load(Ordering::Acquire);
            // SAFETY: the page is mapped and holds only integers; a torn copy is read again.
            let page = unsafe { self.data.start.cast::<Page>().read_volatile() };
            fence(Ordering::Acquire);
            if before % 2 == 0 && lock.load(Ordering::Relaxed) == before {
                // SAFETY: both members of the union are one u64.
                let capabilities = unsafe { page.__bindgen_anon_1.__bindgen_anon_1 };
                return TimeConv {
                    shift: page.time_shift.into(),
                    mult: page.time_mult.into(),
                    zero: page.time_zero,
                    cycles: page.time_cycles,
                    mask: page.time_mask,
                    cap_user_time_zero: capabilities.cap_user_time_zero() != 0,
                    cap_user_time_short: capabilities.cap_user_time_short() != 0,
                };
            }
        }
    }
}
