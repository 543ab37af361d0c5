//! Names for a copy of the running kernel, from its copy of `/proc/kallsyms`.

use super::symbols::{Label, Symbols};

/// Lines are `ADDRESS TYPE NAME [MODULE]`. There are no sizes, so each runs up to the next.
pub(super) fn symbols(kallsyms: &[u8]) -> Symbols {
    let label = |line: &str| {
        let mut words = line.split_ascii_whitespace();
        let start = u64::from_str_radix(words.next()?, 16).ok()?;
        let (kind, name) = (words.next()?, words.next()?);
        // An unprivileged reader is shown every address as zero.
        let code = start != 0 && matches!(kind, "t" | "T" | "w" | "W") && !name.starts_with('$');
        code.then(|| Label {
            range: start..u64::MAX,
            sized: false,
            global: kind == "T",
            name: name.into(),
        })
    };
    Symbols::new(String::from_utf8_lossy(kallsyms).lines().filter_map(label).collect())
}
