//! What decoded flow is turned into. No output knows which protocol the flow came from.

pub mod calls;
pub mod events;
pub mod profile;
pub mod samples;
pub mod summary;
pub mod table;
pub mod threads;
#[cfg(feature = "timeline")]
pub mod timeline;
pub mod views;
