//! Known flows, encoded as trace and decoded by the whole pipeline, against the reference walker.
//!
//! The tests are seeded. `TRACE_TEST_EFFORT=N` tries N times as many seeds.

#[path = "../common/maker/mod.rs"]
mod maker;
#[path = "../common/qemu.rs"]
mod qemu;
#[path = "../common/server.rs"]
mod server;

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
