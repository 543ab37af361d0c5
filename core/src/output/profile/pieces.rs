//! Counts the flat pieces of one program as if they had been dumped in one file.

use std::sync::Arc;

use auxtrace_flow::Space;
use foldhash::HashMap;

use crate::capture::{Mapping, System};
use crate::image::{Binary, Image, Placement};

/// Pieces that lie further apart than this are of different programs.
const REACH: u64 = 1 << 32;

#[derive(Default)]
pub struct Pieces {
    /// By the addresses and images of the pieces.
    programs: HashMap<Vec<(u64, u64, usize)>, Arc<Binary>>,
}

impl Pieces {
    /// If `mapping` is one of several flat pieces, gives it as a part of their program.
    pub fn join(
        &mut self,
        system: &dyn System,
        space: Space,
        address: u64,
        mapping: Mapping,
    ) -> Mapping {
        let joined = piece(&mapping).and_then(|_| self.program_at(system, space, address));
        joined.unwrap_or(mapping)
    }

    fn program_at(&mut self, system: &dyn System, space: Space, address: u64) -> Option<Mapping> {
        let mut pieces: Vec<_> =
            system.mappings_since(None, space).iter().filter_map(piece).collect();
        pieces.sort_by_cached_key(|it| it.start);
        let holds = |it: &Placement| address.wrapping_sub(it.start) < it.len;
        let mut programs = pieces.chunk_by(|a, b| b.start - a.start < REACH);
        let pieces = programs.find(|pieces| pieces.iter().any(holds))?;
        let overlap = pieces.windows(2).any(|it| it[1].start - it[0].start < it[0].len);
        if overlap || pieces.iter().all(|it| Arc::ptr_eq(&it.image, &pieces[0].image)) {
            return None;
        }
        let key = pieces.iter().map(|it| (it.start, it.len, Arc::as_ptr(&it.image).addr()));
        let join = || Binary::of(Arc::new(Image::of_pieces(pieces)));
        let binary = self.programs.entry(key.collect()).or_insert_with(join);
        let index = pieces.iter().position(holds)?;
        Some(Mapping {
            addresses: pieces[index].start..pieces[index].start + pieces[index].len,
            offset: pieces[..index].iter().map(|it| it.len).sum(),
            binary: binary.clone(),
            kernel: false,
        })
    }
}

fn piece(Mapping { addresses, offset, binary, .. }: &Mapping) -> Option<Placement> {
    let image = binary.loaded().filter(|image| image.is_flat())?.clone();
    let room = (image.file().len() as u64).checked_sub(*offset)?;
    let len = room.min(addresses.end - addresses.start);
    Some(Placement { start: addresses.start, len, offset: *offset, image })
}
