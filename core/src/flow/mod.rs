//! The decoded flow, thread by thread: all that outputs see.

mod copies;
mod cursor;
mod driver;
mod last;
mod options;
mod output;
mod reach;
mod reader;
mod rows;
mod sections;
mod selection;
pub mod stack;
mod stretch;
mod tails;
mod threads;
mod time;
mod view;

use std::io;

pub use cursor::{Batch, Cursor};
pub(crate) use driver::run;
pub use last::run_last;
pub use options::{Options, Part};
pub use output::{Finished, Lookback, Output};
pub use reach::with_last_branches;
pub use reader::Reader;
pub use rows::RowKind;
pub use stretch::{Item, Stretch};
pub use tails::Tails;
pub use view::Flow;

pub use crate::pipeline::{ListedPacket, Report, list_packets};

/// Why decoding stopped. Bad trace never does that: it becomes a gap in the [`Report`].
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot write the output")]
    Write(#[from] io::Error),
    #[error("cannot start the worker threads; ask for fewer with -j")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("cannot start a thread")]
    Thread(#[source] io::Error),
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
    #[error(
        "the trace has no cycle counts; leave out --cycles, or record with `cyc` (Intel PT) or \
         `cycacc` (CoreSight)"
    )]
    NoCycles,
    #[error("its axis is {0}, unlike that of the captures before it; report on it alone")]
    MixedAxes(String),
    #[error(transparent)]
    Samples(#[from] crate::perfdata::Error),
}

#[doc(hidden)]
impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Write(_) | Error::Threads(_) | Error::Thread(_) => crate::ErrorKind::System,
            Error::Samples(_) => crate::ErrorKind::Input,
            _ => crate::ErrorKind::Unavailable,
        };
        Self::new(kind, error)
    }
}
