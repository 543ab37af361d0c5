//! Defaults and checks, against made-up sysfs trees.

use std::fs;

use tempfile::TempDir;

use super::*;
use crate::event::Catalog;
use crate::perfdata::{CsEtmInfo, CsEtmRegisters, Etm4Registers};
use crate::record::perf::abilities::Abilities;
use crate::record::plan::{EventPlan, EventRole, filter};
use crate::record::target::ResolvedTarget;
use crate::record::{Mode, Recorder, Target};

const PER_CPU: UnitUsage = UnitUsage {
    cpus: &[0, 1],
    per_cpu: true,
    timed: true,
    snapshot: false,
    aux_samples: false,
    kernel_version: (6, 12),
    contained: Contained::None,
    threads: 0,
    runs_unbroken: false,
};

struct Sysfs(TempDir, &'static str);

impl Sysfs {
    /// `files` is `PATH=TEXT`, with spaces between.
    fn with(self, files: &str) -> Self {
        for (path, text) in files.split_whitespace().filter_map(|it| it.split_once('=')) {
            let path = (self.0.path().join("bus/event_source/devices").join(self.1)).join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        self
    }

    /// The terms are in other bits than any kernel has them.
    fn etm(cpus: u32) -> Self {
        let sysfs = Self(TempDir::new().unwrap(), "cs_etm").with(
            "type=9 nr_addr_filters=8 sinks/tmc_etr0=0xa1 sinks/tmc_etf0=0xa2
             format/timestamp=config:40 format/cycacc=config:41 format/retstack=config:42
             format/contextid=config:43 format/contextid1=config:43 format/contextid2=config:44
             format/preset=config:0-3 format/sinkid=config2:0-31 format/configid=config2:32-63
             events/autofdo=configid=0xc0",
        );
        (0..cpus).fold(sysfs, |sysfs, n| {
            sysfs.with(&format!(
                "cpu{n}/trcidr/trcidr0=0x28000ea1 cpu{n}/trcidr/trcidr1=0x4100f403
                 cpu{n}/trcidr/trcidr2=0x488 cpu{n}/trcidr/trcidr8=0x0 cpu{n}/trcidr/trcidr4=0x2"
            ))
        })
    }

    fn pt() -> Self {
        Self(TempDir::new().unwrap(), "intel_pt").with(
            "type=9 nr_addr_filters=2 format/pt=config:0 format/cyc=config:1 format/mtc=config:9
             format/tsc=config:10 format/branch=config:13 format/mtc_period=config:14-17
             format/psb_period=config:24-27 caps/mtc=1 caps/mtc_periods=249 caps/psb_cyc=1
             caps/psb_periods=3f caps/ip_filtering=1",
        )
    }

    fn unit(&self, terms: &str, usage: UnitUsage) -> Result<(UnitEvent, Vec<Warning>), String> {
        let catalog = Catalog::from_sysfs(self.0.path());
        let event = catalog.parse(&format!("{}/{terms}/u", self.1)).unwrap()[0][0].clone();
        let (pmu, mut warnings) = (catalog.pmu(self.1).unwrap(), Vec::new());
        let unit = UnitEvent::new(event, pmu, usage, &mut |it| warnings.push(it));
        Ok((unit.map_err(|error| error.to_string())?, warnings))
    }

    fn config(&self, terms: &str, usage: UnitUsage) -> u64 {
        self.unit(terms, usage).unwrap().0.event.config[0]
    }

    #[track_caller]
    fn refuses(&self, terms: &str, problem: &str) {
        let message = self.unit(terms, PER_CPU).err().unwrap();
        assert!(message.contains(problem), "{message}");
    }

    /// With a buffer for each of `cpus`, or else for each thread.
    fn plan(
        &self,
        events: &[&str],
        mode: Mode,
        cpus: Option<Vec<u32>>,
    ) -> Result<EventPlan, RecordFailure> {
        let recorder = Recorder::new(Catalog::from_sysfs(self.0.path())).unwrap().mode(mode);
        let recorder = events.iter().fold(recorder, |it, text| it.event(text).unwrap());
        let scope = ResolvedTarget::new(Target::Command, cpus, vec![0, 1]).unwrap();
        EventPlan::new(&recorder, &scope, Abilities::probe(0), &mut |_| ())
    }

    fn filter_problem(&self, text: &str) -> String {
        let (unit, _) = self.unit("", PER_CPU).unwrap();
        let checked = unit.check_filters(&filter::resolve(text, &[]).unwrap());
        checked.err().unwrap_or("none".into())
    }
}

fn etm_info(unit: &UnitEvent) -> (&CsEtmInfo, Vec<Etm4Registers>) {
    let AuxtraceInfo::CsEtm(info) = &unit.info else {
        panic!("not CoreSight");
    };
    let etm4 = info.cpus.iter().filter_map(|it| match it.registers {
        CsEtmRegisters::Etm4(registers) => Some(registers),
        CsEtmRegisters::Etm3(_) => None,
    });
    (info, etm4.collect())
}

#[test]
fn etm_defaults_follow_sysfs_and_yield_to_the_user() {
    let sysfs = Sysfs::etm(2);
    let per_thread = UnitUsage { per_cpu: false, timed: false, ..PER_CPU };
    assert_eq!(sysfs.config("", PER_CPU), 1 << 40 | 1 << 43);
    assert_eq!(sysfs.config("", per_thread), 0);
    assert_eq!(sysfs.config("timestamp=0", PER_CPU), 1 << 43);
    let (unit, _) = sysfs.unit("cycacc,retstack", PER_CPU).unwrap();
    assert_eq!(etm_info(&unit).1[1].trcconfigr, 0x1850);
    let (unit, _) = sysfs.unit("autofdo,preset=3,@tmc_etf0", per_thread).unwrap();
    assert_eq!(unit.event.config, [3, 0, 0xc0_0000_00a2, 0]);
}

#[test]
fn a_kernel_at_el2_traces_pids_as_vmids() {
    let sysfs = Sysfs::etm(1).with(
        "format/contextid=config:44 cpu0/trcidr/trcidr2=0x40001088 cpu0/mgmt/trcdevarch=0x47705a13
         cpu0/ts_source=1",
    );
    let (unit, warnings) = sysfs.unit("", PER_CPU).unwrap();
    let registers = etm_info(&unit).1[0];
    assert_eq!(registers.trcconfigr, 0x8880);
    assert_eq!((registers.trcdevarch, registers.ts_source), (Some(0x4770_5a13), Some(1)));
    assert_eq!(warnings, [Warning::CpusWithoutUnit(vec![1])]);
}

#[test]
fn a_pid_namespace_has_no_context_ids_whatever_is_asked() {
    let usage = UnitUsage { contained: Contained::All, ..PER_CPU };
    let (unit, warnings) = Sysfs::etm(2).unit("contextid", usage).unwrap();
    assert_eq!(etm_info(&unit).1[0].trcconfigr, 0x800);
    assert!(matches!(warnings[..], [Warning::NoContextIds(_)]));

    let usage = UnitUsage { contained: Contained::Some, ..PER_CPU };
    let (unit, warnings) = Sysfs::etm(2).unit("", usage).unwrap();
    assert_eq!(etm_info(&unit).1[0].trcconfigr, 0x840);
    assert!(matches!(warnings[..], [Warning::NoContextIds(_)]));
}

#[test]
fn trbe_and_a_shared_sink_each_get_what_they_need() {
    let sysfs = Sysfs::etm(2).with("sinks/trbe0=0xb0 sinks/trbe1=0xb1");
    let threads = UnitUsage { per_cpu: false, threads: 3, ..PER_CPU };
    let machine = UnitUsage { runs_unbroken: true, ..PER_CPU };
    for (usage, warning) in
        [(threads, Warning::SharedSink(3)), (machine, Warning::SinkNeverDrained)]
    {
        let (trbe, warnings) = sysfs.unit("", usage).unwrap();
        assert!(warnings.is_empty() && trbe.stops_when_full());
        assert_eq!((trbe.watermark(4096), trbe.least_pages(true)), (2048, 2));
        let (etr, warnings) = sysfs.unit("@tmc_etr0", usage).unwrap();
        assert!(warnings == [warning] && !etr.stops_when_full() && etr.watermark(4096) == 1024);
    }
    assert!(sysfs.unit("@tmc_etr0", UnitUsage { threads: 1, ..threads }).unwrap().1.is_empty());
}

#[test]
fn timestamps_are_asked_for_only_as_the_driver_can_start_them() {
    let (wide, no_counter) = ("format/timestamp=config:4-7", "cpu1/trcidr/trcidr5=0x00870000");
    assert_eq!(Sysfs::etm(2).with(wide).config("contextid=0", PER_CPU), 0x10);
    let sysfs = Sysfs::etm(2).with(no_counter);
    assert_eq!(sysfs.config("contextid=0", PER_CPU), 0);
    sysfs.refuses("timestamp", "use `timestamp=0`");
    let sysfs = sysfs.with(wide);
    assert_eq!(sysfs.config("contextid=0", PER_CPU), 0xf0);
    sysfs.refuses("timestamp=3", "use `timestamp=15`");

    let etm3 =
        Sysfs::etm(0).with(wide).with("cpu0/mgmt/etmccer=0xc00000 cpu0/mgmt/etmidr=0x411cf312");
    let (unit, _) = etm3.unit("cycacc", PER_CPU).unwrap();
    let registers = &etm_info(&unit).0.cpus[0].registers;
    assert!(matches!(registers, CsEtmRegisters::Etm3(it) if it.etmcr == 1 << 28 | 1 << 12));
    etm3.refuses("timestamp=2", "use `timestamp=1`");
}

#[test]
fn what_one_etm_lacks_is_no_default_and_is_refused() {
    let sysfs = Sysfs::etm(2).with("cpu1/trcidr/trcidr0=0x20000ca1");
    assert_eq!(sysfs.config("", PER_CPU), 1 << 43);
    sysfs.refuses("timestamp", "CPU 1 does not support `timestamp`");
    sysfs.refuses("retstack", "CPU 1 does not support `retstack`");
    sysfs.refuses("contextid2", "CPU 0 does not support `contextid2`");
    Sysfs::etm(1).with("cpu0/trcidr/trcidr2=0x40001088").refuses("contextid2", "at EL2");
    sysfs.refuses("sinkid=7", "@tmc_etf0, @tmc_etr0");
    sysfs.refuses("preset=1", "autofdo");
    Sysfs::etm(0).refuses("", "coresight-etm4x");
}

#[test]
fn many_cpus_all_get_a_unit_and_an_old_kernel_a_warning() {
    let (sysfs, cpus) = (Sysfs::etm(144), Vec::from_iter(0..144));
    for (kernel_version, version, expected) in
        [((6, 12), 2, vec![]), ((6, 1), 1, vec![Warning::TooFewTraceIds])]
    {
        let usage = UnitUsage { cpus: &cpus, kernel_version, ..PER_CPU };
        let (unit, warnings) = sysfs.unit("", usage).unwrap();
        let (info, registers) = etm_info(&unit);
        assert_eq!((info.version, registers.len(), warnings), (version, 144, expected));
        assert!(registers.iter().all(|it| (0x10..0x70).contains(&it.trctraceidr)));
    }
}

#[test]
fn pt_defaults_follow_its_capabilities() {
    assert_eq!(Sysfs::pt().config("", PER_CPU), 0x300_e601);
    assert_eq!(Sysfs::pt().config("mtc=0,psb_period=5,pt=0,cyc", PER_CPU), 0x500_e403);
    assert_eq!(Sysfs::pt().with("caps/mtc_periods=240").config("", PER_CPU), 0x301_a601);
    let oldest = Sysfs::pt().with("caps/mtc=0 caps/psb_cyc=0");
    assert_eq!(oldest.config("", PER_CPU), 0x2401);
    oldest.refuses("cyc", "does not support `cyc`");
    Sysfs::pt().refuses("mtc_period=1", "valid values: [0, 3, 6, 9]");
    let sysfs =
        Sysfs::pt().with("caps/mtc_periods=240 format/ptw=config:12 format/fup_on_ptw=config:5");
    sysfs.refuses("mtc_period=0", "valid values: [6, 9]");
    assert_eq!(sysfs.config("mtc=0,mtc_period=0", PER_CPU), 0x300_2401);
    sysfs.refuses("fup_on_ptw", "needs `ptw`");
}

#[test]
fn filters_that_the_hardware_cannot_apply_are_explained() {
    let (etm, pt) = (Sysfs::etm(2), Sysfs::pt());
    let (etm_without, pt_without) =
        (Sysfs::etm(2).with("cpu1/trcidr/trcidr4=0x0"), Sysfs::pt().with("caps/ip_filtering=0"));
    for (sysfs, text, problem) in [
        (&etm, "start 1,stop 2,start 3", "none"),
        (&etm, "filter 1/1,filter 2/1,filter 3/1", "has 2"),
        (&etm, "filter 1/1,start 2", "cannot mix"),
        (&etm, "start 1/1", "no size"),
        (&etm, "tracestop 1/1", "no `tracestop`"),
        (&pt, "filter 1/1,tracestop 2/1", "none"),
        (&pt, "filter 1/1,filter 2/1,filter 3/1", "has 2"),
        (&pt, "start 1", "no `start`"),
        (&etm_without, "/bin/sh", "no address filters"),
        (&pt_without, "/bin/sh", "no address filters"),
    ] {
        let message = sysfs.filter_problem(text);
        assert!(message.contains(problem), "{text}: {message}");
    }
}

#[test]
fn aux_samples_put_the_unit_at_the_head_of_a_group() {
    use crate::perfdata::sample_type::AUX;
    let sysfs = Sysfs::pt();
    let plan = |events: &[&str], mode| sysfs.plan(events, mode, Some(vec![0]));
    let samples = |plan: &EventPlan| -> Vec<_> {
        let events = plan.events.iter().filter(|it| it.role == EventRole::Samples);
        (events.map(|it| (it.leader, it.attr.aux_sample_size, it.attr.sample_type & AUX))).collect()
    };
    let mode = Mode::Samples { size: 4096 };

    let all =
        plan(&["faults:u", "intel_pt//u", "cs/aux-sample-size=8192/u"], mode.clone()).unwrap();
    assert_eq!(samples(&all), [(Some(0), 4096, AUX), (Some(0), 8192, AUX)]);
    assert_eq!(all.mode, Mode::Samples { size: 8192 });
    // Sync points are as frequent as they can be, and the ring is never read.
    assert_eq!((all.events[0].role, all.events[0].attr.config), (EventRole::Trace, 0xe601));
    assert!(all.mode.overwrites());

    let some = plan(&["cs:u", "{faults,intel_pt//}:u"], mode.clone()).unwrap();
    assert_eq!(samples(&some), [(Some(0), 4096, AUX), (None, 0, 0)]);
    assert!(plan(&["intel_pt//u"], mode.clone()).is_err());
    assert!(plan(&["faults"], mode).is_err());
    assert!(plan(&["intel_pt//u", "faults"], Mode::Samples { size: 64 << 10 }).is_err());
}

#[test]
fn on_hybrid_cpus_the_unit_leads_each_kinds_events_on_its_own_cpus() {
    let sysfs = Sysfs::pt()
        .with("../cpu_core/type=4 ../cpu_core/cpus=0 ../cpu_atom/type=10 ../cpu_atom/cpus=1");
    let plan = |events: &[&str], cpus| sysfs.plan(events, Mode::Samples { size: 4096 }, cpus);
    let members = |events, cpus| -> Vec<_> {
        let plan = plan(events, Some(cpus)).unwrap();
        let members = plan.events.into_iter().filter(|it| it.leader == Some(0));
        members.map(|it| (it.cpus.unwrap(), it.attr.aux_sample_size)).collect()
    };
    for events in [
        &["intel_pt//u", "cycles:uD"][..],
        &["cs", "{intel_pt//,cycles}:u", "{instructions}"],
        &["{cycles,intel_pt//}:u"],
    ] {
        assert_eq!(members(events, vec![0, 1]), [(vec![1], 4096), (vec![0], 4096)]);
        assert_eq!(members(events, vec![0]), [(vec![0], 4096)]);
        assert!(plan(events, None).err().unwrap().to_string().contains("leave out --per-thread"));
    }
    assert!(plan(&["intel_pt//u", "cpu_core/cycles/u"], None).is_ok());
}

#[test]
fn events_that_pause_and_resume_join_the_units_group() {
    let events = [
        "faults/aux-action=resume/",
        "cs",
        "intel_pt/aux-action=start-paused/u",
        "migrations/aux-action=pause/",
    ];
    let plan = Sysfs::pt().plan(&events, Mode::Continuous, None).unwrap();
    let found = Vec::from_iter(plan.events.iter().map(|it| (it.leader, it.attr.aux_action)));
    assert_eq!(found[..4], [(None, 1), (Some(0), 4), (Some(0), 2), (None, 0)]);
    assert!(Sysfs::pt().plan(&events[..2], Mode::Continuous, None).is_err());
}
