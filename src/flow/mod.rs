//! The decoded flow, thread by thread: all that outputs see.

mod batch;
mod copies;
mod driver;
mod onset;
mod options;
mod output;
pub mod stack;
mod stretch;

use std::io;

pub use auxtrace_flow::CodeReader as Reader;
pub use driver::run;
pub use options::Options;
pub use output::{Finished, Output};
pub use stretch::{Item, Stretch};

pub use crate::pipeline::{ListedPacket, Report, list_packets, lock};

/// Why decoding stopped. Bad trace never does that: it becomes a gap in the [`Report`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write the output")]
    Write(#[from] io::Error),
    #[error("cannot start the worker threads; ask for fewer with -j")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error(
        "the trace has no timestamps; record it with them, or leave out --time and give periods in instructions, as in i10000i"
    )]
    Untimed,
    #[error(
        "the capture does not say how fast the trace's clock runs; give the period in ticks or instructions, as in i1000t or i10000i"
    )]
    NoClock,
    #[error(
        "the trace is not on the samples' clock, so `L` and `G` cannot place them in it; record without -k, and with timestamps (tsc for Intel PT; timestamp for CoreSight, where the trace units must use the CPU's counter)"
    )]
    Unplaced,
    #[error(
        "`L` and `G` add to the samples of other events, and there are none; record some with -e, or use `l` and `g` for samples made from the trace"
    )]
    NoSamples,
    #[error("the axis here is {axis}; give the minimum duration as in {example}")]
    Unit { axis: String, example: String },
    #[error("its axis is {0}, unlike that of the captures before it; report on it alone")]
    MixedAxes(String),
    #[error(transparent)]
    Samples(#[from] crate::perfdata::Error),
}
