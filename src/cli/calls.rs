//! The options that choose among calls.

use auxtrace::{CallFilter, Length};

#[derive(clap::Args)]
pub struct CallArgs {
    /// Only the calls of this function, with their callees
    #[arg(long, value_name = "NAME")]
    function: Option<String>,

    /// Leave out shorter calls: a number with ns, us, ms, s, t (ticks) or i (instructions)
    #[arg(long, value_name = "LENGTH")]
    min_duration: Option<Length>,

    /// Measure time in each thread's cycles, which are then the ticks; the trace must have cycle counts
    #[arg(long)]
    cycles: bool,
}

impl CallArgs {
    pub fn filter(&self, inline: bool) -> CallFilter {
        let mut filter = CallFilter::default();
        filter.inline = inline;
        filter.function = self.function.clone();
        filter.shortest = self.min_duration;
        filter.cycles = self.cycles;
        filter
    }
}
