//! What runs on this machine: its processes, its kernel, and the functions in their code.

pub mod kernel;
pub mod procfs;
pub mod symbols;
