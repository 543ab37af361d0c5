//! A mistake gets its exit status, its cause and the next step, and changes no file.

use crate::shell::Shell;

/// Each command that writes a file, up to its `-o`.
const WRITERS: [&str; 4] = ["decode", "profile --format bolt", "timeline", "archive"];

fn shell() -> Shell {
    let shell = Shell::new();
    shell.output(": > empty; echo text > text; mkdir folder; ln -s perf.data link");
    shell
}

#[track_caller]
fn refuses(shell: &Shell, arguments: &str, status: i32, cause: &str, remedy: &str) {
    let before = shell.files();
    let ran = shell.run(&format!("trace {arguments}"));
    assert_eq!((ran.status, &*ran.out), (status, ""), "{arguments}: {}", ran.err);
    assert!(ran.err.contains(cause) && ran.err.contains(remedy), "{arguments}: {}", ran.err);
    assert!(shell.files() == before, "{arguments} changed a file");
}

#[test]
fn a_wrong_capture() {
    let shell = shell();
    let writers = WRITERS.map(|command| format!("{command} -o out"));
    for command in writers.iter().map(String::as_str).chain(["info", "show calls", "show packets"])
    {
        for (capture, cause, remedy) in [
            ("absent", "absent: No such file", "trace record"),
            ("empty", "empty: it is empty", "copy it again"),
            ("folder", "folder: this is no capture", "name that file"),
            ("text", "text: this is neither", "--raw"),
            ("demo", "demo: this is a program", "--image"),
            ("/dev/null", "not a regular file", "name `-`"),
            ("perf.data --raw pt", "not bare trace", "leave out --raw"),
        ] {
            refuses(&shell, &format!("{command} {capture}"), 1, cause, remedy);
        }
    }
}

#[test]
fn a_capture_that_is_not_all_there() {
    let shell = shell();
    shell.output("trace archive -o whole.tar && head -c 9000 whole.tar > cut.tar");
    refuses(&shell, "info cut.tar", 1, "cut short", "copy it again");
    shell.output(
        "printf '[device_list]\\ncpu=cpu.ini\\n[trace]\\nmetadata=trace.ini' > folder/snapshot.ini",
    );
    refuses(&shell, "info folder", 1, ".ini: No such file", "the whole capture was copied");

    let said = shell.run("TMPDIR=absent trace info - < perf.data").err;
    assert!(said.contains("TMPDIR") && !said.contains("trace record"), "{said}");
}

#[test]
fn wrong_code() {
    let shell = shell();
    for (options, cause, remedy) in [
        ("--symfs folder", "/demo (build id c802", "--image FILE"),
        ("--image other --symfs folder", "was not found", "the build that ran"),
        ("--symfs demo", "demo: no such folder", "--image a single one"),
        ("--image absent", "absent: no such file", "check its name"),
        ("--image folder", "folder: is a directory", "--symfs"),
        ("--image text", "text: not an ELF file", "FILE@0x"),
        ("--vmlinux text", "text: not an ELF file", "uncompressed"),
    ] {
        refuses(&shell, &format!("decode --report report {options}"), 1, cause, remedy);
    }
    refuses(&shell, "profile --format llvm --symfs . --binary other", 1, "never ran", "/demo");
}

#[test]
fn an_output_that_cannot_be_written() {
    let shell = shell();
    let outputs = WRITERS.map(|command| format!("{command} -o"));
    for command in outputs.iter().map(String::as_str).chain(["decode --report"]) {
        for (output, cause, remedy) in [
            ("folder", "it is a folder", "name a file"),
            ("new/", "it is a folder", "name a file"),
            ("absent/out", "its folder does not exist", "make it"),
            ("text/out", "its folder does not exist", "make it"),
            ("/dev/full", "No space left", "make room"),
        ] {
            refuses(&shell, &format!("{command} {output} --symfs ."), 1, cause, remedy);
        }
    }
    for command in ["info", "show ranges --symfs .", "profile --format llvm --symfs ."] {
        refuses(&shell, &format!("{command} > /dev/full"), 1, "No space left", "make room");
    }
    refuses(&shell, "man text/man1", 1, "cannot write text/man1", "choose another");
}

#[test]
fn an_output_that_is_an_input() {
    let shell = shell();
    let outputs = WRITERS.map(|command| format!("{command} -o"));
    for command in outputs.iter().map(String::as_str).chain(["decode --report"]) {
        for output in ["perf.data", "link", "demo", "perf.data - < perf.data"] {
            let arguments = format!("{command} {output} --symfs .");
            refuses(&shell, &arguments, 1, "is an input", "another name");
        }
    }
}

#[test]
fn a_selection_of_nothing() {
    let shell = shell();
    for option in ["--tid 5", "--cpu 9", "--time 1,2"] {
        let arguments = format!("decode --symfs . {option}");
        refuses(&shell, &arguments, 1, "no instruction matches --", "trace show branches");
    }
    refuses(&shell, "show packets --cpu 9", 1, "no packet", "trace info");
    assert!(shell.run("trace show packets --tid 5").err.contains("do not select packets"));
}

#[test]
fn wrong_usage() {
    let shell = shell();
    for (arguments, cause, remedy) in [
        ("", "Usage:", "Examples:"),
        ("show branch", "unrecognized", "'branches'"),
        ("show branches -F nope", "`nope` is not a field", "from, to"),
        ("show calls --depth 0", "--depth", "1.."),
        ("decode --cpu a", "--cpu", "0,4-7"),
        ("decode --time 10%", "--time", "seconds"),
        ("decode --itrace=i100l", "needs a unit", "i100i"),
        ("decode -o - --report report", "from a pipe", "name a file"),
        ("decode --report decoded.data", "same file", "choose another"),
        ("timeline -o - --report -", "same file", "choose another"),
        ("decode text --raw etm4 --reg X=1", "--reg X", "TRCCONFIGR"),
        ("profile --format gcov", "gcov", "autofdo"),
        ("profile - - --format bolt", "only once", "name files"),
    ] {
        refuses(&shell, arguments, 2, cause, remedy);
    }
}
