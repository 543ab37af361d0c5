//! Turns each kind of input into a [`Capture`].

mod model;

pub use model::*;
