//! A CPU's own events, from the JSON that perf (an array of events) and Intel (an object with
//! `Events`) publish.

use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use serde_json::Value;

use super::syntax::number;
use super::{Error, Pmu};

/// Keys of an event, and the terms that they set.
const TERMS: [(&str, &str); 8] = [
    ("EdgeDetect", "edge"),
    ("Invert", "inv"),
    ("CounterMask", "cmask"),
    ("AnyThread", "any"),
    ("Equal", "eq"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("SampleAfterValue", "period"),
];

/// Arm's lists refer to the architecture's events, which perf keeps in these files, two
/// directories above a CPU's own.
const ARCHITECTURE_FILES: [&str; 2] = ["common-and-microarch.json", "recommended.json"];

type JsonObject = serde_json::Map<String, Value>;

#[derive(Clone, Debug)]
pub(super) struct VendorEvent {
    /// In lower case.
    pub name: String,
    pub description: String,
    /// The terms that it stands for, or why it cannot be encoded.
    pub terms: Result<String, String>,
    pub file: PathBuf,
    /// The kind of PMU that counts it, if not any core's.
    pub unit: Option<String>,
}

impl VendorEvent {
    pub fn is_on(&self, pmu: &Pmu) -> bool {
        let Some(unit) = &self.unit else {
            return pmu.is_core();
        };
        // A unit with several instances has a PMU for each: `uncore_imc_0`, `uncore_imc_1`.
        let kind = pmu.name.trim_end_matches(|c: char| c.is_ascii_digit());
        let kind = kind.trim_end_matches('_');
        pmu.name == *unit || kind.strip_prefix("uncore_").unwrap_or(kind) == unit
    }
}

/// The events of a file, or of the `.json` files in a directory.
pub(super) fn load(path: &Path) -> Result<Vec<VendorEvent>, Error> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries = fs::read_dir(path).map_err(|error| Error::list(path, error))?;
        files = entries.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| (file.extension()).is_some_and(|e| e.eq_ignore_ascii_case("json")));
        files.sort();
    }
    let mut standard = None;
    let mut events = Vec::new();
    for file in &files {
        for mut entry in entries(file)? {
            if let Some(name) = text(&entry, "ArchStdEvent") {
                let standard = match &standard {
                    Some(standard) => standard,
                    None => standard.insert(architecture_events(file)?),
                };
                // A name that is not there is a metric's.
                for (key, value) in standard.get(&name.to_lowercase()).into_iter().flatten() {
                    entry.entry(key).or_insert_with(|| value.clone());
                }
            }
            events.extend(event(&entry, file));
        }
    }
    if events.is_empty() {
        let remedy = "it has no events; name one CPU's JSON file, or the directory of its files";
        return Err(Error::list(path, remedy));
    }
    Ok(events)
}

fn entries(file: &Path) -> Result<Vec<JsonObject>, Error> {
    let bytes = fs::read(file).map_err(|error| Error::list(file, error))?;
    let json = serde_json::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'));
    let list =
        match json.map_err(|error| Error::list(file, format!("not JSON in UTF-8: {error}")))? {
            Value::Object(mut object) => object.remove("Events").unwrap_or_default(),
            list => list,
        };
    // Files of metrics and their groups lie beside those of events, in other shapes.
    Ok(serde_json::from_value(list).unwrap_or_default())
}

fn architecture_events(near: &Path) -> Result<HashMap<String, JsonObject>, Error> {
    let full = fs::canonicalize(near).map_err(|error| Error::list(near, error))?;
    let directories = full.ancestors().skip(1).take(3);
    let files = directories.flat_map(|directory| ARCHITECTURE_FILES.map(|n| directory.join(n)));
    let mut events = HashMap::default();
    for file in files.filter(|file| file.is_file()) {
        for entry in entries(&file)? {
            if let Some(name) = text(&entry, "EventName") {
                events.insert(name.to_lowercase(), entry);
            }
        }
    }
    if events.is_empty() {
        let file = ARCHITECTURE_FILES[0];
        let remedy = format!("it refers to events in perf's {file}; put that file beside it");
        return Err(Error::list(near, remedy));
    }
    Ok(events)
}

