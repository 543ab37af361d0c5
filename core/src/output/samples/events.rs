//! The trace's other events, in the records that perf makes of them.

use auxtrace_flow::{Cause, Event, Power, Reason};

use super::itrace::Itrace;
use super::layout::{Counter, Stamp};

/// The counters that `--itrace` asks for with `x`, `w` and `p`.
pub fn counters(itrace: &Itrace) -> impl Iterator<Item = Counter> {
    use Counter::*;
    let transactions = [Transactions].into_iter().filter(|_| itrace.transactions);
    let values = [Ptwrite].into_iter().filter(|_| itrace.values);
    let power = [Mwait, Pwre, Exstop, Pwrx, Cbr].into_iter();
    transactions.chain(values).chain(power.filter(|_| itrace.power))
}

/// An event's counter, and its raw data: perf's `struct perf_synth_intel_*`.
pub fn sample(event: Event) -> Option<(Counter, [u8; 12])> {
    let wide = u64::from;
    let (counter, flags, payload) = match event {
        Event::Transaction(_) => (Counter::Transactions, 0, 0),
        Event::Value(value) => (Counter::Ptwrite, 0, value),
        Event::Power(Power::Ratio(ratio)) => (Counter::Cbr, ratio, 0),
        Event::Power(Power::Halt) => (Counter::Exstop, 0, 0),
        Event::Power(Power::Wait { hints, extensions }) => {
            (Counter::Mwait, 0, wide(hints) | wide(extensions) << 32)
        }
        Event::Power(Power::Sleep { state, sub_state, hardware }) => {
            let states = field(state) << 12 | wide(sub_state) << 8;
            (Counter::Pwre, 0, states | u64::from(hardware) << 7)
        }
        Event::Power(Power::Wake { last_state, deepest_state, reason }) => {
            let states = field(last_state) << 4 | field(deepest_state);
            (Counter::Pwrx, 0, wide(reason) << 8 | states)
        }
        _ => return None,
    };
    let mut raw = [0; 12];
    raw[0] = flags;
    raw[4..].copy_from_slice(&payload.to_le_bytes());
    Some((counter, raw))
}

/// A C-state as `MWAIT` encodes it: C1 is 0, and C0 is 15.
fn field(state: u8) -> u64 {
    u64::from(state.wrapping_sub(1) & 0xf)
}

/// Appends a `PERF_RECORD_AUXTRACE_ERROR`.
pub fn write_error(cause: Cause, Stamp { id: stamp, .. }: Stamp, out: &mut Vec<u8>) {
    const AUXTRACE_ERROR: u32 = 72;
    const ITRACE: u32 = 1;
    const WITH_TIME: u32 = 1;
    const SIZE: usize = 112;
    // perf's INTEL_PT_ERR_*.
    let code = match cause.reason {
        Reason::BadPacket => 3,
        Reason::NoMapping | Reason::MissingCode | Reason::AmbiguousCode | Reason::Guest => 5,
        Reason::Mismatch => 6,
        Reason::Overflow => 7,
        Reason::LostData | Reason::Truncated => 8,
        Reason::EndlessLoop => 10,
        _ => 9,
    };
    let (end, header) = (out.len() + SIZE, [AUXTRACE_ERROR, (SIZE as u32) << 16]);
    let words = [ITRACE, code, stamp.cpu, stamp.pid, stamp.tid, WITH_TIME];
    out.extend(header.iter().chain(&words).flat_map(|it| it.to_le_bytes()));
    out.extend(cause.address.unwrap_or(0).to_le_bytes());
    out.extend(stamp.time.to_le_bytes());
    out.extend(cause.reason.name().bytes());
    out.resize(end, 0);
}
