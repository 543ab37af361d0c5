//! Vendors' lists in each of their forms.

use crate::machine::{Machine, PERF_LIST, configs, encodings};

const INTEL_LIST: &str = r#"{"Header": {"Info": "made up"}, "Events": [
  {"EventCode": "0x0E", "UMask": "0x01", "EventName": "UOPS_ISSUED.STALL_CYCLES", "MSRIndex": "0x00",
   "MSRValue": "0x00", "CounterMask": "1", "Invert": "1", "AnyThread": "0", "EdgeDetect": "0",
   "SampleAfterValue": 2000003, "Filter": "na", "Errata": null},
  {"EventCode": "0x00", "UMask": "0x01", "EventName": "INST_RETIRED.ANY", "Counter": "Fixed counter 0"},
  {"EventCode": "0x2A,0x2B", "UMask": "0x01,0x02", "EventName": "OCR.ANY", "MSRIndex": "0x1a6,0x1a7",
   "MSRValue": "0x3FBFC00001"},
  {"EventCode": "zero", "EventName": "BROKEN"}
]}"#;

#[test]
fn intels_form_reads_like_perfs_however_it_was_saved() {
    let machine = Machine::intel();
    let saved = format!("\u{feff}{}", INTEL_LIST.replace('\n', "\r\n"));
    let (intel, perf) = (machine.catalog_with(&saved), machine.catalog_with(PERF_LIST));
    for name in ["uops_issued.stall_cycles", "inst_retired.any"] {
        assert_eq!(configs(&intel, name), configs(&perf, name));
    }
    assert_eq!(configs(&intel, "ocr.any"), [0x12a, 0x3f_bfc0_0001, 0, 0]);
    let message = intel.parse("broken").unwrap_err().to_string();
    assert!(message.contains("EventCode `zero` is not a number"));
}

#[test]
fn a_directory_for_arm_takes_the_architectures_events_from_above() {
    let machine = Machine::arm();
    let own =
        r#"[{"ArchStdEvent": "L1D_CACHE_REFILL"}, {"EventName": "OWN", "EventCode": "0x4005"}]"#;
    let file = machine.file("arm64/maker/core/cache.json", own);
    machine.file("arm64/maker/core/metricgroups.json", r#"{"Cache": "text"}"#);
    let mut catalog = machine.catalog();
    let message = catalog.add_list(&file).unwrap_err().to_string();
    assert!(message.contains("common-and-microarch.json"), "{message}");

    let common = r#"[{"EventName": "L1D_CACHE_REFILL", "EventCode": "0x03"}]"#;
    machine.file("arm64/common-and-microarch.json", common);
    catalog.add_list(file.parent().unwrap()).unwrap();
    assert_eq!(encodings(&catalog, "l1d_cache_refill,own"), [(8, 3), (8, 0x4005)]);
}

#[test]
fn a_name_goes_to_the_cores_that_its_list_is_for() {
    let machine = Machine::hybrid();
    let mut catalog = machine.catalog_with(
        r#"[{"EventName": "A", "EventCode": "1", "Unit": "cpu_atom"},
            {"EventName": "A", "EventCode": "2", "Unit": "cpu_core"}]"#,
    );
    assert_eq!(encodings(&catalog, "a"), [(10, 1), (4, 2)]);

    // Intel's own files do not say which core they are for, and the other counts something else.
    catalog.add_list(machine.file("one.json", INTEL_LIST)).unwrap();
    let message = catalog.parse("ocr.any").unwrap_err().to_string();
    assert!(message.contains("cpu_core/ocr.any/"), "{message}");
    assert_eq!(encodings(&catalog, "cpu_core/ocr.any/"), [(4, 0x12a)]);
}

#[test]
fn what_is_no_list_is_refused() {
    let machine = Machine::intel();
    for (text, expected) in [("Family,Version", "not JSON"), ("{}", "no events")] {
        let error = machine.catalog().add_list(machine.file("bad.json", text));
        assert!(error.unwrap_err().to_string().contains(expected));
    }
}
