//! From the kernel's bare errno to a cause and a remedy.

use std::io;

use bytesize::ByteSize;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::descriptor::Attachment;
use crate::record::RecordFailure;
use crate::record::system::procfs;

/// From this many CPUs on, a kernel can run out of CoreSight trace ids.
pub const CPUS_WITH_FIXED_TRACE_IDS: usize = 48;

/// Why `perf_event_open` failed.
pub fn explain_open(
    error: &io::Error,
    attr: &perf_event_attr,
    place: Attachment,
    is_trace: bool,
) -> String {
    let advice = match Errno::from_io_error(error) {
        Some(Errno::ACCESS | Errno::PERM) => {
            return explain_permission(attr, place, procfs::perf_setting("paranoid"));
        }
        Some(Errno::BUSY) if is_trace => {
            "the trace unit is busy: it serves one recording at a time for a thread, and none \
             beside a recording of whole CPUs. End the other recorder (trace, perf or a debugger). \
             On older Intel CPUs, a recording of branch stacks (LBR, BTS) holds it too"
        }
        Some(Errno::BUSY) => "its counters are held by another program, such as perf or a watchdog",
        Some(Errno::MFILE) => {
            "it needs a file descriptor for each thread on each CPU, and they ran out. Raise the \
             hard limit (`ulimit -n`), or record fewer threads or CPUs"
        }
        Some(Errno::NOSYS) => {
            "this kernel, or the emulator that runs this program, has no perf events"
        }
        Some(Errno::NOSPC) if attr.type_ == sys::PERF_TYPE_BREAKPOINT => {
            "every hardware breakpoint is in use. Detach any debugger"
        }
        Some(Errno::OVERFLOW) => "`max-stack` is above kernel.perf_event_max_stack. Lower it",
        Some(Errno::INVAL | Errno::OPNOTSUPP) if attr.aux_action != 0 => {
            "the trace unit cannot pause and resume; that takes Linux 6.13 for Intel PT, and 6.16 \
             for CoreSight. Use an address filter in place of `aux-action`"
        }
        Some(Errno::INVAL)
            if attr.use_clockid() != 0
                && attr.type_ != sys::PERF_TYPE_SOFTWARE
                && ![libc::CLOCK_MONOTONIC, libc::CLOCK_MONOTONIC_RAW].contains(&attr.clockid) =>
        {
            "only software events can take that clock. Use `-k monotonic` or `-k monotonic_raw`"
        }
        Some(Errno::INVAL) if attr.aux_sample_size != 0 => {
            "the trace unit cannot attach trace to samples; that takes Intel PT and Linux 5.5. \
             Record without --aux-sample, or take snapshots (-S)"
        }
        Some(Errno::INVAL | Errno::OPNOTSUPP) if attr.precise_ip() != 0 => {
            "the CPU cannot sample it so precisely. Use fewer `p` modifiers"
        }
        Some(Errno::NOENT | Errno::NODEV | Errno::OPNOTSUPP) if !is_trace => {
            "this machine cannot sample it; virtual machines often have no hardware counters. \
             `-e cpu-clock` works everywhere, and `trace list` shows what else does"
        }
        _ => "the kernel refuses its settings. `trace list` shows what this machine offers",
    };
    format!("{advice} [{error}]")
}

fn explain_permission(attr: &perf_event_attr, place: Attachment, paranoid: Option<i32>) -> String {
    let (needed, what) = match place.tid {
        _ if attr.type_ == sys::PERF_TYPE_TRACEPOINT => (-1, "a tracepoint"),
        None => (0, "recording whole CPUs"),
        _ if attr.exclude_kernel() == 0 => (1, "recording the kernel"),
        _ => (2, "recording your own programs"),
    };
    match paranoid {
        Some(level) if level > needed => format!(
            "permission denied: kernel.perf_event_paranoid is {level}, and {what} needs {needed} \
             or less. Run `sysctl kernel.perf_event_paranoid={needed}` as root, or record with {}",
            // The levels above 2 are distributions' own, and know nothing of CAP_PERFMON.
            if level > 2 { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" }
        ),
        _ => "permission denied, and not by kernel.perf_event_paranoid. Another user's process \
              needs CAP_PERFMON; in a container, the seccomp profile must allow perf_event_open"
            .into(),
    }
}

/// What is known of a ring that could not be mapped.
pub struct Unmapped<'a> {
    pub error: io::Error,
    pub is_aux: bool,
    pub size: usize,
    /// How many rings were mapped before it, and how many are needed.
    pub mapped: usize,
    pub rings: usize,
    /// For CoreSight, the sink in words.
    pub sink: Option<&'a str>,
}

