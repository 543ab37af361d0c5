//! For the same options, the attrs and AUXTRACE_INFO are perf 6.12's, but for what
//! docs/recording.md explains.

use auxtrace::internals::perfdata::sample_type::CPU;
use auxtrace::internals::perfdata::{Attr, RecordedEvent, attr_flag};

use crate::rig::Guest;

crate::for_both_units!(attrs_and_auxtrace_info_are_perfs);

const BPF_EVENT: u64 = 1 << 30;
const TEXT_POKE: u64 = 1 << 33;
const BUILD_ID: u64 = 1 << 34;

/// An attr without the fields that are meant to differ.
fn comparable(event: &RecordedEvent, guest: &Guest) -> Attr {
    let mut attr = Attr { size: 0, ..event.attr };
    if event.name.starts_with("dummy") {
        attr.flags &= !(BPF_EVENT | BUILD_ID | attr_flag::DISABLED);
        attr.sample_type |= if guest.is_etm { CPU } else { 0 };
    } else if guest.is_etm {
        attr.aux_watermark = 0;
    }
    attr
}

fn attrs_and_auxtrace_info_are_perfs(guest: &Guest) {
    for options in ["default", "per-thread", "snapshot", "machine", "kernel", "filter", "terms"] {
        let [ours, perfs] = ["ours", "perf"].map(|recorder| {
            let file = guest.recorded(&format!("{recorder}-{options}"));
            let mut attrs = Vec::from_iter(file.events.iter().map(|it| comparable(it, guest)));
            // perf has one machine-wide event for context switches and another for text patches.
            if let Some(patches) = attrs.pop_if(|last| last.has_flag(TEXT_POKE)) {
                attrs[1].flags |= patches.flags;
            }
            (attrs, file.info.unwrap())
        });
        assert_eq!(ours, perfs, "{options}");
    }
}
