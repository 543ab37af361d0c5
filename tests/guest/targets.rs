//! Which threads and CPUs are traced, and for whom.

use std::collections::BTreeSet;

use auxtrace::internals::perfdata::NONE;

use crate::rig::Guest;

crate::for_both_units! {
    what_coresight_would_lose_is_said_beforehand,
    call_chains_need_no_privilege_and_a_clock_is_refused,
    the_unit_is_listed_with_what_it_offers,
    a_command_is_followed_into_its_threads_and_children,
    per_thread_traces_one_thread_into_one_buffer,
    a_process_is_traced_with_old_and_new_threads,
    a_thread_is_traced_without_its_siblings,
    each_thread_of_a_process_can_have_a_buffer,
    chosen_cpus_are_traced_alone,
    the_whole_machine_is_traced_with_its_kernel,
    an_ordinary_user_records_or_learns_the_level_needed,
    a_default_ring_shrinks_and_a_chosen_one_is_refused,
    a_busy_unit_is_reported,
    a_tracepoint_is_recorded_beside_trace,
    a_flow_and_its_tracepoints_are_read_from_one_file,
    aux_samples_are_refused_where_the_unit_has_none,
}

fn the_unit_is_listed_with_what_it_offers(guest: &Guest) {
    guest.said("list", 0, &[]);
    let listed = guest.text("list.out");
    let parts = match guest.is_etm {
        true => ["cs_etm (type", "CPUs 0-1", "@tmc_etr0", "autofdo"],
        false => ["intel_pt (type", "mtc_periods=249", "address filters  2", "noretcomp"],
    };
    assert!(parts.iter().all(|part| listed.contains(part)), "{listed}");
}

fn a_command_is_followed_into_its_threads_and_children(guest: &Guest) {
    guest.said("command", 7, &["of trace"]);
    let file = guest.file("command");
    file.assert_complete();
    assert_eq!(file.traced(), ["child", "worker", "workload"].into());
    // A reader tells CPUs that share a sink apart by these records.
    let cpus: BTreeSet<u32> = file.pieces.iter().map(|(record, _)| record.cpu).collect();
    assert!(!guest.is_etm || file.identified.is_superset(&cpus));
}

fn per_thread_traces_one_thread_into_one_buffer(guest: &Guest) {
    let file = guest.recorded("per-thread");
    file.assert_complete();
    assert_eq!(file.traced(), ["workload"].into());
    let (_, tid) = file.runs[0];
    assert!(file.pieces.iter().all(|(it, _)| (it.cpu, it.tid) == (NONE, tid)));
}

fn a_process_is_traced_with_old_and_new_threads(guest: &Guest) {
    let file = guest.recorded("process");
    file.assert_complete();
    // With a shared sink, a thread's run may end in another's record.
    assert!(file.traced().is_superset(&["child", "worker", "workload"].into()));
    assert!(file.names.values().any(|name| name == "idler"));
    for path in ["/work/workload", "/lib/libc.so.6", "[vdso]"] {
        assert!(file.mapping(path).build_id.is_some(), "{path}");
    }
}

fn a_thread_is_traced_without_its_siblings(guest: &Guest) {
    let file = guest.recorded("thread");
    file.assert_complete();
    assert_eq!(file.traced(), ["worker", "workload"].into());
}

fn each_thread_of_a_process_can_have_a_buffer(guest: &Guest) {
    let file = guest.recorded("threads-apart");
    file.assert_complete();
    assert_eq!(file.traced(), ["idler", "workload"].into());
    assert_eq!(file.stretches().len(), 2);
}

fn chosen_cpus_are_traced_alone(guest: &Guest) {
    let file = guest.recorded("cpu");
    file.assert_complete();
    assert!(file.pieces.iter().all(|(record, _)| record.cpu == 1));
    // One was there before the recording, and one came during it.
    file.mapping("/bin/busybox");
    file.mapping("/work/workload");
}

