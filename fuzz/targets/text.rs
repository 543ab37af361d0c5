//! The smaller parsers. The first part names one, and it gets the next two.

#![no_main]

use std::sync::LazyLock;

use auxtrace::event::Catalog;
use auxtrace::profile::Counts;
use auxtrace::tracepoint::{Decoder, Tracefs, TracingData};
use auxtrace::{Itrace, Length};
use auxtrace_fuzz::{capture, fixture, scratch, split};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [parser, first, second] = split(input);
    let text = String::from_utf8_lossy(first);
    match parser {
        b"format" => tracepoint(&TracingData::with_format("system", &text), second),
        b"tracing data" => drop(TracingData::from_bytes(first).map(|it| tracepoint(&it, second))),
        b"event" => {
            static CATALOG: LazyLock<Catalog> = LazyLock::new(catalog);
            let _ = CATALOG.parse(&text).map_err(|error| error.to_string());
        }
        b"event list" => {
            let mut catalog = catalog();
            if catalog.add_list(scratch("list.json", second)).is_ok() {
                catalog.list();
                let _ = catalog.parse(&text).map_err(|error| error.to_string());
            }
        }
        b"counts" => {
            let mut counts = Counts::default();
            for body in [first, second] {
                // A fuzzer seldom gets a checksum right.
                let _ = counts.add_saved(&[body, &crc32fast::hash(body).to_le_bytes()].concat());
            }
            capture::profiles(&counts);
        }
        b"itrace" => drop(text.parse::<Itrace>()),
        b"length" => drop(text.parse::<Length>()),
        _ => {}
    }
});

fn tracepoint(data: &TracingData, raw: &[u8]) {
    if let Some(record) = Decoder::new(data).decode(raw) {
        record.message(|address| Some(("symbol".into(), address & 0xff)));
        record.fields().for_each(|field| drop(field.to_string()));
    }
}

fn catalog() -> Catalog {
    Catalog::from_sysfs(fixture("sysfs")).with_tracefs(Tracefs::at(fixture("sysfs/tracing")))
}
