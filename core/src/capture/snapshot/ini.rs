//! The ini files of a snapshot. Letter case never matters, and keys and sections can repeat.

use std::path::PathBuf;

use foldhash::HashMap;

use crate::capture::Error;

pub(super) struct IniFile {
    pub path: PathBuf,
    /// In the file's order. Names and keys are in lower case.
    sections: Vec<(String, Vec<(String, String)>)>,
    by_name: HashMap<String, Vec<usize>>,
}

/// The keys under one heading, or under all the headings of one name.
pub(super) struct IniSection<'a> {
    file: &'a IniFile,
    name: String,
    pub pairs: Vec<&'a (String, String)>,
}

impl IniFile {
    pub fn parse(path: PathBuf, bytes: &[u8]) -> Result<Self, Error> {
        // The parser takes an indented comment for the start of a key.
        let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
        let text = text.split(['\n', '\r']).map(str::trim).collect::<Vec<_>>().join("\n");
        let options = ini::ParseOption { enabled_escape: false, ..Default::default() };
        let parsed = ini::Ini::load_from_str_opt(text.trim_end_matches(['\0', '\x1a']), options);
        let parsed = parsed.map_err(|error| {
            Error::description(&path, format!("line {}: {}", error.line, error.msg))
        })?;

        let mut file = Self { path, sections: Vec::new(), by_name: HashMap::default() };
        for (name, properties) in &parsed {
            let name = name.unwrap_or_default().to_lowercase();
            let pairs = properties.iter().map(|(key, value)| file.pair(key, value));
            let pairs = pairs.collect::<Result<_, _>>()?;
            file.by_name.entry(name.clone()).or_default().push(file.sections.len());
            file.sections.push((name, pairs));
        }
        Ok(file)
    }

    fn pair(&self, key: &str, value: &str) -> Result<(String, String), Error> {
        if let Some((line, _)) = key.split_once('\n') {
            return Err(self.error(format!("the line `{line}` is not KEY=VALUE")));
        }
        // The parser also ends a key at a colon, as in `TRCCONFIGR(id:0x4)=0x1`.
        Ok(match value.split_once('=') {
            Some((suffix, value)) if key.contains('(') && !key.contains(')') => {
                (format!("{key}:{suffix}").trim().to_lowercase(), value.trim().to_owned())
            }
            _ => (key.to_lowercase(), value.to_owned()),
        })
    }

    /// Empty if there is none.
    pub fn section(&self, name: &str) -> IniSection<'_> {
        let name = name.to_lowercase();
        let indices = self.by_name.get(&name).into_iter().flatten();
        IniSection {
            file: self,
            pairs: indices.flat_map(|&index| &self.sections[index].1).collect(),
            name,
        }
    }

    pub fn sections_starting(&self, prefix: &str) -> impl Iterator<Item = IniSection<'_>> {
        let matching = self.sections.iter().filter(move |(name, _)| name.starts_with(prefix));
        matching.map(|(name, pairs)| IniSection {
            file: self,
            name: name.clone(),
            pairs: pairs.iter().collect(),
        })
    }

    pub fn error(&self, complaint: impl AsRef<str>) -> Error {
        Error::description(&self.path, complaint)
    }
}

impl<'a> IniSection<'a> {
    /// The value of `key`, whatever suffix in parentheses it has. It may repeat, but not differ.
    pub fn get(&self, key: &str) -> Result<Option<&'a str>, Error> {
        let named =
            |name: &str| name.split('(').next().unwrap_or(name).trim().eq_ignore_ascii_case(key);
        let pairs = self.pairs.iter().filter(|(name, value)| named(name) && !value.is_empty());
        let mut values = pairs.map(|(_, value)| value.as_str());
        let first = values.next();
        match (first, values.find(|other| Some(*other) != first)) {
            (Some(first), Some(other)) => {
                Err(self.error(format!("{key} is both `{first}` and `{other}`; remove one")))
            }
            _ => Ok(first),
        }
    }

    pub fn require(&self, key: &str) -> Result<&'a str, Error> {
        self.get(key)?.ok_or_else(|| self.lacks(key))
    }

    pub fn number<T: TryFrom<u64>>(&self, key: &str) -> Result<Option<T>, Error> {
        let parse = |text| {
            let number = parse_number(text).map_err(|why| self.error(format!("{key}: {why}")))?;
            T::try_from(number).map_err(|_| self.error(format!("{key}: {text} is too large")))
        };
        self.get(key)?.map(parse).transpose()
    }

    pub fn lacks(&self, key: &str) -> Error {
        self.error(format!("`{key}=` is missing"))
    }

    pub fn error(&self, complaint: impl AsRef<str>) -> Error {
        self.file.error(format!("in [{}], {}", self.name, complaint.as_ref()))
    }
}

/// The items of a comma list, which may end in a comma.
pub(super) fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(|item| item.trim().trim_matches('"')).filter(|item| !item.is_empty())
}

/// Decimal, or hex after `0x`.
pub(in crate::capture) fn parse_number(text: &str) -> Result<u64, String> {
    let digits = text.trim().to_ascii_lowercase().replace('_', "");
    let parsed = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        // Other readers take `010` for octal, and its writer may well have meant hex.
        None if digits.starts_with('0') && digits.parse().is_ok_and(|it: u64| it > 7) => {
            return Err(format!(
                "`{text}` is ambiguous; put 0x before hex, and no 0 before decimal"
            ));
        }
        None => digits.parse(),
    };
    parsed.map_err(|_| format!("`{text}` is no number of up to 64 bits; hex needs 0x before it"))
}
