//! Known flows, encoded as trace and decoded by the whole pipeline, against the reference walker.
//!
//! The tests are seeded. `TRACE_TEST_EFFORT=N` tries N times as many seeds.

mod accounting;
mod consumers;
mod cursor;
mod damage;
mod forks;
mod harness;
mod library;
mod missing_code;
mod round_trip;
mod scale;
mod testdata;
mod threads;

use auxtrace_testing::{maker, qemu, server};
