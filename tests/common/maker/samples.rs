//! Samples of a counter and of a tracepoint, beside the trace.

use auxtrace::internals::perfdata::sample_type::{AUX, CALLCHAIN, PERIOD, RAW};
use auxtrace::internals::perfdata::{
    Attr, Record, RecordedEvent, SampleId, SampleRecord, attr_flag, misc,
};
use auxtrace::tracepoint::TracingData;

use super::{KERNEL_TICKS, Maker};

const COUNTER_EVENT: u64 = 3;
const TRACEPOINT_EVENT: u64 = 4;
const TRACEPOINT_ID: u8 = 77;

const FORMAT: &str = "name: knock
ID: 77
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:int door;\toffset:8;\tsize:4;\tsigned:1;

print fmt: \"at door %d\", REC->door
";

const PAGE_HEADER: &str = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;
\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;
\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;
\tfield: char data;\toffset:16;\tsize:4080;\tsigned:0;
";

/// The events `cache-misses` and `house:knock`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Samples {
    /// As `--aux-sample`: unless this is 0, the only trace is that much in each sample.
    pub trace_size: usize,
    /// As `-k`: whether their time is on a clock other than perf's.
    pub own_clock: bool,
    /// The call chain that the kernel gives the tracepoint, if any.
    pub chain: &'static [u64],
}

impl Samples {
    pub const PERIOD: u64 = 1000;
    /// Where the tracepoint is.
    pub const KERNEL_IP: u64 = 0xffff_ffff_8100_1234;

    pub(super) fn events(&self, trace: Attr) -> [RecordedEvent; 2] {
        let event = |name: &str, id, kind, config, fields| {
            let attr = Attr {
                kind,
                config,
                sample_type: trace.sample_type
                    | fields
                    | if self.trace_size == 0 { 0 } else { AUX },
                flags: trace.flags | if self.own_clock { attr_flag::USE_CLOCKID } else { 0 },
                aux_sample_size: self.trace_size as u32,
                ..trace
            };
            RecordedEvent { attr, ids: vec![id], name: name.into() }
        };
        let chain = if self.chain.is_empty() { 0 } else { CALLCHAIN };
        [
            event("cache-misses", COUNTER_EVENT, 0, 3, PERIOD),
            event("house:knock", TRACEPOINT_EVENT, 2, TRACEPOINT_ID.into(), RAW | chain),
        ]
    }

    pub(super) fn tracing_data() -> Vec<u8> {
        let mut data = TracingData::with_format("house", FORMAT);
        data.header_page = PAGE_HEADER.into();
        data.to_bytes()
    }
}

impl Maker {
    /// The counter has interrupted the thread on `cpu` at `ip`. Gives the sample's time.
    pub fn sample(&mut self, cpu: u32, ip: u64) -> u64 {
        let sample = SampleRecord {
            cpumode: misc::USER,
            ip,
            period: Samples::PERIOD,
            ..SampleRecord::default()
        };
        self.write_sample(COUNTER_EVENT, cpu, sample)
    }

    /// The thread on `cpu`, which is in the kernel, hits the tracepoint. Gives the sample's time.
    pub fn knock(&mut self, cpu: u32, door: i32) -> u64 {
        let raw = &[[TRACEPOINT_ID, 0, 0, 0], [0; 4], door.to_le_bytes()].concat();
        let chain = self.setup.samples.iter().flat_map(|samples| samples.chain);
        let callchain = &Vec::from_iter(chain.map(|&address| address.into()));
        let sample = SampleRecord {
            cpumode: misc::KERNEL,
            ip: Samples::KERNEL_IP,
            raw,
            callchain,
            ..SampleRecord::default()
        };
        self.write_sample(TRACEPOINT_EVENT, cpu, sample)
    }

    fn write_sample(&mut self, id: u64, cpu: u32, sample: SampleRecord) -> u64 {
        self.now += KERNEL_TICKS;
        let (thread, time) = (self.running[&cpu], self.nanoseconds());
        let size = self.setup.samples.expect("the setup has no samples").trace_size;
        let ring = self.rings.entry(cpu).or_default();
        if size != 0 {
            ring.extend(self.hardware.take(cpu));
            ring.drain(..ring.len().saturating_sub(size));
        }
        let id = SampleId { pid: thread.pid, tid: thread.tid, time, id, cpu };
        self.writer
            .write_record(&Record::Sample(SampleRecord { id, aux: ring, ..sample }), &id)
            .unwrap();
        self.now += KERNEL_TICKS;
        time
    }
}
