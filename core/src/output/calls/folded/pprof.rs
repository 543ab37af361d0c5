//! The part of pprof's `profile.proto` that counts by stack need, under its names and numbers.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;

use super::contexts::MergedTrees;
use super::{Folded, NodeLabel};

/// A text is an index into `string_table`. Ids count from 1.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
}

/// Samples are written one by one, as this field of the profile.
const SAMPLE_TAG: u32 = 2;

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    value: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    filename: u64,
    /// So that pprof does not look for the binary, to name its addresses.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    /// Innermost first: all but the last are inlined.
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint64, tag = "2")]
    line: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    filename: u64,
}

#[derive(Default)]
struct Tables {
    profile: Profile,
    texts: HashMap<String, u64>,
    mappings: HashMap<u64, u64>,
    functions: HashMap<(u64, u64), u64>,
}

impl Tables {
    fn text(&mut self, text: &str) -> u64 {
        let table = &mut self.profile.string_table;
        *self.texts.entry(text.into()).or_insert_with(|| {
            table.push(text.into());
            table.len() as u64 - 1
        })
    }

    fn location(&mut self, label: &NodeLabel) -> u64 {
        let mut line = Vec::new();
        for (function, place) in label.iter().rev() {
            let (file, number) = place.as_ref().map_or(("", 0), |it| (&it.0, it.1));
            let (name, filename) = (self.text(&function.name), self.text(file));
            let id = self.functions.len() as u64 + 1;
            let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
                self.profile.function.push(Function { id, name, filename });
                id
            });
            line.push(Line { function_id, line: number.into() });
        }
        let (filename, id) = (self.text(&label[0].0.binary), self.mappings.len() as u64 + 1);
        let mapping_id = *self.mappings.entry(filename).or_insert_with(|| {
            self.profile.mapping.push(Mapping { id, filename, has_functions: true });
            id
        });
        let id = self.profile.location.len() as u64 + 1;
        self.profile.location.push(Location { id, mapping_id, line });
        id
    }
}

fn write(Folded { trees, labels, event, .. }: &Folded, out: &mut dyn Write) -> io::Result<()> {
    let mut sorted: Vec<_> = labels.iter().collect();
    sorted.sort_unstable();
    let mut ranks = vec![[0; 2]; sorted.len()];
    (0..).zip(&sorted).for_each(|(rank, it)| ranks[*it.1 as usize] = [2 * rank, 2 * rank + 1]);

    let mut tables = Tables::default();
    let [_, kind, unit] =
        ["", event.as_deref().unwrap_or("instructions"), "count"].map(|text| tables.text(text));
    tables.profile.sample_type.push(ValueType { kind, unit });
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    let (mut ids, mut stack, mut bytes) = (vec![None; sorted.len()], Vec::new(), Vec::new());
    MergedTrees::new(trees, &ranks).run(|depth, label, count| {
        let rank = ranks[label as usize][0] as usize / 2;
        stack.truncate(depth);
        stack.push(*ids[rank].get_or_insert_with(|| tables.location(sorted[rank].0)));
        let Some(count) = count else { return Ok(()) };
        let sample =
            Sample { location_id: stack.iter().rev().copied().collect(), value: vec![count] };
        bytes.clear();
        prost::encoding::message::encode(SAMPLE_TAG, &sample, &mut bytes);
        out.write_all(&bytes)
    })?;
    out.write_all(&tables.profile.encode_to_vec())?;
    out.into_inner()?.try_finish()
}

impl Folded {
    /// Writes a profile for `go tool pprof`. It has lines if this was made [with](Self::with_lines) them.
    pub fn write_pprof(&self, out: &mut impl Write) -> io::Result<()> {
        write(self, out)
    }
}
