//! Rewrites a perf.data file as other recorders would have written it.

use auxtrace::internals::perfdata::{PerfReader, feature, kind};

/// In pipe mode, without features, and perhaps as `perf record -z` compresses it.
pub fn piped(file: &[u8], compress: bool) -> Vec<u8> {
    let mut out = [&b"PERFILE2"[..], &words(&[16])].concat();
    for (attr, ids) in events(file) {
        out.extend(record(kind::ATTR, &[attr, ids].concat()));
    }
    for (kind, whole, trace) in records(file) {
        if compress && kind < kind::ATTR {
            out.extend(record(kind::COMPRESSED, &zstd::encode_all(whole, 1).unwrap()));
        } else {
            out.extend([whole, trace].concat());
        }
    }
    out
}

/// As simpleperf writes a per-CPU capture, perhaps with its trace compressed.
pub fn simpleperf(file: &[u8], compress: bool, own_record_size: usize) -> Vec<u8> {
    const HEADER: usize = 104;
    let (mut ids, mut attrs) = (Vec::new(), Vec::new());
    for (attr, own) in events(file) {
        let longer = [&attr[..4], &136_u32.to_le_bytes(), &attr[8..], &[0; 8]].concat();
        attrs.extend([longer, words(&[HEADER + ids.len(), own.len()])].concat());
        ids.extend(own);
    }
    let start = HEADER + ids.len() + attrs.len();

    // A record of its own keeps the high half of its size in `misc`.
    let (high, low) = (own_record_size >> 16, own_record_size & 0xffff);
    let (mut data, mut index) = (words(&[0x8001 | high << 32 | low << 48]), Vec::new());
    data.resize(own_record_size, 0);
    for (kind, whole, trace) in records(file).filter(|it| it.0 != kind::FINISHED_ROUND) {
        if kind == kind::AUXTRACE {
            let trace = if compress { zstd::encode_all(trace, 1).unwrap() } else { trace.into() };
            index.extend(words(&[start + data.len(), whole.len()]));
            let (size, tid) = (words(&[trace.len()]), [0; 4]);
            data.extend([&whole[..8], &size, &whole[16..36], &tid, &whole[40..], &trace].concat());
        } else {
            data.extend(whole);
        }
    }

    let reader = PerfReader::new(file).unwrap();
    let features = [
        (feature::BUILD_ID, reader.features().get(feature::BUILD_ID).unwrap()),
        (feature::AUXTRACE, &index),
        (feature::SIMPLEPERF_META_INFO, b"product_props\0phone\0"),
    ];
    let (mut bits, mut table, mut sections) = ([0; 32], Vec::new(), Vec::<u8>::new());
    for (number, bytes) in features {
        bits[usize::from(number / 8)] |= 1 << (number % 8);
        let offset = start + data.len() + 16 * features.len() + sections.len();
        table.extend(words(&[offset, bytes.len()]));
        sections.extend(bytes);
    }
    let header = [HEADER, 136 + 16, HEADER + ids.len(), attrs.len(), start, data.len(), 0, 0];
    [b"PERFILE2".into(), words(&header), bits.into(), ids, attrs, data, table, sections].concat()
}

/// Each event's attr and ids.
fn events(file: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    section(file, &file[24..]).chunks(word(&file[16..])).map(|entry| {
        let (attr, ids) = entry.split_at(entry.len() - 16);
        (attr, section(file, ids))
    })
}

/// Each record's kind, its bytes, and the trace that follows it.
fn records(file: &[u8]) -> impl Iterator<Item = (u32, &[u8], &[u8])> {
    let mut data = section(file, &file[40..]);
    std::iter::from_fn(move || {
        let header = word(data.get(..8)?);
        let (kind, whole) = (header as u32, data.split_off(..header >> 48)?);
        let trace = if kind == kind::AUXTRACE { word(&whole[8..]) } else { 0 };
        Some((kind, whole, data.split_off(..trace)?))
    })
}

fn section<'a>(file: &'a [u8], place: &[u8]) -> &'a [u8] {
    &file[word(place)..][..word(&place[8..])]
}

fn word(bytes: &[u8]) -> usize {
    usize::from_le_bytes(*bytes.first_chunk().unwrap())
}

fn words(words: &[usize]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn record(kind: u32, body: &[u8]) -> Vec<u8> {
    [&words(&[kind as usize | (8 + body.len()) << 48]), body].concat()
}
