//! What a machine's trace units can do, or why it has none.

use std::fs;

use super::syntax::number;
use super::{Catalog, Error, Pmu, TRACE_UNITS};

impl Catalog {
    /// The machine's trace unit. The error says why it has none, and what would help.
    pub fn trace_unit(&self) -> Result<&Pmu, Error> {
        self.trace_unit_for(None)
    }

    /// The same, with an error that speaks of the unit that was `wanted`.
    pub(crate) fn trace_unit_for(&self, wanted: Option<&str>) -> Result<&Pmu, Error> {
        let cause = match TRACE_UNITS.into_iter().find_map(|name| self.pmu(name)) {
            Some(pmu) if pmu.name == "cs_etm" && pmu.describe_etms().is_empty() => NO_ETM,
            Some(pmu) => return Ok(pmu),
            None => {
                let cpuinfo = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
                cause(wanted, std::env::consts::ARCH, &cpuinfo)
            }
        };
        Err(Error(format!(
            "no trace unit: {cause}. Decoding still works: it needs no trace hardware"
        )))
    }
}

const NO_ETM: &str = "the CoreSight core is loaded but found no CPU's ETM; try `modprobe \
    coresight-etm4x`, and check that the firmware (ACPI or device tree) describes the units";

fn cause(wanted: Option<&str>, arch: &str, cpuinfo: &str) -> &'static str {
    let has = |word| cpuinfo.split_whitespace().any(|found| found == word);
    match arch {
        "aarch64" | "arm" if wanted != Some("intel_pt") => {
            "the kernel has no CoreSight ETM PMU; try `modprobe -a coresight-etm4x coresight-tmc \
             coresight-trbe`. Virtual machines have none, nor do boards whose firmware does not \
             describe the trace units"
        }
        _ if wanted == Some("cs_etm") => {
            "ETM is a part of Arm CoreSight, and this CPU is not Arm's; record on an Arm machine"
        }
        "aarch64" | "arm" => "only Intel's CPUs have Intel PT, and this one is Arm's; try --etm",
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
    /// For CoreSight, each run of like CPUs, with its units' architecture and what they can trace.
    pub(super) fn describe_etms(&self) -> Vec<(String, String)> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let cpus =
            entries.filter_map(|e| e.file_name().to_str()?.strip_prefix("cpu")?.parse().ok());
        let mut cpus: Vec<u32> = cpus.collect();
        cpus.sort_unstable();
        let units = Vec::from_iter(cpus.into_iter().map(|cpu| (cpu, self.describe_etm(cpu))));
        let row = |alike: &[(u32, String)]| match alike {
            [first, .., last] => (format!("CPUs {}-{}", first.0, last.0), first.1.clone()),
            _ => (format!("CPU {}", alike[0].0), alike[0].1.clone()),
        };
        units.chunk_by(|a, b| a.0 + 1 == b.0 && a.1 == b.1).map(row).collect()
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
            assert!(cause(None, arch, cpuinfo).contains(expected), "{arch} {cpuinfo}");
        }
    }

    #[test]
    fn the_cause_speaks_of_the_unit_that_was_asked_for() {
        for arch in ["x86_64", "aarch64", "riscv64"] {
            let [etm, pt] = super::TRACE_UNITS.map(|it| cause(Some(it), arch, "GenuineIntel"));
            assert!(etm.contains("ETM") && !etm.contains("Intel"), "{etm}");
            assert!(pt.contains("PT") && !pt.contains("ETM"), "{pt}");
        }
    }
}
