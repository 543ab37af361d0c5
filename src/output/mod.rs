//! What decoded flow is turned into. No output knows which protocol the flow came from.

pub mod calls;
pub mod events;
pub mod names;
pub mod profile;
mod repeats;
pub mod samples;
pub mod text;
pub mod timeline;
