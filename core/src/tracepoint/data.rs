//! perf's tracing data: what a recording keeps of tracefs, so that it decodes elsewhere.

use std::collections::BTreeMap;

use super::{Error, Format};

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
const VERSION: &str = "0.6";
/// This system's formats are stored apart from the others, without its name.
const FTRACE: &str = "ftrace";

/// The `TRACING_DATA` section of a perf.data file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TracingData {
    /// The size of a `long` in bytes.
    pub long_size: u8,
    /// In bytes.
    pub page_size: u32,
    /// The layout of ftrace's own ring, which perf insists on but does not use.
    pub header_page: String,
    /// Likewise, the layout of that ring's entries.
    pub header_event: String,
    /// The text of each `format` file, by system.
    pub formats: BTreeMap<String, Vec<String>>,
    /// The kernel's constant strings by address, for fields that only point to one.
    pub printk_formats: String,
}

impl TracingData {
    /// The data for one tracepoint of a 64-bit kernel, from the text of its `format` file.
    pub fn with_format(system: &str, format: &str) -> Self {
        let formats = [(system.to_owned(), vec![format.to_owned()])].into();
        Self { long_size: 8, page_size: 4096, formats, ..Self::default() }
    }

    /// The formats, but for any that are damaged.
    pub(crate) fn parsed(&self) -> impl Iterator<Item = Format> {
        self.formats.iter().flat_map(move |(system, texts)| {
            texts.iter().filter_map(move |text| Format::parse(system, text, self.long_size).ok())
        })
    }

    /// The section's bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        fn name(out: &mut Vec<u8>, name: &str) {
            out.extend(name.bytes().chain([0]));
        }
        fn file(out: &mut Vec<u8>, text: &str) {
            out.extend((text.len() as u64).to_le_bytes());
            out.extend(text.bytes());
        }
        fn count(out: &mut Vec<u8>, count: usize) {
            out.extend((count as u32).to_le_bytes());
        }
        fn files(out: &mut Vec<u8>, texts: &[String]) {
            count(out, texts.len());
            texts.iter().for_each(|text| file(out, text));
        }

        let mut out = MAGIC.to_vec();
        name(&mut out, VERSION);
        let big_endian = 0;
        out.extend([big_endian, self.long_size]);
        out.extend(self.page_size.to_le_bytes());
        name(&mut out, "header_page");
        file(&mut out, &self.header_page);
        name(&mut out, "header_event");
        file(&mut out, &self.header_event);
        files(&mut out, self.formats.get(FTRACE).map_or(&[], |f| f));
        let systems = self.formats.iter().filter(|(system, _)| *system != FTRACE);
        count(&mut out, systems.clone().count());
        for (system, formats) in systems {
            name(&mut out, system);
            files(&mut out, formats);
        }
        let kallsyms = 0;
        count(&mut out, kallsyms);
        count(&mut out, self.printk_formats.len());
        out.extend(self.printk_formats.bytes());
        let saved_cmdlines = "";
        file(&mut out, saved_cmdlines);
        out
    }

    /// Reads a section that perf or [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let rest = bytes.strip_prefix(MAGIC);
        let mut input =
            Unread(rest.ok_or_else(|| damaged("it does not start as tracing data does"))?);
        let _version = input.name()?;
        let [big_endian, long_size] = input.array()?;
        if big_endian != 0 {
            return Err(damaged("it is from a big-endian machine"));
        }
        let page_size = input.count()?;
        let (_, header_page) = (input.name()?, input.file()?);
        let (_, header_event) = (input.name()?, input.file()?);
        let mut formats = BTreeMap::from([(FTRACE.to_owned(), input.files()?)]);
        for _ in 0..input.count()? {
            let system = formats.entry(input.name()?).or_default();
            system.extend(input.files()?);
        }
        formats.retain(|_, files| !files.is_empty());
        let (_kallsyms, printk_formats) = (input.short_file()?, input.short_file()?);
        Ok(Self { long_size, page_size, header_page, header_event, formats, printk_formats })
    }
}

struct Unread<'a>(&'a [u8]);

fn damaged(problem: &str) -> Error {
    Error(format!("cannot read the recording's tracepoint formats: {problem}"))
}

fn cut_short() -> Error {
    damaged("it is cut short")
}

impl Unread<'_> {
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (array, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*array)
    }

    fn text(&mut self, size: u64) -> Result<String, Error> {
        let size = usize::try_from(size).map_err(|_| cut_short())?;
        let text = self.0.split_off(..size).ok_or_else(cut_short)?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    fn count(&mut self) -> Result<u32, Error> {
        self.array().map(u32::from_le_bytes)
    }

    fn name(&mut self) -> Result<String, Error> {
        let name = self.text(memchr::memchr(0, self.0).ok_or_else(cut_short)? as u64);
        self.array::<1>().and(name)
    }

    fn file(&mut self) -> Result<String, Error> {
        let size = u64::from_le_bytes(self.array()?);
        self.text(size)
    }

    fn short_file(&mut self) -> Result<String, Error> {
        let size = self.count()?;
        self.text(size.into())
    }

    fn files(&mut self) -> Result<Vec<String>, Error> {
        (0..self.count()?).map(|_| self.file()).collect()
    }
}
