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

/// The address of one of the kernel's own symbols, without the cost of reading them all.
pub(super) fn address_of(kallsyms: &[u8], name: &str) -> Option<u64> {
    memchr::memmem::find_iter(kallsyms, name).find_map(|at| {
        let start = memchr::memrchr(b'\n', &kallsyms[..at]).map_or(0, |newline| newline + 1);
        let line = kallsyms[start..].split(|&byte| byte == b'\n').next()?;
        let words: Vec<_> = str::from_utf8(line).ok()?.split_ascii_whitespace().collect();
        let [address, _, found] = words[..] else { return None };
        u64::from_str_radix(address, 16).ok().filter(|&address| found == name && address != 0)
    })
}
