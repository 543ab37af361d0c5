//! Lists packets, with no code.

use std::fmt::Display;
use std::ops::Range;

use crate::packet::{cut_by_psb, skip_to_psb};
use crate::{Config, Malformed, Packet, Parser};

/// Lists a stream's packets. After bytes that are no packet, it skips to the next PSB.
pub struct Lister {
    parser: Parser,
    synced: bool,
}

impl Lister {
    /// At the start of a stream that was traced with these settings.
    pub fn new(config: &Config) -> Self {
        Self { parser: Parser::new(config.errata()), synced: false }
    }
}

impl auxtrace_flow::Lister for Lister {
    fn list(&mut self, bytes: &[u8], each: &mut dyn FnMut(Range<usize>, &dyn Display)) -> usize {
        let mut position = 0;
        loop {
            let rest = &bytes[position..];
            let mut emit = |size, text: &dyn Display| {
                each(position..position + size, text);
                position += size;
            };
            let padding = rest.iter().take_while(|&&byte| byte == 0).count();
            if padding != 0 {
                emit(padding, &Packet::Pad);
            } else if self.synced {
                match self.parser.parse(rest) {
                    Ok((packet, size)) => match cut_by_psb(rest, size) {
                        Some(kept) => emit(kept, &"cut packet"),
                        None => emit(size, &packet),
                    },
                    Err(Malformed::Incomplete) => return position,
                    Err(Malformed::Invalid) => {
                        emit(1, &"unknown packet");
                        self.synced = false;
                    }
                }
            } else {
                let (skipped, found) = skip_to_psb(rest);
                if skipped != 0 {
                    emit(skipped, &"skipped: no PSB yet");
                }
                if !found {
                    return position;
                }
                self.synced = true;
            }
        }
    }
}
