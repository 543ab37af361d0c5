//! What is likely to be wrong when a raw dump is not what the options say.

use super::unowned;
use crate::capture::survey::{self, NO_SYNC};
use crate::capture::{Port, Run, SourceTotals, Unit};
use crate::file::Bytes;
use crate::image::Placement;
use crate::protocol::{self, Architecture};

pub(super) const ADD_FRAMES: &str = "the dump looks like formatter frames; if it is, add --frames";

fn other_protocol(has_sync: impl Fn(&Unit) -> bool) -> String {
    let found = protocol::ALL.iter().find(|it| has_sync(&it.typical_unit()));
    found.map_or(String::new(), |found| {
        let alike = protocol::ALL.iter().filter(|it| it.sync == found.sync);
        let keywords = alike.map(|it| it.keyword).collect::<Vec<_>>().join(" or ");
        format!(". There is one of another protocol, so try --raw {keywords}")
    })
}

/// For a dump that was read without frames.
pub(super) fn no_sync(bytes: &Bytes, unit: &Unit) -> String {
    let why = match looks_framed(bytes, unit) {
        true => ADD_FRAMES.into(),
        false => NO_SYNC.to_owned() + &other_protocol(|unit| survey::has_sync(bytes, unit)),
    };
    format!("its {} bytes hold no sync packet: {why}", bytes.len())
}

/// `runs` are the frames in `bytes`, and `tallies` what they hold.
pub(super) fn no_sync_in_frames(
    bytes: &Bytes,
    runs: &[Run],
    tallies: &[SourceTotals; 128],
    unit: &Unit,
) -> String {
    let seen = survey::list_ids((0..).zip(tallies.iter().map(|it| it.bytes)));
    if let Some(other) = (1..0x70).find(|&id| tallies[id].syncs != 0) {
        return format!(
            "no sync packet is under the chosen trace id. The frames hold {seen}. Try --trace-id {other:#x}"
        );
    }
    let hint = if survey::has_sync(bytes, unit) && !looks_framed(bytes, unit) {
        ". Read without frames it has one, so try leaving out --frames".into()
    } else {
        other_protocol(|unit| {
            survey::by_id(runs, unit.protocol().sync).iter().any(|it| it.syncs != 0)
        })
    };
    format!("the frames hold {seen}, but no sync packet: {NO_SYNC}{hint}")
}

/// Bare trace taken for frames changes id every few bytes, often to a reserved one.
pub(super) fn looks_framed(bytes: &Bytes, unit: &Unit) -> bool {
    let sample = bytes.slice(0..bytes.len().min(1 << 16));
    let runs = Port::detect(&sample).runs(&sample, &unowned());
    let tallies = survey::by_id(&runs.unwrap_or_default(), unit.protocol().sync);
    let (usable, reserved) = tallies.split_at(0x70);
    let used = |tallies: &[SourceTotals]| tallies.iter().filter(|it| it.bytes != 0).count();
    unit.protocol().coresight.is_some()
        && sample.len() >= 128
        && used(reserved) == 0
        && (1..=2 + sample.len() / 4096).contains(&used(usable))
}

/// Code for another processor would decode to nonsense.
pub(super) fn machine_mismatches(placed: &[Placement], unit: &Unit) -> Vec<String> {
    let Architecture { name, elf_machines, .. } = unit.protocol().architecture;
    let foreign = placed.iter().filter(|it| !it.image.is_for(elf_machines));
    let mut warnings: Vec<_> = foreign
        .map(|it| {
            format!("{} is not {name} code; check --raw and --image", it.image.path().display())
        })
        .collect();
    warnings.dedup();
    warnings
}
