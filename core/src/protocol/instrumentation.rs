//! CoreSight's sources of instrumentation trace, which hold events and no flow.

use auxtrace_etm::instrumentation::Parser;

pub const ALL: [&InstrumentationProtocol; 2] = [&ITM, &STM];

pub struct InstrumentationProtocol {
    /// Also how the `type` of a snapshot's device begins.
    pub name: &'static str,
    pub control_register: &'static str,
    /// Bytes that every sync packet holds.
    pub sync: &'static [u8],
    /// From the control register, and whether the trace is taken to start with a whole packet.
    pub parser: fn(u32, bool) -> Parser,
}

pub const ITM: InstrumentationProtocol = InstrumentationProtocol {
    name: "ITM",
    control_register: "ITMTCR",
    sync: b"\0\0\0\0\0\x80",
    parser: Parser::itm,
};

pub const STM: InstrumentationProtocol = InstrumentationProtocol {
    name: "STM",
    control_register: "STMTCSR",
    sync: &[0xff; 10],
    parser: |_, _| Parser::stm(),
};

/// The trace id in either's control register.
pub fn trace_id(control: u32) -> u8 {
    (control >> 16 & 0x7f) as u8
}
