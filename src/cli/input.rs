//! The options that say where a capture is, how to read it and where its code is.

use std::num::ParseIntError;
use std::path::{Path, PathBuf};

use anyhow::Context;
use auxtrace::Opener;
use auxtrace::raw::{Core, Port, Raw, RawProtocol, Register};
use clap::builder::{PossibleValuesParser, TypedValueParser};

#[derive(clap::Args)]
pub struct CaptureArg {
    /// A perf.data file or directory, an Arm snapshot directory, an archive or a raw dump; `-` is
    /// standard input [default: perf.data]
    capture: Option<PathBuf>,

    /// The same as CAPTURE
    #[arg(short, long, value_name = "CAPTURE", conflicts_with = "capture")]
    input: Option<PathBuf>,
}

impl CaptureArg {
    pub fn path(&self) -> &Path {
        let named = self.capture.as_deref().or(self.input.as_deref());
        named.unwrap_or(Path::new("perf.data"))
    }
}

#[derive(clap::Args)]
pub struct InputArgs {
    /// Look for binaries only under DIR and in DIR/.debug, not at their recorded paths or in ~/.debug;
    /// repeatable. The servers in DEBUGINFOD_URLS are asked last
    #[arg(long, value_name = "DIR", help_heading = "Code")]
    symfs: Vec<PathBuf>,

    /// More code; repeatable. An ELF file stands in for the mapping with its build id or name, or
    /// else loads at its own addresses. Intel HEX and S-records do too. ADDR (hex) places its
    /// lowest segment, or a flat dump
    #[arg(long, value_name = "FILE[@ADDR]", help_heading = "Code")]
    #[arg(value_parser = image)]
    image: Vec<(PathBuf, Option<u64>)>,

    /// A memory dump at ADDR, even if it begins as an ELF file does; repeatable
    #[arg(long, value_name = "FILE@ADDR", help_heading = "Code")]
    #[arg(value_parser = flat_image)]
    flat_image: Vec<(PathBuf, u64)>,

    /// The kernel's code
    #[arg(long, value_name = "FILE", help_heading = "Code")]
    vmlinux: Option<PathBuf>,

    /// Names for the kernel where its code is not found: a copy of /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = "Code")]
    kallsyms: Option<PathBuf>,

    /// The kernel of virtual machines in the trace. ADDR (hex) is that of its _text, if the guest
    /// moved it
    #[arg(long, value_name = "FILE[@ADDR]", help_heading = "Code")]
    #[arg(value_parser = image)]
    guest_vmlinux: Option<(PathBuf, Option<u64>)>,

    /// The capture is bare trace in this protocol
    #[arg(long, value_name = "PROTOCOL", help_heading = "Raw dumps", ignore_case = true)]
    #[arg(value_parser = one_of(&[
        ("pt", RawProtocol::Pt),
        ("etm4", RawProtocol::Etm4),
        ("ete", RawProtocol::Ete),
        ("etm3", RawProtocol::Etm3),
        ("ptm", RawProtocol::Ptm),
        ("itm", RawProtocol::Itm),
        ("stm", RawProtocol::Stm),
    ]))]
    raw: Option<RawProtocol>,

    /// It is in CoreSight formatter frames
    #[arg(long, requires = "raw", help_heading = "Raw dumps")]
    frames: bool,

    /// What it holds besides frames: nothing, a trace port's sync words, or those in DSTREAM blocks
    /// [default: detected]
    #[arg(
        long,
        value_name = "KIND",
        requires = "raw",
        help_heading = "Raw dumps",
        ignore_case = true
    )]
    #[arg(value_parser = one_of(&[
        ("none", Port::None),
        ("syncs", Port::Syncs),
        ("dstream", Port::Dstream),
    ]))]
    port: Option<Port>,

    /// The trace ids to decode, such as 0x10,0x12 [default: all that have a sync packet]
    #[arg(long, value_name = "IDS", requires = "raw", help_heading = "Raw dumps")]
    #[arg(value_delimiter = ',', value_parser = trace_id)]
    trace_id: Vec<u8>,

    /// The core's profile; `a` is also for Cortex-R, and `v7m` for Armv6-M [default: that of the ELF
    /// image, or a]
    #[arg(
        long,
        value_name = "PROFILE",
        requires = "raw",
        help_heading = "Raw dumps",
        ignore_case = true
    )]
    #[arg(value_parser = one_of(&[("a", Core::A), ("v7m", Core::V7M), ("v8m", Core::V8M)]))]
    core: Option<Core>,

    /// A register of the trace unit, such as TRCCONFIGR=0x1000; repeatable. `trace info` shows the
    /// defaults
    #[arg(long, value_name = "NAME=VALUE", requires = "raw", help_heading = "Raw dumps")]
    reg: Vec<Register>,
}

