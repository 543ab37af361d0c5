//! What to do about each kind of gap.

use auxtrace_flow::Reason;

use super::GapTotal;
use crate::GapRecord;
use crate::file::printable;

impl GapRecord {
    /// Its cause and what to do about it, in one line or several that are safe to print.
    pub fn remedy(&self) -> String {
        let file = self.file().map_or("the code".into(), printable);
        match self.reason {
            Reason::MissingCode => match self.why_file_is_missing() {
                Some(why) => why,
                None if file.ends_with(".ko") => format!(
                    "{file} does not say where its branches to other code go; record with --kcore"
                ),
                None => format!(
                    "{file} has no code there; give the whole of the build that ran with --image FILE"
                ),
            },
            Reason::NoMapping => {
                "no code is known at that address; give it with --image FILE@ADDR, or the \
                 kernel's with --vmlinux FILE"
                    .into()
            }
            Reason::Guest => {
                "a virtual machine ran there, or may have after lost trace; give its kernel \
                 with --guest-vmlinux FILE[@ADDR], where ADDR is its _text. A guest's programs \
                 and modules are not decoded"
                    .into()
            }
            Reason::AmbiguousCode => {
                "two files were mapped there in turn, and the trace does not say when; record \
                 with timestamps, or with address randomisation on"
                    .into()
            }
            Reason::Mismatch => format!(
                "the trace contradicts {file}: it may be the wrong image, be at the wrong \
                 address (--image FILE@ADDR) or have been patched, or the trace may be corrupt"
            ),
            Reason::EndlessLoop => format!(
                "{file} loops for ever where the trace goes on: it may be the wrong image, or \
                 have been patched"
            ),
            Reason::NoSync => {
                "nothing can be decoded before a sync point; that is normal at the start of a \
                 wrapped buffer, and more frequent syncs lose less"
                    .into()
            }
            Reason::UnknownSource => format!(
                "no source in the capture has trace id {:#x}: another unit shares the sink, or \
                 the frames are corrupt",
                self.trace_id.unwrap_or(0)
            ),
            Reason::Overflow => {
                "the trace unit could not keep up; trace less, with --filter or without cycle \
                 counts"
                    .into()
            }
            Reason::LostData => {
                "the buffer filled before it was read; record with a larger one (-m ,SIZE), or \
                 trace less with --filter"
                    .into()
            }
            Reason::Truncated => "the trace stops short; if the file was cut, copy it again".into(),
            Reason::BadPacket => {
                "the trace is corrupt, or the trace unit's registers are not as given; `trace \
                 show packets` shows the place"
                    .into()
            }
            Reason::UnknownPath => {
                "the trace leaves the path out; on Arm, record without Q elements, and on \
                 Intel, record without notnt, or give the address filter with --reg"
                    .into()
            }
            _ => "this mode of tracing is not decoded; record instruction trace alone".into(),
        }
    }
}

pub fn of_saved(gaps: &GapTotal) -> String {
    let place = gaps.file.as_deref().map(|file| format!(", in {}", printable(file)));
    format!(
        "the counts were saved with these gaps{}; decode their captures again for the remedy",
        place.unwrap_or_default()
    )
}
