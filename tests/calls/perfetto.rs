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

pub fn python() -> Command {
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
    /// The calls, in the order of their starts.
    pub slices: Vec<Slice>,
    /// The other slices, likewise.
    pub interruptions: Vec<Slice>,
    /// Its own, and those of the tracks under it.
    pub marks: Vec<Mark>,
    /// Each slice's name at its start, and each end.
    changes: Vec<Option<String>>,
    /// Whether each is a call, and its index among its kind.
    open: Vec<(bool, usize)>,
    time: u64,
}

impl Track {
    pub fn tree(&self) -> String {
        nested(self.changes.iter().map(|it| it.as_deref()))
    }

    fn of_kind(&mut self, is_call: bool) -> &mut Vec<Slice> {
        if is_call { &mut self.slices } else { &mut self.interruptions }
    }

    pub fn slice(&self, name: &str) -> &Slice {
        self.slices.iter().chain(&self.interruptions).find(|slice| slice.name == name).unwrap()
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
            let parent = tracks[&uuid].descriptor.get("parentUuid");
            let uuid = parent.filter(|_| event["type"] == "TYPE_INSTANT").map_or(uuid, number);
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
                let (depth, is_call) = (track.open.len(), binary != "interruption");
                let index = track.of_kind(is_call).len();
                track.open.push((is_call, index));
                track.changes.push(Some(name.clone()));
                let slice = Slice { name, binary, depth, start: time, ..Slice::default() };
                track.of_kind(is_call).push(slice);
            } else {
                assert_eq!(event["type"], "TYPE_SLICE_END");
                let count = &event["debugAnnotations"][0];
                assert_eq!(annotations[&number(&count["nameIid"])], "instructions");
                let (is_call, index) = track.open.pop().unwrap();
                let slice = &mut track.of_kind(is_call)[index];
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
