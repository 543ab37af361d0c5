//! The packets that PTM lays out in its own way.

use auxtrace_flow::Outcomes;

use crate::older::{Fault, Fields, Packet, SyncReason};

pub fn parse(header: u8, fields: &mut Fields) -> Result<Packet, Fault> {
    let packet = match header {
        _ if header & 1 != 0 => Packet::Branch(fields.branch(header)?),
        0x80.. => return atoms(header, fields).map(Packet::Atoms),
        0x08 => return i_sync(fields),
        0x42 | 0x46 => Packet::Timestamp(fields.timestamp()?),
        0x72 => return waypoint_update(fields),
        _ => return Err(Fault::Bad),
    };
    trailing_cycle_count(fields)?;
    Ok(packet)
}

fn atoms(header: u8, fields: &mut Fields) -> Result<Outcomes, Fault> {
    let count = if fields.is_cycle_accurate() {
        cycle_count(header, fields)?;
        1
    } else {
        // A marker bit lies above the atoms.
        (header & 0x7f | 0x04).ilog2() - 1
    };
    // The newest is in bit 1, and 1 is N.
    let oldest_first = (!header >> 1).reverse_bits() >> (8 - count);
    Ok(Outcomes::new(oldest_first.into(), count))
}

fn i_sync(fields: &mut Fields) -> Result<Packet, Fault> {
    let (word, information) = (fields.sized(3)?, fields.byte()?);
    let mut sync = fields.i_sync(information, Some(word));
    if sync.reason != SyncReason::Periodic {
        trailing_cycle_count(fields)?;
    }
    sync.context_id = fields.context_id()?;
    Ok(Packet::ISync(sync))
}

fn waypoint_update(fields: &mut Fields) -> Result<Packet, Fault> {
    let (before, first) = (fields.rest.len(), fields.byte()?);
    let (mut target, flags) = fields.address(first)?;
    // Only a whole address can have an information byte.
    if before - fields.rest.len() == 5 && flags.is_some_and(|flags| flags & 0x40 != 0) {
        let information = fields.byte()?;
        target = fields.alternative_set(information);
    }
    Ok(Packet::WaypointUpdate(target))
}

fn trailing_cycle_count(fields: &mut Fields) -> Result<(), Fault> {
    if fields.is_cycle_accurate() {
        let first = fields.byte()?;
        cycle_count(first, fields)?;
    }
    Ok(())
}

fn cycle_count(first: u8, fields: &mut Fields) -> Result<(), Fault> {
    fields.cycles = u32::from(first >> 2 & 0xf);
    if first & 0x40 != 0 {
        fields.cycles |= (fields.continued(4)?.0 as u32) << 4;
    }
    Ok(())
}
