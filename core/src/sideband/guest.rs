//! The code of virtual machines, of which a host's capture says nothing.

use std::sync::Arc;

use auxtrace_flow::{Absent, Reason, Region, Space};

use super::Mapping;
use super::layer::{CodeEntry, Layer};
use crate::image::{Binary, Images};

/// All guests are taken to run the one kernel that the user gave.
#[derive(Default)]
pub(crate) struct Guest {
    kernel: Layer,
}

impl Guest {
    pub fn new(images: &Images) -> Self {
        let (mut kernel, mut binary) = (Layer::default(), None::<Arc<Binary>>);
        for placement in images.guest_kernel() {
            let binary = binary.get_or_insert_with(|| Binary::of(placement.image.clone()));
            kernel.push(CodeEntry::placed(placement, binary.clone()));
        }
        Self { kernel }
    }

    /// For a space that is not the host's.
    pub fn region(&self, space: Space, address: u64) -> Result<Region<'_>, Absent> {
        let absent = |addresses| Absent { addresses, reason: Reason::Guest };
        if space != Space::GUEST {
            return Err(absent(0..u64::MAX));
        }
        let covering = self.kernel.covering(address);
        let found = covering.last(0).and_then(|entry| Some((entry, entry.binary()?.image().ok()?)));
        let (entry, image) = found.ok_or_else(|| absent(covering.addresses.clone()))?;
        let offset = (entry.offset + (covering.addresses.start - entry.addresses.start)) as usize;
        Ok(Region { addresses: covering.addresses, code: image.code(), offset })
    }

    pub fn mapping(&self, space: Space, address: u64) -> Option<Mapping> {
        self.kernel.covering(address).last(0).filter(|_| space == Space::GUEST)?.mapping(true)
    }
}
