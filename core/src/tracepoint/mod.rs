//! The kernel's tracepoints: finding them, storing their formats, and decoding their records.
//!
//! [`Tracefs`] lists the running kernel's, and gives the [`TracingData`] that a recording keeps.
//! A [`Decoder`] needs only that, so it works on any machine.
//!
//! ```
//! use auxtrace::tracepoint::{Decoder, TracingData, Value};
//!
//! let format = r#"name: knock
//! ID: 7
//! format:
//!     field:int door; offset:8; size:4; signed:1;
//!
//! print fmt: "at the %s", __print_symbolic(REC->door, { -1, "back" }, { 1, "front" })"#;
//! let decoder = Decoder::new(&TracingData::with_format("house", format));
//!
//! let record = decoder.decode(&[7, 0, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255]).unwrap();
//! let door = record.get("door").unwrap();
//! assert_eq!((door.value, door.label.as_deref()), (Value::Signed(-1), Some("back")));
//! assert_eq!(record.message(|_address| None), "at the back");
//! ```

mod data;
mod decoder;
mod field;
mod format;
mod integer;
mod print;
#[cfg(test)]
mod tests;
mod tracefs;
mod value;

pub use data::TracingData;
pub use decoder::{Decoder, Record};
pub use field::Field;
pub use format::Format;
pub use tracefs::{Tracefs, Tracepoint};
pub use value::{FieldValue, Value};

/// Why tracepoints could not be found or understood.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);
