//! `trace gdb`, with the real GDB.

#![cfg(target_os = "linux")]

mod command;
mod flows;
mod programs;
mod support;

use auxtrace_testing::{maker, qemu};
