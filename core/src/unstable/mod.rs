//! What only the `trace` command and the Python package need. None of it is promised.
//!
//! Release builds do not optimise the command's crate, so work that grows with the trace is here.

pub mod inputs;
pub mod json;

use crate::Error;
pub use crate::file::{Destination, Inputs};
use crate::flow::Options;
#[cfg(feature = "gdb")]
pub use crate::gdb::GdbServer;
pub use crate::output::calls::LatencyView;
pub use crate::output::profile::{Annotation, CountedBinary, HotspotView};
pub use crate::output::summary::{GapGroup, GapTotal, Health, Outcome, Summary, Totals};

/// Runs `work` with `jobs` threads for its parallel parts; 0 is one for each core.
pub fn with_jobs<T: Send>(jobs: usize, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let (mut work, mut result) = (Some(work), None);
    run_in_pool(jobs, &mut || result = work.take().map(|work| work()))?;
    Ok(result.expect("the pool has run the work"))
}

fn run_in_pool(jobs: usize, work: &mut (dyn FnMut() + Send)) -> Result<(), Error> {
    Options { jobs: Some(jobs), ..Options::default() }.pool()?.install(work);
    Ok(())
}
