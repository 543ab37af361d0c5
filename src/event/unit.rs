//! What a machine's trace units can do, or why it has none.

use std::collections::BTreeMap;
use std::fs;

use super::syntax::number;
use super::{Catalog, Pmu};

/// Why a machine has no trace unit and what would help, ending with the assurance that decoding
/// needs none.
pub fn why_no_trace_unit(catalog: &Catalog) -> String {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let cause = match catalog.pmu("cs_etm") {
        Some(_) => NO_ETM,
        None => cause(std::env::consts::ARCH, &cpuinfo),
    };
    format!("{cause}. Decoding still works here: it needs no trace hardware")
}

const NO_ETM: &str = "the CoreSight core is loaded but found no CPU's trace unit; try `modprobe \
    coresight-etm4x`, and check that the firmware (ACPI or device tree) describes the units";

fn cause(arch: &str, cpuinfo: &str) -> &'static str {
    let has = |word| cpuinfo.split_whitespace().any(|found| found == word);
    match arch {
        "aarch64" | "arm" => {
            "the kernel has no CoreSight PMU; try `modprobe -a coresight-etm4x coresight-tmc \
             coresight-trbe`. Virtual machines have none, nor do boards whose firmware does not \
             describe the trace units"
        }
        "x86" | "x86_64" if !has("GenuineIntel") => {
            "this CPU is not Intel's, and no other x86 CPU has Intel PT"
        }
        "x86" | "x86_64" if has("intel_pt") => {
            "this CPU has Intel PT but the kernel offers no intel_pt PMU; `dmesg` may say why, \
             and a container may hide it"
        }
        "x86" | "x86_64" if has("hypervisor") => {
            "this is a virtual machine whose hypervisor does not pass Intel PT through; record on \
             bare metal"
        }
        "x86" | "x86_64" => "this CPU has no Intel PT, which came with Broadwell and Goldmont",
        _ => "only Arm (CoreSight) and Intel (PT) CPUs have trace that can be recorded",
    }
}

impl Pmu {
    /// For CoreSight, each CPU's trace unit in words: its architecture and what it can trace.
    pub fn etm_capabilities(&self) -> BTreeMap<u32, String> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let cpus =
            entries.filter_map(|e| e.file_name().to_str()?.strip_prefix("cpu")?.parse().ok());
        cpus.map(|cpu| (cpu, self.describe_etm(cpu))).collect()
    }

    fn describe_etm(&self, cpu: u32) -> String {
        let bits = |file: &str, low: u32, count: u32| {
            let register = number(&self.read(format!("cpu{cpu}/{file}"))?)?;
            Some(register >> low & ((1 << count) - 1))
        };
        let id = |n: u32, low, count| bits(&format!("trcidr/trcidr{n}"), low, count);
        // From ETE on, TRCIDR1 leaves the version to TRCDEVARCH.
        let mut words = vec![match (bits("mgmt/trcdevarch", 12, 4), id(1, 8, 4), id(1, 4, 4)) {
            (Some(5), ..) | (_, Some(0xf), _) => "ETE".to_owned(),
            (_, Some(major), Some(minor)) => format!("ETMv{major}.{minor}"),
            _ => "ETMv3 or PTM".to_owned(),
        }];
        let features = [
            (id(0, 24, 5), "timestamps"),
            (id(0, 7, 1), "cycle counts"),
            (id(0, 9, 1), "return stack"),
            (id(0, 5, 1), "branch broadcast"),
            (id(2, 5, 5), "context ids"),
            (id(2, 10, 5), "VMIDs"),
        ];
        let present = features.iter().filter(|(field, _)| *field > Some(0));
        words.extend(present.map(|(_, feature)| feature.to_string()));
        words.extend(id(4, 0, 4).map(|pairs| format!("{pairs} address ranges")));
        words.join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::cause;

    #[test]
    fn each_kind_of_machine_gets_its_own_cause() {
        for (arch, cpuinfo, expected) in [
            ("x86_64", "AuthenticAMD fpu hypervisor", "not Intel's"),
            ("x86_64", "GenuineIntel fpu hypervisor", "virtual machine"),
            ("x86_64", "GenuineIntel intel_pt hypervisor", "the kernel"),
            ("x86_64", "GenuineIntel fpu", "Broadwell"),
            ("aarch64", "", "modprobe"),
            ("riscv64", "", "only Arm"),
        ] {
            assert!(cause(arch, cpuinfo).contains(expected), "{arch} {cpuinfo}");
        }
    }
}
