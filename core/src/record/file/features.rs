//! What the file says of the machine that it was recorded on.

use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_getres, clock_gettime};

use crate::event::Catalog;
use crate::perfdata::{Features, feature};
use crate::record::system::procfs;

pub fn machine_features(catalog: &Catalog, online: &[u32]) -> Features<'static> {
    let (mut features, uname) = (Features::default(), rustix::system::uname());
    let cpu = |key| procfs::field("/proc/cpuinfo", key);
    let x86: Option<Vec<String>> =
        ["vendor_id", "cpu family", "model", "stepping"].map(cpu).into_iter().collect();
    let arm = || procfs::value("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    for (feature, text) in [
        (feature::HOSTNAME, Some(uname.nodename().to_string_lossy().into())),
        (feature::OSRELEASE, Some(uname.release().to_string_lossy().into())),
        (feature::ARCH, Some(uname.machine().to_string_lossy().into())),
        (feature::VERSION, Some(format!("trace {}", env!("CARGO_PKG_VERSION")))),
        (feature::CPUDESC, cpu("model name")),
        (feature::CPUID, x86.map(|parts| parts.join(",")).or_else(arm)),
    ] {
        if let Some(text) = text {
            features.set_string(feature, &text);
        }
    }
    let present = procfs::cpus("present").unwrap_or_default();
    let highest = present.iter().chain(online).max();
    features.set_cpu_counts(highest.map_or(0, |cpu| cpu + 1), online.len() as u32);
    let arguments: Vec<String> =
        (std::env::args_os().map(|it| it.to_string_lossy().into())).collect();
    features.set_command_line(&arguments);
    let pmus: Vec<(u32, &str)> = catalog.pmus().map(|pmu| (pmu.kind, &*pmu.name)).collect();
    features.set_pmu_mappings(&pmus);
    features
}

/// Says which clock times the records, and what it read at one time of day.
pub fn add_clock(features: &mut Features, id: i32) {
    const CLOCKID: u8 = 23;
    const CLOCK_DATA: u8 = 29;
    const VERSION: i32 = 1;
    let Ok(clock) = ClockId::try_from(id) else {
        return;
    };
    let bytes = |time: Option<Duration>| (time.unwrap_or_default().as_nanos() as u64).to_ne_bytes();
    let [of_day, now] =
        [SystemTime::UNIX_EPOCH.elapsed().ok(), clock_gettime(clock).try_into().ok()];
    let data = [&VERSION.to_ne_bytes()[..], &id.to_ne_bytes(), &bytes(of_day), &bytes(now)];
    features.set(CLOCK_DATA, data.concat());
    features.set(CLOCKID, bytes(clock_getres(clock).try_into().ok()).to_vec());
}
