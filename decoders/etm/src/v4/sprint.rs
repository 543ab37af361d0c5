//! The tight loop. Nearly all of an A64 trace is atoms, and the addresses of indirect branches.

use auxtrace_flow::{Ask, Ending, Outcomes, Plan, Walker};

use super::atoms;
use super::packet::Address;
use super::payload::is0_low_half;

/// The most packets and atoms that are joined for one look-up. More take fewer steps, but more room
/// in the memo.
const MAX_PACKETS: usize = 4;
const MAX_ATOMS: u8 = 12;
/// They fit, with an Address packet after them.
const WINDOW: usize = 16;

/// The atoms of each header, with their stop bit, and their number; none if they are too many.
static ATOMS: [(u16, u8); 256] = {
    let mut table = [(1, 0); 256];
    let mut header = 0;
    while header < 256 {
        let atoms = atoms::of(header as u8);
        if atoms.len() <= Plan::MAX_OUTCOMES {
            table[header] = (atoms.stopped() as u16, atoms.len() as u8);
        }
        header += 1;
    }
    table
};

/// Decodes from `position` for as long as the packets are routine, and returns where it stopped.
/// Whatever it cannot finish in one look-up, it leaves untouched.
pub fn sprint(
    bytes: &[u8],
    mut position: usize,
    history: &mut [Address; 3],
    return_stack: bool,
    walker: &mut Walker,
) -> usize {
    let Some(mut address) = walker.address() else {
        return position;
    };
    while let Some(window) = bytes.get(position..).and_then(<[u8]>::first_chunk::<WINDOW>) {
        let (atoms, count, size) = join_atoms(window);
        if count == 0 {
            break;
        }
        let Some(slot) = walker.look_up(address, Ask::only(atoms)) else {
            break;
        };
        let step = walker.planned(slot);
        if step.used != count {
            break;
        }
        if step.ending == Ending::Known {
            address = step.next;
            position += size;
        } else {
            let (header, payload) = (window[size], &window[size + 1..][..8]);
            let payload = u64::from_le_bytes(payload.try_into().unwrap_or_default());
            let Some((target, target_size)) = target(header, payload, history) else {
                break;
            };
            if !step.ending.is_indirect_branch() {
                break;
            }
            *history = [Address(target), history[0], history[1]];
            address = target;
            position += size + target_size;
        }
        if return_stack {
            walker.shift_returns(slot);
        }
        walker.record(slot, address);
    }
    walker.set_address(address);
    position
}

/// The atoms of the packets that `window` starts with, their number, and the number of packets.
#[inline(always)]
fn join_atoms(window: &[u8; WINDOW]) -> (Outcomes, u8, usize) {
    let (first, mut count) = ATOMS[usize::from(window[0])];
    let (mut atoms, mut size) = (u64::from(first), 1);
    while size < MAX_PACKETS
        && let (more, more_count @ 1..) = ATOMS[usize::from(window[size])]
        && count + more_count <= MAX_ATOMS
        && count != 0
    {
        atoms = atoms ^ 1 << count | u64::from(more) << count;
        (count, size) = (count + more_count, size + 1);
    }
    (Outcomes::from_stopped(atoms), count, size)
}

/// The address in an IS0 Address packet, and the packet's size.
#[inline(always)]
fn target(header: u8, payload: u64, history: &[Address; 3]) -> Option<(u64, usize)> {
    let (newest, low) = (history[0].0, is0_low_half(payload));
    Some(match header {
        0x90..=0x92 if !history[usize::from(header & 3)].is_t32() => {
            (history[usize::from(header & 3)].0, 1)
        }
        0x95 if payload & 0x80 == 0 => (newest & !0x1ff | low & 0x1ff, 2),
        0x95 => (newest & !0x1_ffff | low | (payload & 0x8000) << 1, 3),
        0x9a if payload & 0x8080 == 0 => (newest & !0xffff_ffff | payload & 0xffff_0000 | low, 5),
        0x9d if payload & 0x8080 == 0 => (payload & !0xffff | low, 9),
        _ => return None,
    })
}
