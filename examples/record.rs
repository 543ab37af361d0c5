//! Records a command into `perf.data`: its trace, or samples where the machine has no trace unit.
//!
//!     cargo run --example record -- ls /

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use auxtrace::event::Catalog;
    use auxtrace::record::{ErrorKind, Recorder};

    let mut arguments = std::env::args_os().skip(1);
    let mut command = std::process::Command::new(arguments.next().ok_or("name a command")?);
    command.args(arguments);

    let recorder = match Recorder::new(Catalog::system())?.trace_unit() {
        Err(error) if error.kind() == ErrorKind::NoTraceUnit => {
            eprintln!("sampling instead: {error}");
            Recorder::new(Catalog::system())?.event("cpu-clock:u")?
        }
        recorder => recorder?,
    };
    let report = recorder.command(command).record("perf.data", |notice| eprintln!("{notice}"))?;
    println!("perf.data has {} bytes of trace and {} samples", report.trace_bytes, report.samples);
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("recording needs Linux");
}
