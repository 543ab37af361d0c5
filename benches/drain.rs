//! The recorder's path from an AUX ring to a file in memory: `cargo bench --bench drain`.
//!
//! Shared memory stands in for the kernel's ring. The ring and the writer are the recorder's own.

#[cfg(target_os = "linux")]
#[allow(dead_code)]
#[path = "../core/src/record/perf/ring.rs"]
mod ring;
#[cfg(target_os = "linux")]
use auxtrace::internals::perfdata;

fn main() {
    divan::main();
}

#[cfg(target_os = "linux")]
mod drain {
    use std::fs::File;
    use std::mem::offset_of;
    use std::os::unix::fs::FileExt;

    use auxtrace::internals::perfdata::{
        Auxtrace, Features, PerfWriter, Record, RecordedEvent, SampleId,
    };
    use divan::counter::BytesCount;
    use perf_event_open_sys::bindings::perf_event_mmap_page as Page;
    use rustix::fs::{MemfdFlags, memfd_create};
    use rustix::param::page_size;

    use super::ring::Ring;

    const RING: usize = 4 << 20;
    const TOTAL: u64 = 1 << 30;

    fn memory() -> File {
        memfd_create("drain", MemfdFlags::CLOEXEC).unwrap().into()
    }

    /// `step` is the trace that waits at each wake-up: the default watermark, or a short run.
    /// It is odd, so that reads wrap at ever new places and need padding.
    #[divan::bench(args = [(1 << 20) + 1, (64 << 10) + 1], sample_count = 5)]
    fn ring_to_file(bencher: divan::Bencher, step: usize) {
        let (kernel, aux_offset) = (memory(), 2 * page_size() as u64);
        kernel.write_all_at(&vec![0x5a; RING], aux_offset).unwrap();
        let mut ring = Ring::map(&kernel, page_size()).unwrap();
        ring.map_aux(&kernel, RING, false).unwrap();
        let (mut head, mut records) = (0u64, Vec::new());

        bencher.counter(BytesCount::new(TOTAL)).with_inputs(memory).bench_local_values(|file| {
            let mut writer = PerfWriter::new(file, vec![RecordedEvent::default()]).unwrap();
            for _ in 0..TOTAL.div_ceil(step as u64) {
                head += step as u64;
                let aux_head = offset_of!(Page, aux_head) as u64;
                kernel.write_all_at(&head.to_ne_bytes(), aux_head).unwrap();

                let waiting = ring.waiting_trace();
                ring.take_records(&mut records);
                let record = Auxtrace { offset: waiting.start, ..Auxtrace::default() };
                writer.write_auxtrace(record, &ring.trace(waiting.clone())).unwrap();
                ring.release_trace(waiting.end);
                (writer.write_record(&Record::FinishedRound, &SampleId::default())).unwrap();
            }
            assert!(writer.position() >= TOTAL);
            writer.finish(Features::default()).unwrap()
        });
    }
}
