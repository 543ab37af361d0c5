//! Each kind of gap, in words, with what to do about it.

use std::fmt::Write;

use auxtrace::{GapKind, GapRecord, Reason, Report, printable};
use bytesize::ByteSize;

/// `--report` has them all.
const MAX_KINDS: usize = 12;

/// A paragraph for each kind of gap, the largest first.
pub fn describe(report: &Report) -> String {
    let mut text = String::new();
    for GapKind { count, bytes, first, .. } in report.gap_kinds.iter().take(MAX_KINDS) {
        let share = 100.0 * *bytes as f64 / report.trace_bytes.max(1) as f64;
        let gaps = super::message::count(*count, "gap", "gaps");
        let address =
            first.address.map(|address| format!(", address {address:x}")).unwrap_or_default();
        let _ = writeln!(
            text,
            "{share:6.2}% {}: {gaps}, {}; first at offset {}{address}",
            first.reason.name(),
            ByteSize(*bytes),
            first.offset
        );
        for line in explain(first).lines() {
            let _ = writeln!(text, "        {line}");
        }
    }
    if report.gap_kinds.iter().any(|kind| kind.first.hides_returns()) {
        text += "        a compressed return from missing code has no address, so its caller's flow is \
                 lost too; if the code cannot be had, record with -e intel_pt/noretcomp/\n";
    }
    if let Some(more @ 1..) = report.gap_kinds.len().checked_sub(MAX_KINDS) {
        let _ = writeln!(text, "        and {more} more kinds, which --report lists");
    }
    text
}

fn explain(gap: &GapRecord) -> String {
    let file = gap.file().map_or("the code".into(), printable);
    match gap.reason {
        Reason::MissingCode => match gap.why_file_is_missing() {
            Some(why) => why,
            None if file.ends_with(".ko") => format!(
                "{file} does not say where its branches to other code go; record with --kcore"
            ),
            None => format!(
                "{file} has no code there; give the whole of the build that ran with --image FILE"
            ),
        },
        Reason::NoMapping => "no code is known at that address; give it with --image FILE@ADDR, \
                              or the kernel's with --vmlinux FILE"
            .into(),
        Reason::Guest => "a virtual machine ran there, or may have after lost trace; give its kernel \
                          with --guest-vmlinux FILE[@ADDR], where ADDR is its _text. A guest's \
                          programs and modules are not decoded"
            .into(),
        Reason::AmbiguousCode => {
            "two files were mapped there in turn, and the trace does not say when; \
                                  record with timestamps, or with address randomisation on"
                .into()
        }
        Reason::Mismatch => format!(
            "the trace contradicts {file}: it may be the wrong image, be at the wrong address \
             (--image FILE@ADDR) or have been patched, or the trace may be corrupt"
        ),
        Reason::EndlessLoop => format!(
            "{file} loops for ever where the trace goes on: it may be the wrong image, or have been patched"
        ),
        Reason::NoSync => {
            "nothing can be decoded before a sync point; that is normal at the start of a \
                           wrapped buffer, and more frequent syncs lose less"
                .into()
        }
        Reason::UnknownSource => format!(
            "no source in the capture has trace id {:#x}: another unit shares the sink, or the frames are corrupt",
            gap.trace_id.unwrap_or(0)
        ),
        Reason::Overflow => {
            "the trace unit could not keep up; trace less, with --filter or without cycle counts"
                .into()
        }
        Reason::LostData => {
            "the buffer filled before it was read; record with a larger one (-m ,SIZE), \
                             or trace less with --filter"
                .into()
        }
        Reason::Truncated => "the trace stops short; if the file was cut, copy it again".into(),
        Reason::BadPacket => {
            "the trace is corrupt, or the trace unit's registers are not as given; \
                              `trace show packets` shows the place"
                .into()
        }
        Reason::UnknownPath => "the trace leaves the path out; on Arm, record without Q elements, and on Intel, record without notnt, or give the address filter with --reg".into(),
        _ => "this mode of tracing is not decoded; record instruction trace alone".into(),
    }
}
