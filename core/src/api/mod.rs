//! The handles through which the library's users, and the command, reach the private modules.

mod archive;
mod capture;
mod decoder;
mod opener;
mod view;
mod visitors;

pub use archive::Archive;
pub use capture::Capture;
pub use decoder::Decoder;
pub use opener::Opener;
pub use view::{Listed, View};
