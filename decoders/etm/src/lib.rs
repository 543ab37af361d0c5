//! Decodes Arm CoreSight instruction trace.

mod config;

pub use config::{Config, Profile, Protocol};
