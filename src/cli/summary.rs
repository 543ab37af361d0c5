//! The closing summary, for people.

use std::fmt::Write;
use std::time::Duration;

use auxtrace::unstable::{GapTotal, Summary};
use auxtrace::{Reason, printable};
use bytesize::ByteSize;

use super::message::count;

/// `--report` has them all.
const MAX_KINDS: usize = 12;

pub fn text(summary: &Summary, elapsed: Duration) -> String {
    let (totals, captures) = (summary.totals(), summary.captures());
    let mut text = match (summary.samples, totals.trace_bytes) {
        _ if captures.is_empty() => return String::new(),
        (Some(samples), 0) => format!("{}, and no trace\n", count(samples, "sample", "samples")),
        (None, 0) if captures.iter().any(|it| it.is_saved) => String::new(),
        _ => headline(summary, elapsed) + &gaps(summary),
    };
    if let other @ 1.. = totals.other_bytes {
        let _ = writeln!(
            text,
            "{} of STM, ITM or data trace is not instruction trace",
            ByteSize(other)
        );
    }
    if let left_out @ 1.. = left_out(summary) {
        let _ = writeln!(text, "left out {left_out} of {} captures", captures.len());
    }
    text
}

pub fn left_out(summary: &Summary) -> usize {
    summary.captures().iter().filter(|it| it.error.is_some()).count()
}

fn headline(summary: &Summary, elapsed: Duration) -> String {
    let (totals, seconds) = (summary.totals(), elapsed.as_secs_f64());
    let samples = summary.samples.map(|it| format!(", {}", count(it, "sample", "samples")));
    let speed = match summary.captures().iter().any(|it| it.is_saved) {
        true => ", with that of the saved counts".into(),
        false => {
            let rate = totals.instructions as f64 / seconds / 1e6;
            format!(" in {seconds:.2} s ({rate:.0} M instructions/s)")
        }
    };
    format!(
        "{}, {}{} from {} of trace{speed}; {}\n",
        count(totals.instructions, "instruction", "instructions"),
        count(totals.branches, "branch", "branches"),
        samples.unwrap_or_default(),
        ByteSize(totals.trace_bytes),
        if summary.has_gaps() { "with gaps:" } else { "no gaps" },
    )
}

/// A paragraph for each kind of gap, the largest first.
pub fn gaps(summary: &Summary) -> String {
    let (mut text, groups) = (String::new(), summary.gap_groups());
    for group in groups.iter().take(MAX_KINDS) {
        text += &gap_total(&group.total, summary.totals().trace_bytes);
        if group.captures > 1 {
            let _ = write!(text, ", in {} captures", group.captures);
        }
        text += "; first";
        if summary.captures().len() > 1 || group.offset.is_none() {
            let _ = write!(text, " in {}", printable(&group.capture));
        }
        text.extend(group.offset.map(|offset| format!(" at offset {offset}")));
        text.extend(group.address.map(|address| format!(", address {address:x}")));
        text += "\n";
        text.extend(group.remedy.lines().map(|line| format!("        {line}\n")));
    }
    if groups.iter().any(|group| group.hides_returns) {
        text += "        a compressed return from missing code has no address, so its caller's flow is \
                 lost too; if the code cannot be had, record with -e intel_pt/noretcomp/\n";
    }
    if let Some(more @ 1..) = groups.len().checked_sub(MAX_KINDS) {
        let _ = writeln!(text, "        and {more} more kinds, which --report lists");
    }
    text
}

pub fn gap_total(total: &GapTotal, trace_bytes: u64) -> String {
    let share = 100.0 * total.bytes as f64 / trace_bytes.max(1) as f64;
    let (reason, gaps) = (printable(&total.reason), count(total.count, "gap", "gaps"));
    format!("{share:6.2}% {reason}: {gaps}, {}", ByteSize(total.bytes))
}

/// How much of the captures' trace is not in the `result`.
pub fn lack(summary: &Summary, result: &str) -> String {
    // Such trace never reached a file, so its size is unknown.
    let lost = [Reason::Overflow, Reason::LostData].map(Reason::name);
    let has_losses = summary.gap_groups().iter().any(|it| lost.contains(&&*it.total.reason));
    let losses = if has_losses { ", and all that was lost in recording" } else { "" };
    let totals = summary.totals();
    let share = 100.0 * totals.gap_bytes as f64 / totals.trace_bytes.max(1) as f64;
    match totals.gap_bytes != 0 || has_losses {
        true => format!("the {result} lacks {share:.2}% of the trace{losses}\n"),
        false => String::new(),
    }
}
