//! Addresses as people read them.

use auxtrace_flow::Space;

use crate::capture::{Mapping, System};
use crate::file::printable;
use crate::image::{Binary, Image, Symbol};

const UNKNOWN: &str = "[unknown]";

/// An address, in terms of the binary that is mapped there.
pub struct Location {
    mapping: Option<Mapping>,
    address: u64,
}

impl Location {
    pub fn of(system: &dyn System, space: Space, address: u64) -> Self {
        Self { mapping: system.mapping(space, address), address }
    }

    /// Within the call that returns to an address, if that is known.
    pub(super) fn of_call(system: &dyn System, space: Space, return_to: Option<u64>) -> Self {
        let nowhere = Self { mapping: None, address: 0 };
        return_to.map_or(nowhere, |address| Self::of(system, space, address.wrapping_sub(1)))
    }

    /// The image, and the offset in it.
    pub(super) fn in_image(&self) -> Option<(&Image, u64)> {
        self.in_binary().and_then(|(binary, offset)| Some((&**binary.image().ok()?, offset)))
    }

    fn in_binary(&self) -> Option<(&Binary, u64)> {
        let Mapping { addresses, offset, binary, .. } = self.mapping.as_ref()?;
        Some((binary, self.address.wrapping_sub(addresses.start).wrapping_add(*offset)))
    }

    /// The binary's file name, without its folder.
    pub fn binary(&self) -> String {
        let path = self.mapping.as_ref().map_or(UNKNOWN, |mapping| mapping.binary.path());
        printable(path.rsplit('/').next().unwrap_or(path))
    }

    /// The function, and how far into it the address is.
    pub(super) fn function_and_offset(&self) -> Option<(&Symbol, u64)> {
        self.in_binary().and_then(|(binary, offset)| binary.function(offset))
    }

    /// `function+0x10` or, where there is no symbol, the address in the binary, as `libc.so.6+0x27a40`.
    pub fn symbol(&self) -> String {
        let address =
            self.in_image().map(|(image, offset)| image.address(offset).unwrap_or(offset));
        match (self.function_and_offset(), address) {
            (Some((function, offset)), _) => format!("{}+{offset:#x}", function.name()),
            (None, Some(address)) => format!("{}+{address:#x}", self.binary()),
            (None, None) => UNKNOWN.into(),
        }
    }

    /// `file:line`.
    pub fn line(&self) -> String {
        let line = self.in_image().and_then(|(image, offset)| image.line(offset));
        line.map_or(UNKNOWN.into(), |line| line.to_string())
    }
}