fn text(entry: &JsonObject, key: &str) -> Option<String> {
    match entry.get(key)? {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// A key's number, or 0 without it. Of alternatives such as `0xB7, 0xBB`, the first: the kernel
/// moves the event to another when it must.
fn value(entry: &JsonObject, key: &str) -> Result<u64, String> {
    let Some(text) = text(entry, key) else {
        return Ok(0);
    };
    let first = text.split(',').next().unwrap_or_default();
    number(first.trim()).ok_or_else(|| format!("its {key} `{text}` is not a number"))
}

fn event(entry: &JsonObject, file: &Path) -> Option<VendorEvent> {
    let name = text(entry, "EventName")?.to_lowercase();
    let description = text(entry, "BriefDescription").or_else(|| text(entry, "PublicDescription"));
    let unit = text(entry, "Unit").map(|unit| unit.to_lowercase());
    let unit = unit.and_then(|unit| match unit.as_str() {
        "cpu" | "core" => None,
        "cbo" => Some("cbox".to_owned()),
        "upi ll" => Some("upi".to_owned()),
        "l3pmc" => Some("amd_l3".to_owned()),
        "dfpmc" => Some("amd_df".to_owned()),
        "umcpmc" => Some("amd_umc".to_owned()),
        _ => Some(unit),
    });
    Some(VendorEvent {
        terms: terms(&name, entry),
        description: description.unwrap_or_default(),
        file: file.to_owned(),
        name,
        unit,
    })
}

fn terms(name: &str, entry: &JsonObject) -> Result<String, String> {
    let code = value(entry, "EventCode")? | value(entry, "ExtSel")? << 8;
    let umask = value(entry, "UMask")? | value(entry, "UMaskExt")? << 8;
    let (code, umask) = fixed_counter(name).unwrap_or((code, umask));
    let mut terms = match entry.contains_key("ConfigCode") {
        true => format!("config={:#x}", value(entry, "ConfigCode")?),
        false => format!("event={code:#x}"),
    };
    let mut values = vec![("umask", umask)];
    for (key, term) in TERMS {
        values.push((term, value(entry, key)?));
    }
    match value(entry, "MSRIndex")? {
        0 => {}
        0x1a6 | 0x1a7 => values.push(("offcore_rsp", value(entry, "MSRValue")?)),
        0x3f6 => values.push(("ldlat", value(entry, "MSRValue")?)),
        0x3f7 => values.push(("frontend", value(entry, "MSRValue")?)),
        msr => return Err(format!("it needs MSR {msr:#x}, for which no term is known")),
    }
    for (term, value) in values.into_iter().filter(|(_, value)| *value != 0) {
        terms += &format!(",{term}={value:#x}");
    }
    // Intel's own files describe a filter in prose, or say `na`; perf's give terms.
    if let Some(filter) = text(entry, "Filter").filter(|filter| filter.contains('=')) {
        terms += &format!(",{filter}");
    }
    Ok(terms)
}

/// The event and unit mask by which Linux knows Intel's first three fixed counters.
///
/// The lists give these events code 0, and unit masks that differ between generations. The first
/// two have architectural equivalents. The third has only its pseudo-encoding: event 0x3c with
/// unit mask 1 is `bus-cycles`, which on most CPUs ticks at another rate.
fn fixed_counter(name: &str) -> Option<(u64, u64)> {
    match name.strip_prefix("cpu_clk_unhalted.") {
        Some("thread" | "thread_any" | "core") => Some((0x3c, 0)),
        Some("ref" | "ref_tsc") => Some((0, 3)),
        _ => (name == "inst_retired.any").then_some((0xc0, 0)),
    }
}