impl InputArgs {
    /// Each command that reads a capture calls this once, before it opens or creates a file.
    pub fn opener(&self) -> anyhow::Result<Opener> {
        super::ending::prepare()?;
        let opener = Opener::new().on_warning(|warning| super::message::warn(warning));
        let opener = self.symfs.iter().fold(opener, Opener::add_symfs);
        let opener = self.vmlinux.iter().fold(opener, Opener::vmlinux);
        let opener = self.kallsyms.iter().fold(opener, Opener::kallsyms);
        let opener = self.image.iter().fold(opener, |it, (path, address)| it.image(path, *address));
        let flat = self.flat_image.iter();
        let opener = flat.fold(opener, |it, (path, address)| it.flat_image(path, *address));
        let guest = self.guest_vmlinux.iter();
        let opener = guest.fold(opener, |it, (path, address)| it.guest_vmlinux(path, *address));
        let Some(mut raw) = self.raw.map(Raw::new) else {
            return Ok(opener);
        };
        (raw.frames, raw.port, raw.core) = (self.frames, self.port, self.core);
        (raw.trace_ids, raw.registers) = (self.trace_id.clone(), self.reg.clone());
        raw.check()?;
        Ok(opener.raw(raw))
    }
}

/// The library's enums know nothing of clap.
fn one_of<T>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync,
{
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).try_map(|text| {
        let chosen = choices.iter().find(|it| it.0.eq_ignore_ascii_case(&text));
        chosen.map(|it| it.1).ok_or("no such choice")
    })
}

/// `FILE[@ADDR]`, with the address in hex.
fn image(text: &str) -> Result<(PathBuf, Option<u64>), String> {
    match text.rsplit_once('@') {
        // A file's own name may hold an `@`, as those of Android's services do.
        Some((path, address)) if !Path::new(text).exists() && !address.contains('/') => {
            let hex = address.to_ascii_lowercase().replace('_', "");
            let parsed = u64::from_str_radix(hex.trim_start_matches("0x"), 16);
            let complain = |error: ParseIntError| {
                format!("there is no such file, and `{address}` is no hex address: {error}")
            };
            Ok((path.into(), Some(parsed.map_err(complain)?)))
        }
        _ => Ok((text.into(), None)),
    }
}

fn flat_image(text: &str) -> Result<(PathBuf, u64), String> {
    let (path, address) = image(text)?;
    Ok((path, address.ok_or("a memory dump needs its address, as in FILE@0x8000")?))
}

fn trace_id(text: &str) -> anyhow::Result<u8> {
    let Register { value, .. } = format!("id={text}").parse()?;
    u8::try_from(value).ok().filter(|&id| id < 0x80).context("a trace id has 7 bits")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_may_have_an_address() {
        assert_eq!(image("a.bin@0X0800_0000"), Ok(("a.bin".into(), Some(0x800_0000))));
        assert_eq!(image("hal@1.0/service"), Ok(("hal@1.0/service".into(), None)));
        assert!(image("flash.bin@0xZ").unwrap_err().contains("no hex address"));
    }
}
