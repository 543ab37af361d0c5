//! Turns each kind of input into a [`Capture`].
//!
//! ```no_run
//! use auxtrace::capture::{Capture, Options};
//! use auxtrace::image::{Images, Search};
//!
//! let options = Options { images: Images::new(Search::default())?, raw: None };
//! let capture = Capture::open("perf.data".as_ref(), &options)?;
//! println!("{} trace units", capture.sources.len());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod archive;
mod error;
mod fixed;
mod info;
mod input;
mod model;
pub mod perf;
mod port;
mod raw;
mod samples;
mod snapshot;
mod survey;

use std::path::Path;

use crate::image::Images;
pub use error::{Error, Problem};
pub use info::Info;
pub use input::Input;
pub(crate) use input::SAVED_COUNTS;
pub use model::*;
pub use port::Port;
pub use raw::{Core, Raw, RawProtocol, Register};
pub(crate) use samples::Sampled;
pub use samples::{Sample, Samples};
pub use survey::Survey;
use survey::Tally;

/// How to read captures. Those that are opened with the same options share their images.
pub struct Options {
    pub images: Images,
    /// Set if the input is bare trace, the one kind that does not say what it is.
    pub raw: Option<Raw>,
}

impl Capture {
    /// Reads a file, a directory or an archive; `-` is standard input.
    pub fn open(path: &Path, options: &Options) -> Result<Self, Error> {
        Input::open(path, options)?.read()
    }
}
