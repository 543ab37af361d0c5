//! The decoder against flows whose answer is known, and against libipt.

mod harness;
mod round_trip;
