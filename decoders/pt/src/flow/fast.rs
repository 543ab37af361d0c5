//! The tight loop: short TNTs and TIPs that the code bears out.

use auxtrace_flow::{Ending, Outcomes, Walker};

use super::{Binding, Cursor, Decoder, Phase, Tracing, WINDOW};
use crate::packet::{Compression, TIP, short_tnt};

/// By header: a short TNT's outcomes with their stop bit, and no outcomes for any other packet.
static OUTCOMES: [u8; 256] = {
    let mut table = [0; _];
    let mut header = 0;
    while header < table.len() {
        table[header] = short_tnt(header as u8).stopped() as u8;
        header += 1;
    }
    table
};

/// By header: a TIP's compression, and no payload for any other packet.
static TIPS: [Compression; 256] = {
    let mut table = [Compression::SUPPRESSED; _];
    let mut header = TIP as usize;
    while header < table.len() {
        if let Some(compression) = Compression::of(header as u8) {
            table[header] = compression;
        }
        header += 1 << 5;
    }
    table
};

impl Decoder {
    /// Decodes from `position` up to the first packet that takes more care, and gives its position.
    #[inline]
    pub(super) fn hurry(&mut self, bytes: &[u8], position: usize, walker: &mut Walker) -> usize {
        let flow = &self.flow;
        let is_plain = self.phase == Phase::Synced
            && flow.tracing == Tracing::On
            && flow.binding == Binding::Interrupt
            && flow.next_isa.is_none()
            && flow.control_event.is_none()
            && !self.parser.is_in_block()
            && !self.doubts_branches();
        match walker.address() {
            Some(address) if is_plain => self.branches(address, bytes, position, walker),
            _ => position,
        }
    }

    /// Each turn takes a TNT, a TIP or one of each; mostly, that is one look-up.
    #[inline(never)]
    fn branches(
        &mut self,
        mut address: u64,
        bytes: &[u8],
        start: usize,
        walker: &mut Walker,
    ) -> usize {
        let (mut position, mut last_ip) = (start, self.last_ip);
        let compresses_returns = !self.config.no_return_compression;
        let mut outcomes = Outcomes::NONE;
        'packets: while let Some(window) = bytes.get(position..position + WINDOW) {
            outcomes = Outcomes::from_stopped(OUTCOMES[usize::from(window[0])].into());
            let tnt_size = usize::from(!outcomes.is_empty());
            let tip = TIPS[usize::from(window[tnt_size])];
            let has_tip = tip.bytes != 0;
            if tnt_size == 0 && !has_tip {
                break;
            }
            position += tnt_size;
            loop {
                let Ok(plan) = walker.plan(address, outcomes, has_tip) else {
                    break 'packets;
                };
                let left = outcomes.skip(plan.step.used.into());
                match plan.step.ending {
                    Ending::Known => {
                        address = plan.step.next;
                        walker.record(&plan, address);
                    }
                    Ending::CompressedReturn if compresses_returns => {
                        let Some(target) = walker.record_return(&plan) else {
                            break 'packets;
                        };
                        address = target;
                    }
                    Ending::IndirectJump | Ending::IndirectCall | Ending::Return
                        if has_tip && left.is_empty() =>
                    {
                        let payload = window[tnt_size + 1..].first_chunk().unwrap_or(&[0; _]);
                        last_ip = tip.expand(u64::from_le_bytes(*payload), last_ip);
                        address = last_ip;
                        walker.record(&plan, address);
                        if plan.step.ending == Ending::Return {
                            walker.pop_return();
                        }
                        position += 1 + usize::from(tip.bytes);
                        outcomes = left;
                        break;
                    }
                    _ => break 'packets,
                }
                outcomes = left;
                if outcomes.is_empty() && !has_tip {
                    break;
                }
            }
        }
        walker.set_address(address);
        self.last_ip = last_ip;
        if position != start {
            self.clock.update(crate::Packet::Tnt(Outcomes::NONE));
        }
        if !outcomes.is_empty() {
            self.flow.outcomes = outcomes;
            let (packet, ahead) = (position - 1..position, &[][..]);
            self.follow(&mut Cursor { walker, packet, ahead });
        }
        position
    }
}
