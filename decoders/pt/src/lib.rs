//! Decodes Intel Processor Trace.

mod config;

pub use config::{Config, Cpu};
