//! The views of `trace show`.

use std::io::Write;

use auxtrace_flow::Isa;

use crate::Error;
use crate::capture::Capture;
use crate::flow::{self, Options, Report};
use crate::output::calls::CallFilter;
use crate::output::samples::Itrace;
use crate::output::table::{Column, TableFormat};
use crate::output::views::{self, Disassembler, Layout, Steps, ViewKind};
use crate::output::{calls, events};

/// What [`Decoder::write_text`](crate::Decoder::write_text) prints.
///
/// `fields` are the names that `trace show -F` takes. With none, the layout is for people to read,
/// and may change.
#[derive(Clone)]
pub struct View {
    pub(super) layout: Layout,
    subject: Subject,
}

#[derive(Clone)]
enum Subject {
    Steps(Disassembler),
    Calls { filter: CallFilter, max_depth: usize },
    Stack,
    Events(Itrace),
    Packets,
}

/// What [`Decoder::write_text`](crate::Decoder::write_text) found.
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
        Self::new(ViewKind::Branches, fields, Subject::Steps(|_, _, _| String::new()))
    }

    /// A line for each run of consecutive instructions.
    pub fn ranges(fields: &[String]) -> Result<Self, Error> {
        Self::new(ViewKind::Ranges, fields, Subject::Steps(|_, _, _| String::new()))
    }

    /// A line for each instruction. `disassemble` gives the text of one, from its address and bytes.
    pub fn instructions(
        fields: &[String],
        disassemble: fn(Isa, u64, &[u8]) -> String,
    ) -> Result<Self, Error> {
        Self::new(ViewKind::Instructions, fields, Subject::Steps(disassemble))
    }

    /// A line for each call and return within the outermost `max_depth` frames.
    pub fn calls(fields: &[String], max_depth: usize) -> Result<Self, Error> {
        Self::new(
            ViewKind::Calls,
            fields,
            Subject::Calls { filter: CallFilter::default(), max_depth },
        )
    }

    /// A line for each frame of each thread's stack at its last instruction, innermost first.
    pub fn stack(fields: &[String]) -> Result<Self, Error> {
        Self::new(ViewKind::Stack, fields, Subject::Stack)
    }

    /// A line for each event of the trace, and for each of the capture's own samples. Of `itrace`,
    /// `b`, `c` and `r` add branches, calls and returns, and `L` and `G` give the samples branch
    /// stacks and call chains.
    pub fn events(fields: &[String], itrace: Itrace) -> Result<Self, Error> {
        Self::new(ViewKind::Events, fields, Subject::Events(itrace))
    }

    /// A line for each packet of the chosen CPUs. It needs no code, and its [`Listed::report`] is empty.
    pub fn packets(fields: &[String]) -> Result<Self, Error> {
        Self::new(ViewKind::Packets, fields, Subject::Packets)
    }

    /// Writes it in this format. A table for which no fields were named has the usual ones.
    #[must_use]
    pub fn format(mut self, format: TableFormat) -> Self {
        self.layout.format = format;
        self
    }

    /// Whether inlined functions count as functions: the field `function` is then the innermost.
    #[must_use]
    pub fn inline(mut self, inline: bool) -> Self {
        self.layout.inline = inline;
        self
    }

    /// Keeps only each thread's last `count` rows; of packets, each source's. For branches, ranges
    /// and instructions, only the end of the trace is decoded, where that is certain to hold them.
    #[must_use]
    pub fn last(mut self, count: u64) -> Self {
        self.layout.last = Some(count);
        self
    }

    /// A column for each of its fields, with no rows.
    pub fn columns(&self) -> Vec<Column> {
        self.layout.columns()
    }

    /// Of [calls](Self::calls), only those that `filter` keeps. Other views ignore it.
    #[must_use]
    pub fn filter(mut self, filter: CallFilter) -> Self {
        if let Subject::Calls { filter: own, .. } = &mut self.subject {
            *own = filter;
        }
        self
    }

    fn new(kind: ViewKind, fields: &[String], subject: Subject) -> Result<Self, Error> {
        Ok(Self { layout: Layout::new(kind, fields).map_err(Error::setting)?, subject })
    }

    pub(super) fn write(
        &self,
        capture: &Capture,
        options: &Options,
        out: &mut (dyn Write + Send),
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<Listed, flow::Error> {
        let layout = &self.layout;
        layout.write_header(out)?;
        let report = match &self.subject {
            &Subject::Steps(disassembler) => {
                Steps { capture, layout, disassembler }.write_steps(options, out, progress)?
            }
            Subject::Calls { filter, max_depth } => {
                let filter =
                    CallFilter { inline: filter.inline || layout.inline, ..filter.clone() };
                calls::write_tree(capture, options, layout, (&filter, *max_depth), out, progress)?
            }
            Subject::Packets => {
                let is_empty = views::write_packets(capture, options, layout, out)? == 0;
                return Ok(Listed { report: Report::default(), is_empty });
            }
            Subject::Stack => calls::write_stacks(capture, options, layout, out, progress)?,
            Subject::Events(itrace) => {
                let (report, is_empty) =
                    events::write(capture, options, layout, itrace, out, progress)?;
                return Ok(Listed { report, is_empty });
            }
        };
        Ok(Listed { is_empty: report.instructions == 0, report })
    }
}
