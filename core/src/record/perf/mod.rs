//! The kernel's perf events: opening them, and reading their rings.

pub mod abilities;
pub mod buffers;
pub mod descriptor;
pub mod refusal;
pub mod ring;
mod sizes;
#[cfg(test)]
mod tests;
