//! Reads a timeline with Perfetto's own definitions, from PyPI's `perfetto`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use auxtrace_synth::oracle;
use serde_json::Value;

use crate::scene::{Scene, errors, nested};

/// Prints a file as JSON, and fails if it has a field that Perfetto does not know.
const TO_JSON: &str = "
import sys
from google.protobuf.json_format import MessageToJson
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
trace = Trace.FromString(open(sys.argv[1], 'rb').read())
size = trace.ByteSize()
trace.DiscardUnknownFields()
assert trace.ByteSize() == size, 'unknown fields'
print(MessageToJson(trace, indent=None))
";

fn python() -> Command {
    Command::new(std::env::var_os("TRACE_PERFETTO_PYTHON").unwrap_or("python3".into()))
}

pub fn available() -> bool {
    let import = python().args(["-c", "import perfetto, google.protobuf"]).output();
    let found = import.is_ok_and(|output| output.status.success());
    if !found {
        oracle::skip("set TRACE_PERFETTO_PYTHON to a Python that has perfetto and protobuf");
    }
    found
}

#[derive(Debug, Default)]
pub struct Slice {
    pub name: String,
    pub binary: String,
    pub depth: usize,
    pub start: u64,
    pub end: u64,
    pub instructions: u64,
}

#[derive(Debug)]
pub struct Mark {
    pub name: String,
    pub time: u64,
    /// Each as `name=value`.
    pub fields: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Track {
    pub descriptor: Value,
    /// In the order of their starts.
    pub slices: Vec<Slice>,
    /// Its own, and those of the tracks under it.
    pub marks: Vec<Mark>,
    /// Each start, as an index into `slices`, and each end.
    changes: Vec<Option<usize>>,
    open: Vec<usize>,
    time: u64,
}

impl Track {
    pub fn tree(&self) -> String {
        nested(self.changes.iter().map(|it| it.map(|index| &*self.slices[index].name)))
    }

    pub fn slice(&self, name: &str) -> &Slice {
        self.slices.iter().find(|slice| slice.name == name).unwrap()
    }
}

/// By uuid.
pub struct Timeline(pub BTreeMap<u64, Track>);

/// JSON holds 64-bit numbers as text.
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap())
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

impl Timeline {
    #[track_caller]
    pub fn of(scene: &Scene, options: &str) -> Self {
        scene.text(&format!("timeline -o out {options}"));
        Self::read(&scene.path("out"))
    }

    /// Asserts that all is defined before it is used, and that slices nest and never run backwards.
    pub fn read(path: &Path) -> Self {
        let output = python().args(["-c", TO_JSON]).arg(path).output().unwrap();
        assert!(output.status.success(), "{}", errors(&output));
        let trace: Value = serde_json::from_slice(&output.stdout).unwrap();
        let packets = trace["packet"].as_array().unwrap();
        assert_eq!(packets[0]["sequenceFlags"], 1);
        let [mut names, mut binaries, mut annotations] = <[HashMap<u64, String>; 3]>::default();
        let mut tracks = BTreeMap::new();
        for packet in packets {
            assert_eq!(packet["trustedPacketSequenceId"], 1);
            for (table, name) in [
                (&mut names, "eventNames"),
                (&mut binaries, "eventCategories"),
                (&mut annotations, "debugAnnotationNames"),
            ] {
                for entry in packet["internedData"][name].as_array().into_iter().flatten() {
                    assert!(table.insert(number(&entry["iid"]), text(&entry["name"])).is_none());
                }
            }
            if let Some(descriptor) = packet.get("trackDescriptor") {
                let track = Track { descriptor: descriptor.clone(), ..Track::default() };
                assert!(tracks.insert(number(&descriptor["uuid"]), track).is_none());
            }
            let Some(event) = packet.get("trackEvent") else { continue };
            let (uuid, time) = (number(&event["trackUuid"]), number(&packet["timestamp"]));
            let uuid = tracks[&uuid].descriptor.get("parentUuid").map_or(uuid, number);
            let track = tracks.get_mut(&uuid).unwrap();
            if event["type"] == "TYPE_INSTANT" {
                let fields = event["debugAnnotations"].as_array().into_iter().flatten();
                let fields = fields.map(|it| text(&it["name"]) + "=" + &text(&it["stringValue"]));
                track.marks.push(Mark {
                    name: text(&event["name"]),
                    time,
                    fields: fields.collect(),
                });
                continue;
            }
            assert!(std::mem::replace(&mut track.time, time) <= time, "{packet}");
            if event["type"] == "TYPE_SLICE_BEGIN" {
                let name = names[&number(&event["nameIid"])].clone();
                let binary = binaries[&number(&event["categoryIids"][0])].clone();
                let (depth, index) = (track.open.len(), track.slices.len());
                track.slices.push(Slice { name, binary, depth, start: time, ..Slice::default() });
                track.open.push(index);
                track.changes.push(Some(index));
            } else {
                assert_eq!(event["type"], "TYPE_SLICE_END");
                let count = &event["debugAnnotations"][0];
                assert_eq!(annotations[&number(&count["nameIid"])], "instructions");
                let slice = &mut track.slices[track.open.pop().unwrap()];
                (slice.end, slice.instructions) = (time, number(&count["uintValue"]));
                track.changes.push(None);
            }
        }
        assert!(tracks.values().all(|track| track.open.is_empty()));
        Self(tracks)
    }

    pub fn thread(&self, tid: u32) -> &Track {
        let is_wanted = |track: &&Track| {
            track.descriptor.get("thread").is_some_and(|it| number(&it["tid"]) == u64::from(tid))
        };
        self.0.values().find(is_wanted).unwrap()
    }

    pub fn named(&self, name: &str) -> &Track {
        self.0.values().find(|track| track.descriptor["name"] == name).unwrap()
    }
}
