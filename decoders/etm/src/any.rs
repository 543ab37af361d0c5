//! One type for the decoders of all generations, since one buffer can hold several.

use std::fmt::Display;
use std::ops::Range;

use auxtrace_flow::{Rules, Walker};

use crate::older::Older;
use crate::ptm::Ptm;
use crate::v3::Etm3;
use crate::{Config, Protocol, v4};

/// Decodes the trace of one source.
#[derive(Clone, Debug, PartialEq)]
pub struct Decoder(Generation);

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "there is one for each source")]
enum Generation {
    V3(Older<Etm3>),
    Ptm(Older<Ptm>),
    V4(v4::Decoder),
}

macro_rules! each {
    ($generation:expr, $decoder:ident => $body:expr) => {
        match $generation {
            Generation::V3($decoder) => $body,
            Generation::Ptm($decoder) => $body,
            Generation::V4($decoder) => $body,
        }
    };
}

impl Decoder {
    /// At the start of the trace of a unit with these settings.
    pub fn new(config: &Config) -> Self {
        Self(match config.protocol {
            Protocol::Etm3 => Generation::V3(Older::new(config)),
            Protocol::Ptm => Generation::Ptm(Older::new(config)),
            Protocol::Etm4 | Protocol::Ete => Generation::V4(v4::Decoder::new(config)),
        })
    }
}

impl auxtrace_flow::Decoder for Decoder {
    fn rules(&self) -> Rules {
        each!(&self.0, decoder => decoder.rules())
    }

    fn decode(&mut self, bytes: &[u8], start: usize, walker: &mut Walker) -> usize {
        each!(&mut self.0, decoder => decoder.decode(bytes, start, walker))
    }

    fn finish(&mut self, rest: &[u8], walker: &mut Walker) {
        each!(&mut self.0, decoder => decoder.finish(rest, walker));
    }

    fn find_sync(&self, bytes: &[u8]) -> Option<usize> {
        each!(&self.0, decoder => decoder.find_sync(bytes))
    }

    fn guess(&self) -> Self {
        let mut guess = self.clone();
        each!(&mut guess.0, decoder => *decoder = decoder.guess());
        guess
    }

    fn is_settled(&self) -> bool {
        each!(&self.0, decoder => decoder.is_settled())
    }

    fn first_time(&self, bytes: &[u8]) -> Option<u64> {
        each!(&self.0, decoder => decoder.first_time(bytes))
    }
}

/// Prints the packets of one source.
pub struct Lister(Box<dyn auxtrace_flow::Lister + Send>);

impl Lister {
    /// At the start of the trace of a unit with these settings.
    pub fn new(config: &Config) -> Self {
        Self(match config.protocol {
            Protocol::Etm3 => Box::new(Older::<Etm3>::new(config)),
            Protocol::Ptm => Box::new(Older::<Ptm>::new(config)),
            Protocol::Etm4 | Protocol::Ete => Box::new(v4::Parser::new(config)),
        })
    }
}

impl auxtrace_flow::Lister for Lister {
    fn list(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, &dyn Display)) -> usize {
        self.0.list(bytes, each)
    }
}
