//! What is saved of the trace: all of it, a duty cycle's share, or snapshots.

use auxtrace::internals::perfdata::Aux;

use crate::recording::Recording;
use crate::rig::Guest;

crate::for_both_units! {
    every_byte_arrives_once_and_in_order_across_wraps,
    tracing_goes_on_after_an_overflow_and_says_so,
    memory_does_not_grow_with_the_run,
    a_duty_cycle_takes_a_small_share_of_the_whole_run,
    a_played_flow_decodes,
    a_wrapped_snapshot_is_the_whole_ring,
    snapshots_repeat_no_byte,
    snapshots_decode_with_no_branch_twice,
    a_call_in_a_new_thread_takes_a_snapshot,
    a_command_is_watched_from_its_first_instruction,
    a_function_that_is_not_there_or_not_called_is_reported,
}

fn every_byte_arrives_once_and_in_order_across_wraps(guest: &Guest) {
    let file = guest.recorded("wraps");
    file.assert_complete();
    assert!(file.trace_bytes() > 4 * (256 << 10));
    assert!(!guest.text("wraps.err").contains("lost"));
}

fn tracing_goes_on_after_an_overflow_and_says_so(guest: &Guest) {
    let file = guest.recorded("overflow");
    let overflows = file.runs.iter().filter(|(aux, _)| aux.has(Aux::TRUNCATED)).count();
    // Each one switches the unit off.
    assert!(overflows > 10, "{overflows}");
    guest.said("overflow", 0, &[&format!("lost {overflows} times"), "-m ,64K"]);
    let stretches = &file.stretches()[&0];
    assert!(stretches.is_sorted_by(|a, b| a.end < b.start));
    assert_eq!(file.trace_bytes(), file.runs.iter().map(|(aux, _)| aux.size).sum::<u64>());
}

mod a_unit_that_its_interrupt_stopped_is_restarted {
    use super::*;

    #[test]
    #[ignore = "needs the guest"]
    fn pt() {
        let file = Guest::pt().recorded("stalled");
        let after = file.runs.iter().skip_while(|(aux, _)| !aux.has(Aux::TRUNCATED)).skip(1);
        assert!(after.map(|(aux, _)| aux.size).sum::<u64>() >= 64 << 10);
    }
}

fn memory_does_not_grow_with_the_run(guest: &Guest) {
    let messages = guest.text("memory.err");
    assert!(messages.contains("MiB of trace") && !messages.contains("sink"), "{messages}");
    let text = guest.text("memory.out");
    let kib: Vec<u64> = text.split_whitespace().filter_map(|it| it.parse().ok()).collect();
    assert!(kib[1] <= kib[0] + 128, "{text}");
}

fn a_duty_cycle_takes_a_small_share_of_the_whole_run(guest: &Guest) {
    let (part, all) = (guest.recorded("duty"), guest.recorded("no-duty"));
    part.assert_complete();
    assert!(part.trace_bytes() < all.trace_bytes() / 2);
    // Each window is drained as it closes, and the run has at least twelve periods.
    assert!(part.pieces.len() >= 3);
}

fn a_played_flow_decodes(guest: &Guest) {
    assert!(guest.branches("flow") == guest.flows[0]);
}

fn a_wrapped_snapshot_is_the_whole_ring(guest: &Guest) {
    let last = |file: &Recording, size| {
        let end = 3056 * file.runs.len() as u64;
        assert_eq!(file.stretches()[&0], std::slice::from_ref(&(end - size..end)));
    };
    last(&guest.recorded("snapshot-wrapped"), 16 << 10);
    last(&guest.recorded("snapshot-limited"), 4 << 10);

    let (found, played) = (guest.branches("flow-wrapped"), &guest.flows[0]);
    assert!(found.len() > 1000 && found.len() < played.len() && played.ends_with(&found));
}

fn snapshots_repeat_no_byte(guest: &Guest) {
    guest.said("snapshots", 0, &["snapshot 2", "on request", "at the end", "3 snapshots"]);
    let file = guest.recorded("snapshots");
    assert_eq!(file.pieces.len(), 3);
    file.assert_complete();
}

fn snapshots_decode_with_no_branch_twice(guest: &Guest) {
    assert_eq!(guest.recorded("flow-snapshots").pieces.len(), 2);
    assert!(guest.branches("flow-snapshots") == guest.flows.concat());
}

fn a_call_in_a_new_thread_takes_a_snapshot(guest: &Guest) {
    let caller = guest.text("trigger.service");
    let tid = caller.trim().strip_prefix("caller ").unwrap();
    guest.said("trigger", 0, &[&format!("thread {tid} called `chosen`"), "1 snapshot"]);
    let file = guest.recorded("trigger");
    assert!(file.traced().contains("caller") && file.trace_bytes() > 0);
    assert!(file.stretches().values().all(|it| it.len() == 1 && it[0].start == 0));
}

fn a_command_is_watched_from_its_first_instruction(guest: &Guest) {
    guest.said("trigger-at-once", 0, &["called `chosen`", "1 snapshot"]);
    guest.said("trigger-library", 0, &["called `usleep`", "2 snapshots"]);
}

fn a_function_that_is_not_there_or_not_called_is_reported(guest: &Guest) {
    guest.said("trigger-never", 0, &["`chosen` was never called", "at the end"]);
    guest.refused("trigger-unknown", &["did you mean `chosen`"]);
}
