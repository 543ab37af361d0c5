//! `trace gdb`, with the real GDB.

#![cfg(target_os = "linux")]

mod command;
mod flows;
#[path = "../common/maker/mod.rs"]
mod maker;
mod programs;
#[path = "../common/qemu.rs"]
mod qemu;
mod support;
