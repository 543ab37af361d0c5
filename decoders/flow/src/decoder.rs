//! What a trace protocol has to supply.

use std::fmt::Display;
use std::ops::Range;

use crate::{Rules, Walker};

/// The state of one source's packet stream, for [`follow`](crate::follow). Implementing it is not
/// promised.
//
// A decoder can stop at any byte and go on later, and the result does not depend on where it
// stopped. That is all that parallel decoding needs. A worker starts a `guess` at a
// sync point and decodes until it is settled; its work from there on is used
// only if the decoder that comes from the earlier trace arrives in an *equal* state. So the state
// holds no positions, and nothing that a sync point fails to renew.
pub trait Decoder: Clone + PartialEq {
    #[doc(hidden)]
    fn rules(&self) -> Rules;

    /// Decodes `bytes[start..]`, and returns the position that it reached. What remains is a few
    /// packets at most, and comes again at the start of the next call. Bad trace becomes a gap.
    #[doc(hidden)]
    fn decode(&mut self, bytes: &[u8], start: usize, walker: &mut Walker) -> usize;

    /// The stream ends, with `rest` left over; positions count from its start. It is the last word
    /// in [`Walker::end`], which stops the flow.
    #[doc(hidden)]
    fn finish(&mut self, rest: &[u8], walker: &mut Walker);

    /// Where the first sync point in `bytes` starts.
    #[doc(hidden)]
    fn find_sync(&self, bytes: &[u8]) -> Option<usize>;

    /// A decoder that is looking for a sync point. What sync points do not repeat, it takes from
    /// this one, which has seen some earlier part of the same stream.
    #[doc(hidden)]
    fn guess(&self) -> Self;

    /// Whether a decoder that started at a sync point has by now learnt all that the packets carry
    /// forward, the time included.
    #[doc(hidden)]
    fn is_settled(&self) -> bool;

    /// The first time after the first sync point in `bytes`.
    #[doc(hidden)]
    fn first_time(&self, bytes: &[u8]) -> Option<u64>;
}

/// Reads one source's packets for display, with no code.
pub trait Lister {
    /// Calls `each` with the position and text of every packet in `bytes`, and of every stretch
    /// that is none. Returns the position reached: what remains is less than a packet, and must
    /// come again at the start of the next call.
    fn list(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, &dyn Display)) -> usize;
}
