//! Made-up machines: sysfs and tracefs trees, and vendors' lists.

use std::fs;
use std::path::{Path, PathBuf};

use auxtrace::event::{Catalog, Event};
use auxtrace::tracepoint::Tracefs;
use perf_event_open_sys::bindings::perf_event_attr;
use tempfile::TempDir;

const CORE_FORMAT: &str = "
    format/event config:0-7
    format/umask config:8-15
    format/edge config:18
    format/pc config:19
    format/any config:21
    format/inv config:23
    format/cmask config:24-31
    format/in_tx config:32
    format/in_tx_cp config:33
    format/offcore_rsp config1:0-63
    format/ldlat config1:0-15
    format/frontend config1:0-23
    caps/max_precise 3
    events/cpu-cycles event=0x3c
    events/bus-cycles event=0x3c,umask=0x01
    events/ref-cycles event=0x00,umask=0x03
    events/mem-loads event=0xcd,umask=0x1,ldlat=3
    events/mem-stores event=0xd0,umask=0x82
    events/cycles-ct event=0x3c,in_tx=1,in_tx_cp=1
    events/topdown-total-slots event=0x3c,umask=0x0,any=1
    events/topdown-total-slots.scale 2";

const CORESIGHT: &str = "
    type 9
    nr_addr_filters 8
    format/preset config:0-3
    format/cycacc config:12
    format/contextid config:14
    format/timestamp config:28
    format/sinkid config2:0-31
    format/configid config2:32-63
    format/cc_threshold config3:0-11
    events/autofdo configid=0xa7c3dddd
    sinks/tmc_etf0 0x1a2b3c4d
    sinks/tmc_etr0 0xa0b1c2d3
    cpu0/trcidr/trcidr0 0x28000ea1
    cpu0/trcidr/trcidr1 0x4100f423
    cpu1/trcidr/trcidr0 0x28000ea1
    cpu1/trcidr/trcidr1 0x4100f423
    cpu2/trcidr/trcidr1 0x4100fff0";

/// In perf's form, with the numbers of Skylake.
pub const PERF_LIST: &str = r#"[
  {"EventName": "UOPS_ISSUED.STALL_CYCLES", "EventCode": "0x0E", "UMask": "0x1", "Invert": "1",
   "CounterMask": "1", "SampleAfterValue": "2000003", "BriefDescription": "Cycles that issue nothing"},
  {"EventName": "MACHINE_CLEARS.COUNT", "EventCode": "0xC3", "UMask": "0x1", "EdgeDetect": "1",
   "CounterMask": "1", "SampleAfterValue": "100003"},
  {"EventName": "INST_RETIRED.ANY", "UMask": "0x1", "SampleAfterValue": "2000003"},
  {"EventName": "CPU_CLK_UNHALTED.THREAD", "UMask": "0x2", "SampleAfterValue": "2000003"},
  {"EventName": "CPU_CLK_UNHALTED.THREAD_ANY", "UMask": "0x2", "AnyThread": "1", "SampleAfterValue": "2000003"},
  {"EventName": "CPU_CLK_UNHALTED.REF_TSC", "UMask": "0x3", "SampleAfterValue": "2000003"},
  {"EventName": "CPU_CLK_UNHALTED.REF_XCLK", "EventCode": "0x3C", "UMask": "0x1", "SampleAfterValue": "25003"},
  {"EventName": "FRONTEND_RETIRED.DSB_MISS", "EventCode": "0xC6", "UMask": "0x1", "MSRIndex": "0x3F7",
   "MSRValue": "0x11", "SampleAfterValue": "100007"},
  {"EventName": "MEM_TRANS_RETIRED.LOAD_LATENCY_GT_32", "EventCode": "0xcd", "UMask": "0x1",
   "MSRIndex": "0x3F6", "MSRValue": "0x20", "SampleAfterValue": "100007"},
  {"EventName": "OFFCORE_RESPONSE.DEMAND_DATA_RD.ANY_RESPONSE", "EventCode": "0xB7, 0xBB", "UMask": "0x1",
   "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001", "SampleAfterValue": "100003"},
  {"MetricName": "IPC", "MetricExpr": "a / b"}
]"#;

