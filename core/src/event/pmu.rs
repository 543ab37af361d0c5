//! A PMU as sysfs describes it.

use std::collections::BTreeMap;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use super::syntax::number;

pub(crate) const TRACE_UNITS: [&str; 2] = ["cs_etm", "intel_pt"];

/// The names of the words of `perf_event_attr` that terms are encoded in.
pub(super) const WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// Where a term's value goes: a file of the PMU's `format/`, such as `config:0-7,32-35`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TermFormat {
    /// 0 for `config`, 1 for `config1`, and so on.
    pub(crate) word: usize,
    /// The value's bits fill these, lowest first.
    pub(crate) mask: u64,
}

impl TermFormat {
    fn parse(text: &str) -> Option<Self> {
        let (word, ranges) = text.split_once(':')?;
        let word = WORDS.iter().position(|name| *name == word)?;
        let mut mask = 0;
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (low, high): (u32, u32) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            if low > high || high > 63 {
                return None;
            }
            mask |= (u64::MAX >> (63 - high)) & (u64::MAX << low);
        }
        Some(Self { word, mask })
    }

    /// The largest value that fits.
    pub(crate) fn max(self) -> u64 {
        u64::MAX.unbounded_shr(self.mask.count_zeros())
    }

    fn bits(self) -> impl Iterator<Item = u32> {
        (0..64).filter(move |bit| self.mask >> bit & 1 == 1)
    }

    pub(super) fn insert(self, config: &mut [u64; 4], value: u64) {
        config[self.word] &= !self.mask;
        for (from, to) in self.bits().enumerate() {
            config[self.word] |= (value >> from & 1) << to;
        }
    }

    pub(super) fn extract(self, config: &[u64; 4]) -> u64 {
        let bits = self.bits().enumerate();
        bits.map(|(to, from)| (config[self.word] >> from & 1) << to).sum()
    }
}

impl fmt::Display for TermFormat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bits: Vec<u32> = self.bits().collect();
        let ranges = bits.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
            [low, .., high] => format!("{low}-{high}"),
            _ => run[0].to_string(),
        });
        let ranges: Vec<String> = ranges.collect();
        write!(f, "{}:{}", WORDS[self.word], ranges.join(","))
    }
}

/// A source of events: a directory of `/sys/bus/event_source/devices`.
///
/// It displays as a table of its capabilities, sinks and terms.
#[derive(Clone, Debug)]
pub struct Pmu {
    pub(crate) name: String,
    /// `perf_event_attr.type`.
    pub(crate) kind: u32,
    /// Its directory in sysfs.
    pub(crate) path: PathBuf,
    /// `format/`: the terms that its events take.
    pub(crate) fields: BTreeMap<String, TermFormat>,
    /// `events/`: each alias with the terms that it stands for.
    pub(crate) aliases: BTreeMap<String, String>,
    /// `caps/`, as text, since the base of a number differs between PMUs.
    pub(crate) caps: BTreeMap<String, String>,
    /// `sinks/`: each CoreSight sink with its id.
    pub(crate) sinks: BTreeMap<String, u64>,
    names_its_cpus: bool,
}

impl Pmu {
    /// Every PMU under a sysfs root, by name.
    pub(super) fn all(sysfs: &Path) -> Vec<Self> {
        let entries = fs::read_dir(sysfs.join("bus/event_source/devices"));
        let mut pmus: Vec<Self> = (entries.into_iter().flatten().flatten())
            .filter_map(|entry| Self::load(entry.path()))
            .collect();
        pmus.sort_by(|a, b| a.name.cmp(&b.name));
        pmus
    }

    fn load(path: PathBuf) -> Option<Self> {
        // These files describe the alias of the same stem.
        let is_note = |name: &str| {
            [".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|suffix| name.ends_with(suffix))
        };
        Some(Self {
            name: path.file_name()?.to_str()?.to_owned(),
            kind: read(&path.join("type"))?.parse().ok()?,
            fields: files(&path.join("format"))
                .filter_map(|(name, text)| Some((name, TermFormat::parse(&text)?)))
                .collect(),
            aliases: files(&path.join("events")).filter(|(name, _)| !is_note(name)).collect(),
            caps: files(&path.join("caps")).collect(),
            sinks: files(&path.join("sinks"))
                .filter_map(|(name, text)| Some((name, number(&text)?)))
                .collect(),
            names_its_cpus: path.join("cpus").is_file(),
            path,
        })
    }

    /// What to write before `/terms/`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where a term goes.
    pub(crate) fn field(&self, term: &str) -> Option<TermFormat> {
        self.fields.get(term).copied()
    }

    /// The trimmed text of a file below the PMU's directory, such as `cpu0/trcidr/trcidr0`.
    pub(crate) fn read(&self, file: impl AsRef<Path>) -> Option<String> {
        read(&self.path.join(file))
    }

    /// Whether it counts a CPU's own events. Where CPUs differ, there is one for each kind.
    pub(crate) fn is_core(&self) -> bool {
        self.name == "cpu" || self.names_its_cpus
    }

    /// Whether it writes instruction trace that this crate decodes.
    pub(crate) fn is_trace_unit(&self) -> bool {
        TRACE_UNITS.contains(&self.name())
    }
}

impl fmt::Display for Pmu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let spaced = |words: Vec<String>| words.join(" ");
        let mut rows = self.describe_etms();
        let mut row = |label: &str, text| rows.push((label.to_owned(), text));
        row(
            "capabilities",
            spaced(self.caps.iter().map(|(cap, n)| format!("{cap}={n}")).collect()),
        );
        row("address filters", self.read("nr_addr_filters").unwrap_or_default());
        if self.name == "cs_etm" {
            let sinks = spaced(self.sinks.keys().map(|sink| format!("@{sink}")).collect());
            let none = "none; try `modprobe -a coresight-tmc coresight-trbe`";
            row("sinks", if sinks.is_empty() { none.into() } else { sinks });
            row("configurations", spaced(self.aliases.keys().cloned().collect()));
        }
        for (index, (term, field)) in self.fields.iter().enumerate() {
            row(if index == 0 { "terms" } else { "" }, format!("{term:<18} {field}"));
        }
        write!(f, "{} (type {})", self.name, self.kind)?;
        rows.retain(|(_, text)| !text.is_empty());
        rows.iter().try_for_each(|(label, text)| write!(f, "\n    {label:<16} {text}"))
    }
}

fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The name and text of each readable file in a directory, which need not exist.
fn files(directory: &Path) -> impl Iterator<Item = (String, String)> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, read(&entry.path())?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_field_takes_the_low_bits_first() {
        let field = TermFormat::parse("config1:0-7,32-35,63").unwrap();
        let mut config = [0, 0xff00, 0, 0];
        field.insert(&mut config, 0x1a5c);
        assert_eq!(config, [0, 0x8000_000a_0000_ff5c, 0, 0]);
        assert_eq!(field.extract(&config), 0x1a5c);
        assert_eq!(field.max(), 0x1fff);
        assert_eq!(field.to_string(), "config1:0-7,32-35,63");
    }

    #[test]
    fn a_field_stays_within_its_word() {
        assert_eq!(TermFormat::parse("config:0-63").unwrap().max(), u64::MAX);
        for text in ["config:0-64", "config:7-0", "config9:1", "config:", ""] {
            assert_eq!(TermFormat::parse(text), None, "{text}");
        }
    }
}