impl Unmapped<'_> {
    pub fn cause(&self) -> String {
        match (Errno::from_io_error(&self.error), self.sink) {
            (Some(Errno::PERM), _) => {
                let limit = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX);
                let allowance = procfs::perf_setting("mlock_kb").unwrap_or(0);
                format!(
                    "locked memory is limited to {} (`ulimit -l`) plus {} for each CPU \
                     (kernel.perf_event_mlock_kb)",
                    ByteSize(limit),
                    ByteSize::kib(allowance)
                )
            }
            (Some(Errno::NOMEM), Some(sink)) if self.is_aux => {
                format!("{sink} cannot allocate that much, or a CPU has no path to it")
            }
            _ => self.error.to_string(),
        }
    }

    pub fn into_failure(self) -> RecordFailure {
        let (cause, rings) = (self.cause(), self.rings);
        let problem = match (Errno::from_io_error(&self.error), self.sink) {
            (Some(Errno::PERM), _) => format!(
                "{cause}, for {rings} such buffers. Raise either limit, or choose smaller buffers \
                 with -m"
            ),
            (Some(Errno::NOMEM), Some(_)) if self.mapped >= CPUS_WITH_FIXED_TRACE_IDS => format!(
                "it failed after {mapped} of {rings} CPUs, so the kernel has probably run out of \
                 CoreSight trace ids: before Linux 6.12 all CPUs share 111. Trace at most {mapped} \
                 CPUs with -C, or use a newer kernel. Otherwise, {cause}",
                mapped = self.mapped
            ),
            (Some(Errno::NOMEM), Some(_)) if self.is_aux => format!(
                "{cause}. Choose a smaller buffer with `-m ,SIZE`, or another sink with \
                 `-e cs_etm/@SINK/u`; `trace list` shows them"
            ),
            (Some(Errno::NOMEM), _) => format!("{cause}. Choose smaller buffers with -m"),
            _ => cause,
        };
        RecordFailure::Map {
            what: if self.is_aux { "trace" } else { "records" },
            size: ByteSize(self.size as u64),
            problem,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::descriptor::dummy;
    use super::*;

    #[test]
    fn a_refusal_names_the_level_that_is_needed() {
        let mut kernel = dummy();
        kernel.set_exclude_kernel(0);
        let [thread, cpu] = [Some(1), None].map(|tid| Attachment { tid, cpu: Some(0) });
        for (attr, place, level) in [(dummy(), thread, 2), (kernel, thread, 1), (kernel, cpu, 0)] {
            let message = explain_permission(&attr, place, Some(3));
            assert!(message.contains(&format!("paranoid={level}`")), "{message}");
            let message = explain_permission(&attr, place, Some(level));
            assert!(message.contains("not by kernel.perf_event_paranoid"), "{message}");
        }
    }

    #[test]
    fn no_memory_after_many_cpus_is_a_lack_of_trace_ids() {
        let message = |mapped| {
            let unmapped = Unmapped {
                error: Errno::NOMEM.into(),
                is_aux: true,
                size: 1 << 20,
                mapped,
                rings: 144,
                sink: Some("the sink tmc_etr0"),
            };
            unmapped.into_failure().to_string()
        };
        let (first, late) = (message(0), message(111));
        assert!(first.contains("1.0 MiB") && first.contains("tmc_etr0") && !first.contains("ids"));
        assert!(late.contains("trace ids") && late.contains("at most 111 CPUs with -C"), "{late}");
    }
}
