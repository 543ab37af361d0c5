//! A snapshot's trace buffers.

use std::io::Write;
use std::sync::Arc;

use foldhash::HashSet;

use super::SnapshotReader;
use super::device::SourceDevice;
use super::ini::{IniSection, list};
use crate::capture::{Error, Framing, Owner, Port, Run, Span};
use crate::file::Bytes;

/// A source that writes to a buffer, with its index among the capture's if it traces instructions.
pub(super) type BufferSource<'a> = (&'a SourceDevice, Option<usize>);

impl SnapshotReader<'_> {
    pub(super) fn buffer(
        &mut self,
        section: &IniSection,
        writers: &[BufferSource],
    ) -> Result<Vec<Run>, Error> {
        let name = section.require("name")?;
        let (mut files, mut seen) = (Vec::new(), HashSet::default());
        for file in list(section.require("file")?) {
            let file = self.resolve(file);
            if !seen.insert(self.folder.locate(&file).ok()) {
                return Err(section.error(format!("{file} is listed twice")));
            }
            let opened = self.folder.open(&file);
            files.push(opened.map_err(|error| Error::new(self.folder.path().join(file), error))?);
        }
        let format = section.get("format")?.unwrap_or("coresight").to_lowercase();
        let port = match (format.as_str(), files.first()) {
            ("source_data", _) => return self.bare(section, &files, writers),
            ("dstream_coresight", _) => Port::Dstream,
            ("coresight", first) => first.map_or(Port::None, Port::detect),
            _ => {
                return Err(section.error(format!(
                    "the format `{format}` is none of coresight, dstream_coresight and source_data"
                )));
            }
        };
        self.describe(name, &files, port.describe(), writers);

        let owners = self.owners(name, writers);
        let framing = Framing::Frames(Arc::new(owners));
        let whole_frames = files.iter().rev().skip(1).all(|file| file.len() % 16 == 0);
        let runs = match &files[..] {
            _ if port == Port::None && whole_frames => {
                Ok(vec![Run::of(files.iter().map(Span::whole).collect(), framing)])
            }
            [file] => port.runs(file, &framing),
            _ => Bytes::spool(|out| files.iter().try_for_each(|file| out.write_all(file)))
                .and_then(|joined| port.runs(&joined, &framing)),
        };
        let runs = runs.map_err(|error| Error::new(self.folder.path(), error))?;
        let sources = writers.iter().filter_map(|(source, _)| source.instrumentation.clone());
        let has_own_id = |id: u8| owners[usize::from(id)] == Owner::Other;
        self.instrumentation.add(sources.filter(|it| it.trace_id.is_some_and(has_own_id)), &runs);
        Ok(runs)
    }

    fn bare(
        &mut self,
        section: &IniSection,
        files: &[Bytes],
        writers: &[BufferSource],
    ) -> Result<Vec<Run>, Error> {
        self.describe(section.require("name")?, files, "one source's bytes", writers);
        let spans = files.iter().map(Span::whole).collect();
        match writers {
            [(_, Some(index))] => Ok(vec![Run::of(spans, Framing::Bare(*index))]),
            [(source, None)] => {
                let run = Run::of(spans, Framing::Bare(0));
                self.instrumentation.add(source.instrumentation.clone(), &[run]);
                Ok(Vec::new())
            }
            _ => Err(section.error(format!(
                "source_data is one source's trace, but {} sources with a device file write here; \
                 name one in [source_buffers]",
                writers.len()
            ))),
        }
    }

    fn owners(&mut self, buffer: &str, writers: &[BufferSource]) -> [Owner; 128] {
        let mut owners = [Owner::Nobody; 128];
        for (source, index) in writers {
            let name = &source.name;
            match source.trace_id.map(usize::from) {
                Some(id @ 1..0x70) if owners[id] == Owner::Nobody => {
                    owners[id] = index.map_or(Owner::Other, Owner::Source);
                }
                Some(id @ 1..0x70) => self.warn(format!(
                    "{name} is left out of {buffer}: an earlier source also has trace id {id:#x}"
                )),
                _ => self.warn(format!(
                    "{name} is left out of {buffer}: it has no trace id from 0x1 to 0x6f"
                )),
            }
        }
        for (source, _) in writers {
            if let Some(id @ ..0x70) = source.trace_id
                && source.unit.as_ref().is_some_and(|unit| unit.has_data_stream())
                && let owner @ Owner::Nobody = &mut owners[usize::from(id) + 1]
            {
                *owner = Owner::Other;
            }
        }
        owners
    }

    fn describe(&mut self, name: &str, files: &[Bytes], format: &str, writers: &[BufferSource]) {
        let bytes: usize = files.iter().map(|file| file.len()).sum();
        let names: Vec<_> = writers.iter().map(|(source, _)| source.name.as_str()).collect();
        let from = if names.is_empty() { "no known source".into() } else { names.join(", ") };
        self.fact("buffer", format!("{name}: {bytes} bytes, {format}, from {from}"));
    }
}