fn the_whole_machine_is_traced_with_its_kernel(guest: &Guest) {
    let file = guest.recorded("machine");
    file.assert_complete();
    // A shared sink gives all its trace to the last CPU that stops.
    assert_eq!(file.stretches().len(), if guest.is_etm { 1 } else { 2 });
    assert!(!guest.is_etm || file.identified == [0, 1].into());
    assert!(file.mapping("[kernel.kallsyms]_text").build_id.is_some());
    assert!(file.mapping("[standin]").build_id.is_some());
}

fn an_ordinary_user_records_or_learns_the_level_needed(guest: &Guest) {
    let file = guest.recorded("user");
    file.assert_complete();
    assert_eq!(file.traced(), ["worker", "workload"].into());
    guest.refused("forbidden", &["paranoid is 3", "perf_event_paranoid=2"]);
    guest.refused("user-kernel", &["paranoid is 2", "perf_event_paranoid=1"]);
    guest.refused("user-machine", &["paranoid is 2", "perf_event_paranoid=0"]);
}

fn a_default_ring_shrinks_and_a_chosen_one_is_refused(guest: &Guest) {
    guest.said("shrunk", 0, &["smaller buffers", "256.0 KiB for trace", "64.0 KiB (`ulimit -l`)"]);
    guest.recorded("shrunk").assert_complete();
    guest.refused("too-large", &["16.0 MiB", "64.0 KiB (`ulimit -l`)", "with -m"]);
}

fn a_busy_unit_is_reported(guest: &Guest) {
    guest.refused("busy", &["is busy", "other recorder"]);
    guest.recorded("holder").assert_complete();
    if guest.is_etm {
        guest.said("sink-busy", 1, &["no trace", "tmc_etr0", "is busy"]);
    }
}

fn a_tracepoint_is_recorded_beside_trace(guest: &Guest) {
    guest.recorded("tracepoint").assert_complete();
    let by_perf = guest.text("tracepoint.perf");
    let switches: Vec<&str> =
        (by_perf.lines().filter(|it| it.contains("sched:sched_switch"))).collect();
    assert!(switches.len() >= 3, "{by_perf}");
    assert!(switches.iter().all(|it| it.contains("prev_comm=worker")), "{by_perf}");
}

fn a_flow_and_its_tracepoints_are_read_from_one_file(guest: &Guest) {
    guest.recorded("flow-tracepoint");
    assert!(guest.branches("flow-tracepoint") == guest.flows[0]);
    let switches = |text: String| -> Vec<String> {
        let words = |line: &str| {
            // perf writes the time in seconds, and a colon after it and the event.
            let line = line.replacen('.', "", 1).replacen(": ", " ", 2);
            Vec::from_iter(line.split_whitespace()).join(" ")
        };
        text.lines().filter(|line| line.contains("sched:sched_switch")).map(words).collect()
    };
    let ours = switches(guest.shown("flow-tracepoint", "events", "tid,time,event,detail"));
    assert!(ours.len() >= 3, "{ours:?}");
    assert_eq!(ours, switches(guest.text("flow-tracepoint.perf")));
}

fn aux_samples_are_refused_where_the_unit_has_none(guest: &Guest) {
    guest.refused("aux-sample", &["cannot attach trace to samples"]);
}

fn what_coresight_would_lose_is_said_beforehand(guest: &Guest) {
    for (scenario, warning) in [
        ("threads-apart", "2 threads would share one ETR"),
        ("machine", "read only when tracing stops"),
        ("pids", "no context ids"),
    ] {
        guest.said(scenario, 0, &[]);
        assert_eq!(
            guest.text(&format!("{scenario}.err")).contains(warning),
            guest.is_etm,
            "{scenario}"
        );
        assert!(!guest.text("process.err").contains(warning));
    }
}

fn call_chains_need_no_privilege_and_a_clock_is_refused(guest: &Guest) {
    guest.said("user-chains", 0, &["samples"]);
    guest.refused("clock", &["-k cannot go with a trace unit"]);
}
