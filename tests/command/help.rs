//! Help, man pages and completions.

use std::fs;

use crate::shell::Shell;

/// `command` and all below it, each with its `--help`.
fn helps(shell: &Shell, command: &str) -> Vec<(String, String)> {
    let help = shell.output(&format!("{command} --help"));
    let list = help.lines().skip_while(|line| !matches!(*line, "Commands:" | "Views:"));
    let rows = list.take_while(|line| !line.is_empty());
    let names = rows.filter_map(|row| row.strip_prefix("  ")?.split(' ').next());
    let mut all: Vec<_> = names
        .filter(|name| !matches!(*name, "" | "help"))
        .flat_map(|name| helps(shell, &format!("{command} {name}")))
        .collect();
    all.push((command.into(), help));
    all
}

#[test]
fn each_help_has_examples_whose_options_exist() {
    let shell = Shell::new();
    let helps = helps(&shell, "trace");
    assert!(helps.iter().any(|(command, _)| command == "trace show packets"));
    for (command, help) in helps {
        let (_, examples) = help.split_once("\nExample").expect(&command);
        let examples: Vec<_> =
            examples.lines().map(str::trim).filter(|line| line.starts_with(&command)).collect();
        assert!(!examples.is_empty(), "{command}");
        for example in examples {
            // clap stops at `--help`, having checked the options before it.
            let ends = ["  ", " -- ", " > ", " | "];
            let words = ends.iter().fold(example, |text, end| text.split(end).next().unwrap());
            shell.output(&format!("{words} --help"));
        }
    }
}

#[test]
fn each_view_has_the_fields_that_its_help_lists() {
    let shell = Shell::new();
    for view in ["branches", "ranges", "insns", "calls", "events", "packets"] {
        let words = |text: &str| {
            let text = text.replace("(of the call)", "").replace(',', " ");
            let mut words: Vec<_> = text.split_whitespace().map(String::from).collect();
            words.sort();
            words
        };
        let help = shell.output(&format!("trace show {view} --help"));
        let listed = help.split_once("Fields:").unwrap().1.split_once("\n\n").unwrap().0;
        let refusal = shell.run(&format!("trace show {view} -F none")).err;
        assert_eq!(words(listed), words(refusal.split_once("fields are").unwrap().1), "{view}");
    }
}

#[test]
fn each_command_has_a_man_page() {
    let shell = Shell::new();
    shell.output("trace man man/man1");
    for (command, _) in helps(&shell, "trace") {
        let name = format!("man/man1/{}.1", command.replace(' ', "-"));
        let page = fs::read_to_string(shell.path(&name)).expect(&name);
        assert!(page.contains(".SH SYNOPSIS") && page.contains("Example"), "{page}");
    }
}

#[test]
fn bash_completes_commands_options_and_values() {
    let shell = Shell::new();
    shell.output("trace completions bash > script");
    for (words, completed) in
        [("ti", "timeline"), ("show calls --de", "--depth"), ("profile --format fo", "folded")]
    {
        let line = format!(
            "source ./script; COMP_WORDS=(trace {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _trace trace ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        assert_eq!(shell.output(&line).trim(), completed);
    }
}