pub struct Machine(TempDir);

impl Machine {
    /// Software events and three tracepoints only.
    pub fn bare() -> Self {
        let machine = Self(TempDir::new().unwrap());
        machine.pmu("software", "type 1");
        machine.file("devices/system/cpu/online", "0");
        for (id, name) in (300..).zip(["sched/sched_switch", "sched/sched_waking", "irq/entry"]) {
            let short = name.split_once('/').unwrap().1;
            let field = "\tfield:pid_t pid;\toffset:8;\tsize:4;\tsigned:1;";
            let format = format!("name: {short}\nID: {id}\nformat:\n{field}\n");
            machine.file(&format!("tracing/events/{name}/id"), &id.to_string());
            machine.file(&format!("tracing/events/{name}/format"), &format);
        }
        for file in ["header_page", "header_event", "sched/enable"] {
            machine.file(&format!("tracing/events/{file}"), "");
        }
        machine
    }

    pub fn intel() -> Self {
        let machine = Self::bare();
        machine.pmu("cpu", &format!("type 4\n{CORE_FORMAT}"));
        let split = "type 77\nformat/event config:0-7,32-35\nformat/port config2:4-6
                     events/reads event=0x1a4\nevents/by-port event=2,port=?";
        machine.pmu("fabric", split);
        machine
    }

    /// Two kinds of core.
    pub fn hybrid() -> Self {
        let machine = Self::bare();
        machine.pmu("cpu_core", &format!("type 4\ncpus 0-3\n{CORE_FORMAT}"));
        machine.pmu("cpu_atom", &format!("type 10\ncpus 4-7\n{CORE_FORMAT}"));
        machine
    }

    pub fn arm() -> Self {
        let machine = Self::bare();
        machine.pmu("cs_etm", CORESIGHT);
        machine.pmu("armv8_pmuv3_0", "type 8\ncpus 0-2\nformat/event config:0-15");
        machine
    }

    /// Each line of `files` is a path and its text.
    fn pmu(&self, name: &str, files: &str) {
        for (file, text) in files.lines().filter_map(|line| line.trim().split_once(' ')) {
            self.file(&format!("bus/event_source/devices/{name}/{file}"), text);
        }
    }

    pub fn file(&self, path: &str, text: &str) -> PathBuf {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("{text}\n")).unwrap();
        path
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn catalog(&self) -> Catalog {
        Catalog::from_sysfs(self.root()).with_tracefs(Tracefs::at(self.root().join("tracing")))
    }

    pub fn catalog_with(&self, list: &str) -> Catalog {
        let mut catalog = self.catalog();
        catalog.add_list(self.file("list.json", list)).unwrap();
        catalog
    }
}

/// The single event that `text` stands for.
pub fn one(catalog: &Catalog, text: &str) -> Event {
    let mut events = catalog.parse(text).unwrap().concat();
    assert_eq!(events.len(), 1, "{text}");
    events.remove(0)
}

pub fn attr(event: &Event) -> perf_event_attr {
    let mut attr = perf_event_attr::default();
    event.configure(&mut attr);
    attr
}

/// `config` to `config3` of a single event.
pub fn configs(catalog: &Catalog, text: &str) -> [u64; 4] {
    let attr = attr(&one(catalog, text));
    [attr.config, attr.config1, attr.config2, attr.config3]
}

/// The type and config of each event.
pub fn encodings(catalog: &Catalog, text: &str) -> Vec<(u32, u64)> {
    let events = catalog.parse(text).unwrap().concat();
    events.iter().map(attr).map(|attr| (attr.type_, attr.config)).collect()
}
