//! Outputs go where the shell's `>` would, and a run that meets a limit ends cleanly.

use std::fs;
use std::io::Read;
use std::process::Stdio;

use auxtrace_synth::oracle;
use serde_json::Value;

use crate::shell::Shell;
use crate::streams::closed_pipe;

/// Each way to write a file, up to its name, and its mode under a umask of 027.
const WRITERS: [(&str, &str); 7] = [
    ("trace decode --symfs . -o", "600"),
    ("trace archive --symfs . -o", "600"),
    ("trace timeline --symfs . -o", "640"),
    ("trace profile --symfs . --format bolt -o", "640"),
    ("trace profile --symfs . --format counts -o", "640"),
    ("trace profile --symfs . --format svg -o", "640"),
    ("trace decode --symfs . -o /dev/null --report", "640"),
];

#[test]
fn an_output_goes_through_links() {
    for (write, _) in WRITERS {
        Shell::new().output(&format!(
            "set -e; {write} plain; mkdir far; ln -s far/next soft; ln -s new far/next
             {write} soft; test -L soft -a -L far/next; cmp plain far/new
             seq 99999 > hard; ln hard twin; {write} hard; cmp plain twin
             ln -s loop loop; if {write} loop; then false; fi; test -L loop
             test -z \"$(find . -name '.trace-*')\""
        ));
    }
}

#[test]
fn an_output_keeps_what_the_shell_wrote_to_its_descriptor() {
    for (write, _) in WRITERS {
        Shell::new().output(&format!(
            "set -e; {write} plain; {{ echo before; cat plain; echo after; }} > whole
             {{ echo before; {write} /dev/stdout; echo after; }} > log; cmp whole log
             echo before > log; {write} /dev/fd/7 7>> log; echo after >> log; cmp whole log
             for own in 3 4 5; do if {write} /dev/fd/$own 3>&- 4>&- 5>&-; then false; fi; done"
        ));
    }
}

#[test]
fn only_trace_and_code_are_private() {
    for (write, mode) in WRITERS {
        let modes = Shell::new().output(&format!(
            "umask 027; {write} new && : > old && chmod 604 old && {write} old && stat -c %a new old"
        ));
        let kept = if mode == "600" { mode } else { "604" };
        assert_eq!(modes, format!("{mode}\n{kept}\n"), "{write}");
    }
}

#[test]
fn a_debug_file_is_an_input() {
    if !oracle::available("objcopy") {
        return;
    }
    let shell = Shell::new();
    let testdata = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata");
    shell.output(&format!(
        "set -e; cp {testdata}/pt/perf.data .; objcopy -I elf64-little --only-keep-debug other names
         objcopy -I elf64-little --strip-all --add-gnu-debuglink=names other demo; ln names twin"
    ));
    let before = shell.files();
    for write in ["profile --format folded -o", "timeline -o", "archive -o", "show calls --report"]
    {
        for name in ["names", "twin"] {
            let ran = shell.run(&format!("trace {write} {name} --symfs ."));
            assert!(ran.status == 1 && ran.err.contains("is an input"), "{write}: {}", ran.err);
        }
    }
    assert!(shell.files() == before);
}

#[test]
fn a_file_that_a_search_passed_over_is_no_input() {
    Shell::new().output(
        "set -e; mkdir far; mv demo far/moved; trace decode --symfs .; trace decode --symfs .",
    );
}

#[test]
fn a_limit_is_named_and_leaves_neither_a_stale_report_nor_a_temporary_file() {
    let shell = Shell::new();
    let before = shell.files();
    let limited = |limit: &str, command: &str| {
        let ran = shell.run(&format!(
            "echo '{{}}' > report; ulimit {limit}; exec trace {command} --symfs . -j8 --report report"
        ));
        if ran.status == 0 {
            assert!(ran.err.contains("no gaps"), "{limit}: {}", ran.err);
            shell.output("grep instructions report && rm out report");
        } else {
            let is_named = ran.status == 1 && ran.err.contains(&format!("ulimit {}", &limit[..2]));
            assert!(is_named, "{limit}, {command}: {ran:?}");
        }
        assert!(shell.files() == before, "{limit}, {command}");
        ran.status
    };
    for command in ["decode -o out", "timeline -o out", "profile --format svg -o out"] {
        assert_eq!(limited("-f 1", command), 1);
        let statuses: Vec<_> = (4..10).map(|it| limited(&format!("-n {it}"), command)).collect();
        assert_eq!((statuses[0], statuses[5]), (1, 0));
    }
}

#[test]
fn an_input_that_is_cut_meanwhile_is_named() {
    for (command, input) in [
        ("show insns -j1 --report report", "perf.data"),
        ("show insns -j1 --report report", "demo"),
        ("show packets --report report", "perf.data"),
        ("archive -o -", "perf.data"),
    ] {
        let shell = Shell::new();
        let mut line = shell.command(&format!("exec trace {command} --symfs ."));
        let mut child = line.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It cannot finish until the pipe has been read.
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        fs::write(shell.path(input), "").unwrap();
        let ran = child.wait_with_output().unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        assert_eq!(ran.status.code(), Some(1), "{command}: {said}");
        assert!(said.contains(&format!("{input}: it shrank")), "{command}: {said}");
        assert_eq!(shell.output("ls -A"), "demo\nother\nperf.data\n");
    }
}

#[test]
fn the_report_and_the_status_do_not_depend_on_the_reader() {
    let shell = Shell::new();
    shell.output("head -c 40000 perf.data > half");
    for command in ["show insns", "show calls", "show events", "show packets", "timeline -o -"] {
        let line = format!("trace {command} half --symfs . --strict --report");
        assert_eq!(shell.run(&format!("{line} whole")).status, 3);
        let mut line = shell.command(&format!("echo '{{}}' > report; {line} report"));
        let ran = line.stdout(closed_pipe()).output().unwrap();
        assert_eq!(ran.status.code(), Some(3), "{command}");
        shell.output("cmp whole report");
    }
}

#[test]
fn a_name_in_json_or_a_message_cannot_drive_a_terminal() {
    let (shell, name) = (Shell::new(), "a\u{9b}31m\u{7f}\u{202e}\u{ffff}é");
    shell.output(&format!("head -c 40000 perf.data > '{name}'"));
    for (command, field) in [("info --json", "/capture"), ("decode --report -", "/gaps/0/capture")]
    {
        let text = shell.output(&format!("trace {command} '{name}' --symfs ."));
        assert!(text.chars().all(|it| matches!(it, '\n' | ' '..='~' | 'é')), "{text}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap().pointer(field).unwrap(), name);
    }
    let said = shell.run(&format!("trace decode -o '{name}/out'")).err;
    assert!(said.contains(r"a\u{9b}31m\u{7f}\u{202e}\u{ffff}é"), "{said}");
}

#[test]
fn a_binary_goes_by_the_name_or_build_id_that_is_printed() {
    let shell = Shell::new();
    let profile = "trace profile --symfs . --format bolt";
    let ran = shell.run(&format!("{profile} --binary libc.so.6"));
    assert!(ran.status == 1 && ran.err.contains("never ran"), "{}", ran.err);
    let id = &ran.err.split_once("/demo (build id ").unwrap().1[..40];
    assert_eq!(shell.output(&format!("{profile} --binary {id}")), shell.output(profile));
}
