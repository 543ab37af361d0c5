//! The rings against a stand-in for the kernel, which writes to the same shared memory.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use perf_event_open_sys::bindings::perf_event_mmap_page as Page;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::param::page_size;

use super::ring::Ring;
use super::snapshot::SnapshotEnd;

struct Kernel {
    memory: File,
    /// Of each ring.
    size: u64,
    /// Every byte so far.
    written: Vec<u8>,
    random: fastrand::Rng,
}

impl Kernel {
    fn new(size: usize, overwrite: bool) -> (Self, Ring) {
        let memory = File::from(memfd_create("ring", MemfdFlags::CLOEXEC).unwrap());
        memory.set_len((page_size() + 2 * size) as u64).unwrap();
        let mut ring = Ring::map(&memory, size).unwrap();
        ring.map_aux(&memory, size, overwrite).unwrap();
        let kernel = Self {
            memory,
            size: size as u64,
            written: Vec::new(),
            random: fastrand::Rng::with_seed(1),
        };
        (kernel, ring)
    }

    fn word(&self, offset: usize) -> u64 {
        let mut word = [0; 8];
        self.memory.read_exact_at(&mut word, offset as u64).unwrap();
        u64::from_ne_bytes(word)
    }

    fn set_word(&self, offset: usize, word: u64) {
        (self.memory.write_all_at(&word.to_ne_bytes(), offset as u64)).unwrap();
    }

    /// Writes `len` bytes to the ring that starts at `base`, and gives the new head.
    fn write(&mut self, base: u64, len: u64) -> u64 {
        let end = self.written.len() as u64 + len;
        while (self.written.len() as u64) < end {
            let at = self.written.len() as u64 % self.size;
            let mut bytes = vec![0; (end - self.written.len() as u64).min(self.size - at) as usize];
            self.random.fill(&mut bytes);
            self.memory.write_all_at(&bytes, base + at).unwrap();
            self.written.extend(bytes);
        }
        end
    }

    fn trace(&mut self, len: u64, wraps: bool) {
        let head = self.write(self.word(offset_of!(Page, aux_offset)), len);
        self.set_word(offset_of!(Page, aux_head), if wraps { head % self.size } else { head });
    }

    /// Nothing, little, all that fits, or anything between.
    fn some_length(&mut self, most: u64) -> u64 {
        [0, 16, most, self.random.u64(..=most)][self.random.usize(..4)]
    }
}

#[test]
fn records_arrive_once_and_in_order_across_wraps() {
    let (mut kernel, mut ring) = Kernel::new(page_size(), false);
    let mut read = Vec::new();
    for _ in 0..200 {
        let len = kernel.some_length(kernel.size);
        let head = kernel.write(page_size() as u64, len);
        kernel.set_word(offset_of!(Page, data_head), head);
        ring.take_records(&mut read);
        assert_eq!(kernel.word(offset_of!(Page, data_tail)), head);
    }
    assert!(read == kernel.written);
}

#[test]
fn trace_arrives_once_and_in_order_across_wraps() {
    let (mut kernel, mut ring) = Kernel::new(page_size(), false);
    let mut read = Vec::new();
    for _ in 0..200 {
        let len = kernel.some_length(kernel.size);
        kernel.trace(len, false);
        let waiting = ring.waiting_trace();
        assert_eq!(waiting.start, read.len() as u64);
        read.extend(ring.trace(waiting.clone()).concat());
        assert_eq!(ring.release_trace(waiting.end), len >= kernel.size - 1);
        assert_eq!(kernel.word(offset_of!(Page, aux_tail)), waiting.end);
    }
    assert!(read == kernel.written);
}

#[test]
fn a_snapshot_is_the_newest_trace_that_no_other_has() {
    // The larger ring is longer than what is remembered of it.
    for (size, wraps) in [(64 << 10, false), (64 << 10, true), (128 << 10, true)] {
        for limit in [u64::MAX, 4096] {
            let (mut kernel, ring) = Kernel::new(size, true);
            let (mut cursor, mut end) = (SnapshotEnd::default(), 0);
            for _ in 0..30 {
                let laps = kernel.random.u64(..3) * kernel.size;
                let len = laps + kernel.some_length(kernel.size - 16);
                kernel.trace(len, wraps);
                let positions = cursor.advance(&ring, wraps, limit);
                let saved = len.min(kernel.size).min(limit);
                let newest = &kernel.written[kernel.written.len() - saved as usize..];
                assert!(ring.trace(positions.clone()).concat() == newest, "{len} {wraps}");
                // A reader joins two snapshots whose positions meet.
                assert!(positions.start >= end);
                assert!(positions.start > end || saved == len);
                assert!(positions.start == end || saved < len || len == kernel.size);
                end = positions.end;
            }
        }
    }
}
