//! What this repository's own tests, benchmarks and fuzz targets reach for. None of it is promised.

pub mod capture {
    pub use crate::capture::*;

    impl Capture {
        pub fn open(path: &std::path::Path, options: &Options) -> Result<Self, Error> {
            Input::open(path, options)?.read()
        }

        pub fn reader(&self) -> crate::Reader<'_> {
            crate::Reader::new(&*self.system)
        }
    }
}

pub mod file {
    pub use crate::file::*;
}

pub mod flow {
    pub use crate::flow::{Options, stack};

    impl stack::Stacks {
        pub fn for_each_batch(
            &mut self,
            capture: &super::capture::Capture,
            options: &Options,
            mut visit: impl FnMut(stack::Changes) + Send,
        ) -> Result<crate::Report, crate::Error> {
            let prepare = |_: &mut _, changes, _: &[_]| visit(changes);
            Ok(self.decode(
                (capture, options),
                prepare,
                |(), _| {},
                (&mut std::io::sink(), &|_| {}),
            )?)
        }
    }
}

pub mod image {
    pub use crate::image::*;
}

pub mod output {
    pub use crate::output::samples::{Exact, Sampler};
}

pub mod pipeline {
    pub use crate::flow::{Output, Reader, Stretch};
    pub use crate::pipeline::{
        DecodedChunk, Index, Merge, Stitcher, Workers, default_chunk_bytes, list_packets,
    };

    pub fn run<O: Output>(
        capture: &super::capture::Capture,
        output: &O,
    ) -> Result<crate::Finished<O>, crate::Error> {
        Ok(crate::flow::run(capture, &Default::default(), output, &mut std::io::sink(), &|_| {})?)
    }
}

pub mod perfdata {
    pub use crate::perfdata::*;

    /// With the flags that only tests look at.
    pub mod attr_flag {
        pub use crate::perfdata::attr_flag::*;

        pub const DISABLED: u64 = 1 << 0;
        pub const INHERIT: u64 = 1 << 1;
        pub const EXCLUDE_HV: u64 = 1 << 6;
        pub const COMM_EXEC: u64 = 1 << 24;
        pub const CONTEXT_SWITCH: u64 = 1 << 26;
    }

    impl HwId {
        /// With a sink it has version 0.1, in which ids are unique only for each sink.
        pub fn coresight(trace_id: u8, sink: Option<u32>) -> Self {
            Self(u64::from(trace_id) | sink.map_or(0, |sink| 1 << 56 | u64::from(sink) << 8))
        }
    }
}
