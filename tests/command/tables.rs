//! The views as CSV and JSON Lines, and the fields that name a place in a binary.

use auxtrace_synth::{Odds, pt};
use serde_json::{Map, Value};

use crate::maker::{Maker, Setup, Unit, Workload};
use crate::shell::Shell;

const VIEWS: [&str; 6] = ["branches", "ranges", "insns", "calls", "events", "packets"];
/// A window of the capture.
const SOME: &str = "--image demo --cpu 1";

fn json_rows(text: &str) -> Vec<Map<String, Value>> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_format_has_the_same_rows_and_fields() {
    let shell = Shell::new();
    for view in VIEWS {
        let refusal = shell.run(&format!("trace show {view} -F none")).err;
        let fields = refusal.split_once("fields are").unwrap().1.trim().replace(' ', "");
        let [plain, csv, jsonl] = ["text", "csv", "jsonl"].map(|format| {
            let show = format!("trace show {view} {SOME} -F {fields} --format {format}");
            shell.output(&format!("{show} | head -n {}", if format == "csv" { 301 } else { 300 }))
        });
        let mut csv = csv::Reader::from_reader(csv.as_bytes());
        let names: Vec<String> = csv.headers().unwrap().iter().map(Into::into).collect();
        assert_eq!(names.join(","), fields);
        let (records, objects) = (Vec::from_iter(csv.records()), json_rows(&jsonl));
        assert!(!objects.is_empty(), "{view}");
        assert_eq!((records.len(), plain.lines().count()), (objects.len(), objects.len()));
        for ((record, object), mut line) in records.iter().zip(&objects).zip(plain.lines()) {
            for (name, cell) in names.iter().zip(record.as_ref().unwrap()) {
                let in_json = match &object[name] {
                    Value::Null => String::new(),
                    Value::String(text) => text.clone(),
                    number => number.to_string(),
                };
                assert_eq!(cell, in_json, "{view}: {name}");
                let in_text = match cell {
                    "" => ["[unknown]", "-1", "-", "0"].into_iter().find(|it| line.starts_with(it)),
                    _ => Some(cell.strip_prefix("0x").unwrap_or(cell)),
                };
                line = line.strip_prefix(in_text.expect(line)).expect(line).trim_start();
            }
            assert_eq!(line, "");
        }
    }
}

#[test]
fn a_table_without_named_fields_has_nothing_but_rows() {
    let shell = Shell::new();
    for view in VIEWS {
        let rows =
            json_rows(&shell.output(&format!("trace show {view} {SOME} --format JSONL | head")));
        assert!(rows.iter().all(|row| row["cpu"] == 1) && !rows.is_empty(), "{view}");
    }
}

#[test]
fn an_address_has_its_function_build_id_and_place_in_the_file() {
    let shell = Shell::new();
    let notes = shell.output("readelf -n demo");
    let build_id = notes.split_once("Build ID:").unwrap().1.split_whitespace().next().unwrap();
    let show = format!("trace show insns {SOME} -F ip,vaddr,sym,function,build_id,cycles");
    for row in json_rows(&shell.output(&format!("{show} --format jsonl | head -n 1000"))) {
        // The program is not position-independent.
        assert_eq!(row["vaddr"], row["ip"]);
        assert_eq!(row["function"], row["sym"].as_str().unwrap().split_once('+').unwrap().0);
        assert_eq!((&row["build_id"], &row["cycles"]), (&build_id.into(), &Value::Null));
    }
    let calls =
        format!("trace show calls {SOME} -F kind,build_id,vaddr --format jsonl | tail -n 200");
    let branches = shell.output(&format!("trace show branches {SOME} -F kind,vaddr"));
    let calls = json_rows(&shell.output(&calls));
    let call = calls.iter().rfind(|row| row["kind"] == "call").unwrap();
    let last_byte = u64::from_str_radix(&call["vaddr"].as_str().unwrap()[2..], 16).unwrap();
    assert!(branches.contains(&format!("call {:x}\n", last_byte - 3)));
    assert_eq!(call["build_id"], build_id);
}

#[test]
fn cycles_add_up_the_counts_in_the_trace() {
    let shell = Shell::new();
    let unit = Unit::Pt(pt::Options { timing: pt::Timing::Cyc, ..pt::Options::default() });
    let mut maker = Maker::new(&shell.path(""), Setup::per_cpu(unit, 1));
    let workload = Workload { slice_length: 12_000, odds: Odds::CALM, ..Workload::default() };
    workload.record(&mut maker);
    let capture = format!("{} --symfs .", maker.finish().display());

    let (mut totals, mut total) = (vec![0], 0);
    for packet in shell.output(&format!("trace show packets {capture} -F packet")).lines() {
        if let Some(cycles) = packet.strip_prefix("CYC ") {
            total += cycles.parse::<u64>().unwrap();
            totals.push(total);
        }
    }
    for view in ["branches", "insns", "events"] {
        let shown = shell.output(&format!("trace show {view} {capture} -F cycles"));
        let shown: Vec<u64> = shown.lines().map(|line| line.parse().unwrap()).collect();
        let known: Vec<_> = shown.iter().filter(|&&cycles| cycles != 0).collect();
        assert!(known.is_sorted() && known.iter().all(|it| totals.contains(it)), "{view}");
        assert!(**known.last().unwrap() > total / 10 * 9, "{view}");
    }
}

#[test]
fn saved_counts_get_their_code_from_an_archive_on_either_side() {
    let shell = Shell::new();
    shell.output("trace archive --symfs . -o tar && trace profile tar --format counts -o counts");
    let [one, other] = ["tar --baseline counts", "counts --baseline tar"]
        .map(|sides| shell.output(&format!("trace report {sides}")));
    assert_eq!(one, other);
}
