//! Writes trace and its code as an Arm snapshot directory.

use std::path::Path;
use std::{fs, io};

use super::Options;
use crate::Program;

#[derive(Clone, Copy)]
pub enum Buffer<'a> {
    /// One source's bytes.
    Bare(&'a [u8]),
    Frames(&'a [u8]),
}

/// Fills `folder` with one buffer, and with a core for each of `sources`: a trace id and its options.
pub fn write_snapshot(
    folder: &Path,
    programs: &[Program],
    sources: &[(u8, Options)],
    buffer: Buffer,
) -> io::Result<()> {
    let mut dumps = String::new();
    for (index, program) in programs.iter().enumerate() {
        let (file, base, length) = (format!("code{index}.bin"), program.base, program.code.len());
        dumps += &format!("[dump{index}]\nfile={file}\naddress={base:#x}\nlength={length:#x}\n");
        fs::write(folder.join(file), &program.code)?;
    }

    let [mut devices, mut buffers, mut cores] = [const { String::new() }; 3];
    for (id, options) in sources {
        let (core, unit) = (format!("cpu_{id}"), format!("etm_{id}"));
        let device = format!("[device]\nname={core}\nclass=core\ntype=ARM-AA64\n{dumps}");
        fs::write(folder.join(format!("{core}.ini")), device)?;
        fs::write(folder.join(format!("{unit}.ini")), trace_unit(&unit, *id, options))?;
        devices += &format!("{core}={core}.ini\n{unit}={unit}.ini\n");
        buffers += &format!("{unit}=sink\n");
        cores += &format!("{core}={unit}\n");
    }

    let (format, trace) = match buffer {
        Buffer::Bare(trace) => ("source_data", trace),
        Buffer::Frames(trace) => ("coresight", trace),
    };
    let metadata = format!(
        "[trace_buffers]\nbuffers=buffer0\n[buffer0]\nname=sink\nfile=trace.bin\nformat={format}\n\
         [source_buffers]\n{buffers}[core_trace_sources]\n{cores}"
    );
    let snapshot =
        format!("[snapshot]\nversion=1.0\n[device_list]\n{devices}[trace]\nmetadata=trace.ini\n");
    fs::write(folder.join("trace.bin"), trace)?;
    fs::write(folder.join("trace.ini"), metadata)?;
    fs::write(folder.join("snapshot.ini"), snapshot)
}

fn trace_unit(name: &str, id: u8, options: &Options) -> String {
    let kind = if options.ete { "ETE" } else { "ETM4" };
    let registers = options.registers();
    let lines = [
        ("TRCCONFIGR", registers.trcconfigr),
        ("TRCTRACEIDR", id.into()),
        ("TRCIDR0", registers.trcidr0),
        ("TRCIDR1", registers.trcidr1),
        ("TRCIDR2", registers.trcidr2),
        ("TRCIDR8", registers.trcidr8),
        ("TRCDEVARCH", registers.trcdevarch),
    ];
    let lines = lines.map(|(name, value)| format!("{name}={value:#x}\n")).concat();
    format!("[device]\nname={name}\nclass=trace_source\ntype={kind}\n[regs]\n{lines}")
}
