//! The values of options.

use std::time::Duration;

use auxtrace::record::{Mode, Snapshots};
use bytesize::ByteSize;

/// As in perf, K, M and G are powers of two.
pub fn size(text: &str) -> Result<u64, String> {
    let is_binary = text.ends_with(['k', 'K', 'm', 'M', 'g', 'G']);
    match format!("{text}{}", if is_binary { "iB" } else { "" }).parse() {
        Ok(ByteSize(size @ 1..)) => Ok(size),
        _ => Err(format!("`{text}` is not a size such as 64K or 16M")),
    }
}

pub fn buffers(text: &str) -> Result<[Option<u64>; 2], String> {
    let one = |text: &str| match text.parse::<u64>() {
        _ if text.is_empty() => Ok(None),
        Ok(pages @ 1..) => Ok(Some(pages.saturating_mul(rustix::param::page_size() as u64))),
        _ => size(text).map(Some),
    };
    let (records, trace) = text.split_once(',').unwrap_or((text, ""));
    Ok([one(records)?, one(trace)?])
}

pub fn snapshots(text: &str) -> Result<Snapshots, String> {
    let rest = text.strip_prefix('e');
    let limit = Some(rest.unwrap_or(text)).filter(|it| !it.is_empty()).map(size);
    let mut snapshots = Snapshots::default();
    snapshots.at_exit = rest.is_some();
    snapshots.size = (limit.transpose())
        .map_err(|_| "expected `e`, a size or both, as in -Se64K; put `--` before COMMAND")?;
    Ok(snapshots)
}

pub fn duty(text: &str) -> Result<Mode, &'static str> {
    const DAY: Duration = Duration::from_secs(86_400);
    let time = |text: &str| {
        let milliseconds: f64 = text.trim().trim_end_matches("ms").parse().ok()?;
        Duration::try_from_secs_f64(milliseconds / 1e3).ok()
    };
    match text.split_once('/').and_then(|(on, period)| time(on).zip(time(period))) {
        Some((on, period)) if !on.is_zero() && on < period && period <= DAY => {
            Ok(Mode::Duty { on, period })
        }
        _ => Err(
            "expected milliseconds, as in 2/100: a window, and a longer period of at most a day",
        ),
    }
}

/// By perf's names, in any case and with or without `CLOCK_`, or by number.
pub fn clock(text: &str) -> Result<i32, &'static str> {
    let clocks = [
        (libc::CLOCK_MONOTONIC, ["monotonic", "mono"]),
        (libc::CLOCK_MONOTONIC_RAW, ["monotonic_raw", "raw"]),
        (libc::CLOCK_REALTIME, ["realtime", "real"]),
        (libc::CLOCK_BOOTTIME, ["boottime", "boot"]),
        (libc::CLOCK_TAI, ["tai", "tai"]),
    ];
    let text = text.to_ascii_lowercase();
    let name = text.trim_start_matches("clock_");
    let found = clocks.iter().find(|(id, names)| names.contains(&name) || text.parse() == Ok(*id));
    (found.map(|(id, _)| *id))
        .ok_or("expected monotonic, monotonic_raw, realtime, boottime or tai, or its number")
}
