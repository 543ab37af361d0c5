//! The rows of a timeline.

use auxtrace_flow::{Space, Thread};
use foldhash::HashMap;

use super::proto::{ProcessDescriptor, ThreadDescriptor, TracePacket, TrackDescriptor};
use crate::capture::{Capture, Source};
use crate::file::printable;

/// A thread's two tracks. Marks have their own, so that nothing comes between the calls.
#[derive(Clone, Copy, Default)]
pub struct TrackPair {
    pub calls: u64,
    pub marks: u64,
}

/// Describes each track when it is first asked for.
pub struct Tracks<'a> {
    capture: &'a Capture,
    count: u64,
    rows: HashMap<(Thread, Option<usize>), TrackPair>,
}

impl<'a> Tracks<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        Self { capture, count: 0, rows: HashMap::default() }
    }

    /// An unknown or idle thread has a row for each source, as it has a slot.
    pub fn row(
        &mut self,
        thread: Thread,
        space: Space,
        source: Option<usize>,
        out: &mut Vec<u8>,
    ) -> TrackPair {
        let key = (thread, source.filter(|_| thread.tid <= 0));
        if let Some(&row) = self.rows.get(&key) {
            return row;
        }
        let calls = match thread.tid {
            1.. => self.thread(thread, space, out),
            0 => self.named(format!("{}, idle", self.place(source)), None, out),
            _ => self.named(self.place(source), None, out),
        };
        let row = TrackPair { calls, marks: self.named("events".into(), Some(calls), out) };
        self.rows.insert(key, row);
        row
    }

    pub fn named(&mut self, name: String, parent_uuid: Option<u64>, out: &mut Vec<u8>) -> u64 {
        self.add(TrackDescriptor { name: Some(name), parent_uuid, ..Default::default() }, out)
    }

    fn place(&self, source: Option<usize>) -> String {
        match source.map(|index| &self.capture.sources[index]) {
            Some(Source { cpu: Some(cpu), .. }) => format!("CPU {cpu}"),
            Some(Source { trace_id: Some(id), .. }) => format!("Trace id {id:#x}"),
            _ => "Unknown thread".into(),
        }
    }

    fn thread(&mut self, thread: Thread, space: Space, out: &mut Vec<u8>) -> u64 {
        let name = self.capture.system.name(thread, space);
        let name = name.map(|name| printable(&String::from_utf8_lossy(name)));
        // Trace can name a thread without its process.
        let (tid, pid) = (thread.tid, if thread.pid > 0 { thread.pid } else { thread.tid });
        if pid == tid {
            let process = Some(ProcessDescriptor { pid: Some(pid), process_name: name.clone() });
            self.add(TrackDescriptor { process, ..Default::default() }, out);
        }
        let thread = Some(ThreadDescriptor { pid: Some(pid), tid: Some(tid), thread_name: name });
        self.add(TrackDescriptor { thread, ..Default::default() }, out)
    }

    fn add(&mut self, track: TrackDescriptor, out: &mut Vec<u8>) -> u64 {
        self.count += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: Some(self.count), ..track });
        TracePacket { track_descriptor, ..TracePacket::default() }.write(out);
        self.count
    }
}
