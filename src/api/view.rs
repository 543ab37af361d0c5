//! The views of `trace show` that need the flow.

use std::io::Write;

use auxtrace_flow::Isa;

use super::Decoder;
use crate::Error;
use crate::flow::{self, Report};
use crate::output::calls::{self, TreeColumns};
use crate::output::events::{self, EventColumns};
use crate::output::samples::Itrace;
use crate::output::text::{self, Columns, Disassembler, Text};

/// What [`Decoder::write_text`] prints.
///
/// `fields` are the names that `trace show -F` takes. With none, the layout is for people to read,
/// and may change.
pub struct View(Lines);

enum Lines {
    Flow(Columns, Disassembler),
    Calls(TreeColumns),
    Events(EventColumns, Itrace),
}

/// What [`Decoder::write_text`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The totals and the gaps.
    pub report: Report,
    /// Whether there was nothing to list but gaps.
    pub is_empty: bool,
}

impl View {
    /// A line for each taken branch.
    pub fn branches(fields: &[String]) -> Result<Self, Error> {
        Self::flow(text::View::Branches, fields, |_, _, _| String::new())
    }

    /// A line for each run of consecutive instructions.
    pub fn ranges(fields: &[String]) -> Result<Self, Error> {
        Self::flow(text::View::Ranges, fields, |_, _, _| String::new())
    }

    /// A line for each instruction. `disassemble` gives the text of one, from its address and bytes.
    pub fn instructions(
        fields: &[String],
        disassemble: fn(Isa, u64, &[u8]) -> String,
    ) -> Result<Self, Error> {
        Self::flow(text::View::Instructions, fields, disassemble)
    }

    /// A line for each call and return within the outermost `max_depth` frames.
    pub fn calls(fields: &[String], max_depth: usize) -> Result<Self, Error> {
        Ok(Self(Lines::Calls(TreeColumns::new(fields, max_depth).map_err(Error::setting)?)))
    }

    /// A line for each event of the trace, and for each of the capture's own samples. Of `itrace`,
    /// `b`, `c` and `r` add branches, calls and returns, and `L` and `G` give the samples branch
    /// stacks and call chains.
    pub fn events(fields: &[String], itrace: Itrace) -> Result<Self, Error> {
        let columns = EventColumns::new(fields).map_err(Error::setting)?;
        Ok(Self(Lines::Events(columns, itrace)))
    }

    fn flow(view: text::View, fields: &[String], assembly: Disassembler) -> Result<Self, Error> {
        Ok(Self(Lines::Flow(Columns::new(view, fields).map_err(Error::setting)?, assembly)))
    }

    pub(super) fn write(
        &self,
        &Decoder { capture, ref options, progress }: &Decoder,
        out: &mut (dyn Write + Send),
    ) -> Result<Listed, flow::Error> {
        let report = match &self.0 {
            &Lines::Flow(ref columns, disassembler) => {
                let text = Text { capture, columns, disassembler };
                flow::run(capture, options, &text, out, progress)?.report
            }
            Lines::Calls(columns) => calls::write_tree(capture, options, columns, out, progress)?,
            Lines::Events(columns, itrace) => {
                let (report, is_empty) =
                    events::write(capture, options, columns, itrace, out, progress)?;
                return Ok(Listed { report, is_empty });
            }
        };
        Ok(Listed { is_empty: report.instructions == 0, report })
    }
}
