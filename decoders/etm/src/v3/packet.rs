//! The packets that ETMv3 lays out in its own way.

use auxtrace_flow::Outcomes;

use crate::older::{Fault, Fields, Packet};

// ETMCR.
const DATA_VALUES: u32 = 1 << 2;
const DATA_ADDRESSES: u32 = 1 << 3;
/// Coprocessor transfers are traced as data, whatever the two bits above say.
const COPROCESSOR: u32 = 1 << 1 | 1 << 19;
const DATA_ONLY: u32 = 1 << 20;

pub fn parse(header: u8, fields: &mut Fields) -> Result<Packet, Fault> {
    match header {
        _ if header & 1 != 0 => fields.branch(header).map(Packet::Branch),
        0x80.. => p_header(header, fields).map(Packet::Atoms),
        0x04 => cycle_count(fields).map(|()| Packet::CycleCount),
        0x08 => i_sync(fields),
        0x70 => cycle_count(fields).and_then(|()| i_sync(fields)),
        0x42 | 0x46 => fields.timestamp().map(Packet::Timestamp),
        0x7e => Ok(Packet::ExceptionEntry),
        _ => skip_data(header, fields).map(|()| Packet::Data),
    }
}

fn p_header(header: u8, fields: &mut Fields) -> Result<Outcomes, Fault> {
    let field = |low: u32, width: u32| u32::from(header) >> low & ((1 << width) - 1);
    // Some E atoms, and perhaps an N.
    let run = |executed: u32| Outcomes::new((1 << executed) - 1, executed + field(6, 1));
    // Atoms with a bit each, in which 1 is N.
    let pair = Outcomes::new((!(field(3, 1) | field(2, 1) << 1)).into(), 2);
    let single = Outcomes::new((!field(2, 1)).into(), 1);

    let (atoms, cycles) = match (fields.is_cycle_accurate(), header) {
        (false, _) if header & 0x02 == 0 => (run(field(2, 4)), 0),
        (false, _) if header & 0x70 == 0 => (pair, 0),
        // Format 0, a lone wait, is ETMv3.0's.
        (true, 0x80) => (Outcomes::NONE, 1),
        (true, _) if header & 0x22 == 0x00 => (run(field(2, 3)), field(2, 3) + field(6, 1)),
        (true, _) if header & 0x22 == 0x20 => (Outcomes::new(1, field(6, 1)), field(2, 3) + 1),
        (true, _) if header & 0x72 == 0x02 => (pair, 1),
        (true, 0x92 | 0x96) => (single, 0),
        _ => return Err(Fault::Bad),
    };
    fields.cycles = cycles;
    Ok(atoms)
}

fn cycle_count(fields: &mut Fields) -> Result<(), Fault> {
    fields.cycles = fields.continued(5)?.0 as u32;
    Ok(())
}

fn i_sync(fields: &mut Fields) -> Result<Packet, Fault> {
    let context_id = fields.context_id()?;
    let information = fields.byte()?;
    let has_address = fields.config.etmcr & DATA_ONLY == 0;
    let word = has_address.then(|| fields.sized(3)).transpose()?;
    let mut sync = fields.i_sync(information, word);
    sync.context_id = context_id;
    // Load/Store in Progress: that address was the transfer's, and the current one follows.
    if has_address && information & 0x80 != 0 {
        sync.in_progress = sync.target.map(|target| target.address);
        let first = fields.byte()?;
        sync.target = Some(fields.address(first)?.0);
    }
    Ok(Packet::ISync(sync))
}

fn skip_data(header: u8, fields: &mut Fields) -> Result<(), Fault> {
    let etmcr = fields.config.etmcr;
    let size = u32::from(header >> 2 & 3);
    let (address_bit, size) = match header {
        _ if etmcr & (DATA_VALUES | DATA_ADDRESSES | COPROCESSOR) == 0 => return Err(Fault::Bad),
        0x50 | 0x62 => (0, 0),    // Store Failed, Data Suppressed
        0x6a | 0x7a => (0x10, 0), // Value Not Traced
        _ if header & 0xd3 == 0x02 => (0x20, size), // Normal Data
        _ if header & 0xd3 == 0x50 => (0x20, 0), // Out-of-order Placeholder
        _ if header & 0x93 == 0x00 => (0, size), // Out-of-order Data
        _ => return Err(Fault::Bad),
    };
    if header & address_bit != 0 && etmcr & DATA_ADDRESSES != 0 {
        fields.continued(5)?;
    }
    fields.sized(size).map(drop)
}
