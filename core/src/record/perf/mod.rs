//! The kernel's perf events: opening them, and reading their rings.

pub mod abilities;
pub mod descriptor;
pub mod refusal;
pub mod ring;
pub mod snapshot;
#[cfg(test)]
mod tests;
