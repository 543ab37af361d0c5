//! The decoder against flows whose answer is known, and against libipt.

mod errata;
mod events;
mod gaps;
mod harness;
mod libipt;
mod packets;
mod paths;
mod resuming;
mod round_trip;
mod scene;
mod time;
