//! The tight loop: short TNTs and TIPs that the code bears out.

use auxtrace_flow::{Ask, Ending, Outcomes, Walker};

use super::turn::{MAX_TNTS, Turn};
use super::{Binding, Cursor, Decoder, Phase, Tracing, WINDOW};
use crate::Packet;
use crate::packet::{MTC, short_tnt};

/// The most outcomes in one look-up. More take fewer steps, but more room in the memo.
const STRIDE: u32 = 8;

impl Decoder {
    /// Decodes from `position` up to the first packet that takes more care, and gives its position.
    #[inline]
    pub(super) fn hurry(
        &mut self,
        bytes: &[u8],
        mut position: usize,
        walker: &mut Walker,
    ) -> usize {
        let flow = &self.flow;
        let is_plain = self.phase == Phase::Synced
            && flow.tracing == Tracing::On
            && flow.binding == Binding::Interrupt
            && flow.next_isa.is_none()
            && flow.control_event.is_none()
            && !self.parser.is_in_block()
            && !self.doubts_branches();
        while let Some(address) = walker.address().filter(|_| is_plain) {
            let (end, unused) = self.branches(address, bytes, position, walker);
            let (end, unused) = give_back(bytes, end, unused);
            if end != position {
                self.clock.update(Packet::Tnt(Outcomes::NONE));
            }
            position = end;
            if !unused.is_empty() {
                self.flow.outcomes = unused;
                self.follow(&mut Cursor { walker, packet: end - 1..end, ahead: &[] });
                break;
            }
            let Some(&[MTC, count, ..]) = bytes[end..].first_chunk::<WINDOW>() else {
                break;
            };
            self.keep_time(Packet::Mtc(count), walker);
            position += 2;
        }
        position
    }

    /// Gives the position that it reached, and the outcomes from before there that it did not use.
    #[inline(never)]
    fn branches(
        &mut self,
        mut address: u64,
        bytes: &[u8],
        mut position: usize,
        walker: &mut Walker,
    ) -> (usize, Outcomes) {
        let (mut outcomes, mut last_ip) = (Outcomes::NONE, self.last_ip);
        'turns: while let Some(window) = bytes.get(position..position + MAX_TNTS + WINDOW)
            && let Some(turn) = Turn::read(window)
        {
            outcomes = turn.outcomes;
            position += turn.tnts;
            let slot = loop {
                let ask = Ask::new(outcomes, STRIDE, turn.has_tip);
                let Some(slot) = walker.look_up(address, ask) else { break 'turns };
                let step = walker.planned(slot);
                let left = outcomes.skip(step.used.into());
                if !matches!(step.ending, Ending::Known | Ending::CompressedReturn) {
                    if step.ending.is_indirect_branch() && turn.has_tip && left.is_empty() {
                        break slot;
                    }
                    break 'turns;
                }
                let Some(next) = walker.destination(slot) else { break 'turns };
                walker.shift_returns(slot);
                walker.record(slot, next);
                (address, outcomes) = (next, left);
                if outcomes.is_empty() & !turn.has_tip {
                    continue 'turns;
                }
            };
            last_ip = turn.target(last_ip);
            (address, outcomes) = (last_ip, Outcomes::NONE);
            position += turn.tip_size();
            walker.shift_returns(slot);
            walker.record(slot, address);
        }
        walker.set_address(address);
        self.last_ip = last_ip;
        (position, outcomes)
    }
}

/// Moves back over the TNTs that are wholly unused, so that a fault is put down to the right one.
fn give_back(bytes: &[u8], mut position: usize, mut unused: Outcomes) -> (usize, Outcomes) {
    while !unused.is_empty()
        && let Some(kept) = unused.len().checked_sub(short_tnt(bytes[position - 1]).len())
    {
        (position, unused) = (position - 1, unused.take(kept));
    }
    (position, unused)
}
