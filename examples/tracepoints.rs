//! Records a command's page faults and system calls, and counts them by event and by field.
//!
//!     cargo run --example tracepoints -- ls /
//!
//! Tracepoints need root.

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use std::collections::BTreeMap;

    use auxtrace::Opener;
    use auxtrace::event::Catalog;
    use auxtrace::record::Recorder;

    let mut arguments = std::env::args_os().skip(1);
    let mut command = std::process::Command::new(arguments.next().ok_or("name a command")?);
    command.args(arguments);

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("perf.data");
    Recorder::new(Catalog::system())?
        .event("page-faults/period=1/u,raw_syscalls:sys_enter")?
        .command(command)
        .record(&path, |notice| eprintln!("{notice}"))?;

    let samples = Opener::new().open(&path)?.samples()?;
    let mut counts = BTreeMap::<String, u64>::new();
    for sample in samples.iter() {
        let call = sample.tracepoint().and_then(|record| record.get("id"));
        let key = call.map_or(sample.name.into(), |id| format!("{} {id}", sample.name));
        *counts.entry(key).or_default() += 1;
    }
    counts.iter().for_each(|(key, count)| println!("{count:>8} {key}"));
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}
