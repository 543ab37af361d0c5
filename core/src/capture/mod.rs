//! Turns each kind of input into a [`Capture`].

pub mod archive;
mod error;
mod fixed;
mod info;
mod input;
mod instrumentation;
mod model;
mod open;
pub mod perf;
mod port;
mod raw;
mod samples;
mod snapshot;
mod stream;
mod survey;
mod wire;

use crate::image::Images;
pub use crate::protocol::{Core, RawProtocol, Unit};
pub use crate::sideband::{Fork, KernelSpace, Mapping, System};
pub use error::{Error, Problem};
pub use info::{Info, ThreadEnding, ThreadInfo};
pub use input::Input;
pub(crate) use input::SAVED_COUNTS;
pub use instrumentation::{Instrumentation, InstrumentationSource};
pub use model::{Capture, Source};
pub use port::Port;
pub use raw::{Raw, Register};
pub(crate) use samples::Sampled;
pub use samples::{Sample, Samples};
pub use stream::{Framing, Loss, Origin, Owner, Run, Span, Stream};
use survey::SourceTotals;

/// How to read captures. Those that are opened with the same options share their images.
pub struct Options {
    pub images: Images,
    /// Set if the input is bare trace, the one kind that does not say what it is.
    pub raw: Option<Raw>,
}
