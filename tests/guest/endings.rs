//! However a recording ends, what it had is not lost.

use crate::rig::Guest;

crate::for_both_units! {
    a_signal_finishes_the_file_and_ends_the_command,
    a_killed_recorder_leaves_a_file_that_decodes,
    a_full_disk_keeps_what_fitted_and_lets_the_command_finish,
    no_trace_is_an_error_with_its_causes,
}

fn a_signal_finishes_the_file_and_ends_the_command(guest: &Guest) {
    for scenario in ["terminated", "interrupted"] {
        guest.said(scenario, 128 + 15, &["of trace"]);
        let file = guest.file(scenario);
        assert!(file.is_finished);
        file.assert_complete();
    }
}

fn a_killed_recorder_leaves_a_file_that_decodes(guest: &Guest) {
    guest.said("flow-killed", 128 + 9, &[]);
    guest.said("flow-killed-command", 0, &[]);
    let file = guest.file("flow-killed");
    assert!(!file.is_finished && file.mapping("/work/workload").build_id.is_some());
    assert!(guest.branches("flow-killed") == guest.flows[0]);
}

fn a_full_disk_keeps_what_fitted_and_lets_the_command_finish(guest: &Guest) {
    guest.said("full", 1, &["No space left", "still decodes"]);
    assert!(guest.path("full.done").exists());
    let stretches = &guest.file("full").stretches()[&0];
    assert!(stretches.len() == 1 && stretches[0].start == 0 && stretches[0].end > 64 << 10);
}

fn no_trace_is_an_error_with_its_causes(guest: &Guest) {
    guest.said("silent", 1, &["gave no trace", "Likely causes"]);
    assert!(guest.file("silent").is_finished);
    let info = guest.text("silent-info.out") + &guest.text("silent-info.err");
    assert!(info.contains("no trace"), "{info}");
}
