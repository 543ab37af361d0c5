//! Packets, written one at a time.

const TIP: u8 = 0x0d;

/// Writes any packets in any order. Addresses are compressed as far as they can be.
#[derive(Clone, Debug, Default)]
pub struct Packets {
    bytes: Vec<u8>,
    /// How many bytes came before those.
    taken: usize,
    aligns_tips: bool,
    last_ip: u64,
    /// The next address takes at least this many bytes.
    width: usize,
}

impl Packets {
    pub fn new() -> Self {
        Self::default()
    }

    /// With the padding of [`Options::aligned_tips`](super::Options::aligned_tips), or none.
    pub fn aligning_tips(aligns_tips: bool) -> Self {
        Self { aligns_tips, ..Self::default() }
    }

    /// How many bytes have been written in all.
    pub fn position(&self) -> usize {
        self.taken + self.bytes.len()
    }

    /// What has been written since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        self.taken = self.position();
        std::mem::take(&mut self.bytes)
    }

    /// How many bytes there are to take.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend(bytes);
        self
    }

    pub fn psb(&mut self) -> &mut Self {
        self.last_ip = 0;
        self.raw(&[0x02, 0x82].repeat(8))
    }

    pub fn psb_end(&mut self) -> &mut Self {
        self.raw(&[0x02, 0x23])
    }

    /// A whole PSB+, with tracing on in 64-bit code at `address`.
    pub fn sync(&mut self, address: u64) -> &mut Self {
        self.psb().mode_exec(64).fup(address).psb_end()
    }

    /// Outcomes as in `"TNT"`, oldest first; more than six make a long TNT.
    pub fn tnt(&mut self, outcomes: &str) -> &mut Self {
        let push = |bits: u64, outcome| bits << 1 | u64::from(outcome == 'T');
        let bits = outcomes.chars().fold(1, push);
        match outcomes.len() {
            1..=6 => self.packet(&[], bits << 1, 1),
            0 | 7..=47 => self.packet(&[0x02, 0xa3], bits, 6),
            _ => panic!("{outcomes} is too long"),
        }
    }

    /// Makes the next address take at least this many bytes. With 8, it needs no last IP.
    pub fn widen(&mut self, bytes: usize) -> &mut Self {
        self.width = bytes;
        self
    }

    pub fn tip(&mut self, address: u64) -> &mut Self {
        self.ip(TIP, address)
    }

    pub fn pge(&mut self, address: u64) -> &mut Self {
        self.ip(0x11, address)
    }

    pub fn pgd(&mut self, address: Option<u64>) -> &mut Self {
        match address {
            Some(address) => self.ip(0x01, address),
            None => self.raw(&[0x01]),
        }
    }

    pub fn fup(&mut self, address: u64) -> &mut Self {
        self.ip(0x1d, address)
    }

    pub fn mode_exec(&mut self, bits: u8) -> &mut Self {
        self.raw(&[0x99, u8::from(bits == 64) | u8::from(bits == 32) << 1])
    }

    pub fn mode_tsx(&mut self, in_transaction: bool) -> &mut Self {
        self.raw(&[0x99, 0x20 | u8::from(in_transaction)])
    }

    pub fn mode_tsx_abort(&mut self) -> &mut Self {
        self.raw(&[0x99, 0x22])
    }

    pub fn pip(&mut self, cr3: u64) -> &mut Self {
        self.packet(&[0x02, 0x43], cr3 >> 5 << 1, 6)
    }

    /// A PIP in a guest.
    pub fn pip_non_root(&mut self, cr3: u64) -> &mut Self {
        self.packet(&[0x02, 0x43], cr3 >> 5 << 1 | 1, 6)
    }

    pub fn ovf(&mut self) -> &mut Self {
        self.raw(&[0x02, 0xf3])
    }

    pub fn tsc(&mut self, ticks: u64) -> &mut Self {
        self.packet(&[0x19], ticks, 7)
    }

    pub fn tma(&mut self, ctc: u16, fast_counter: u16) -> &mut Self {
        let payload = u64::from(ctc) | u64::from(fast_counter) << 24;
        self.packet(&[0x02, 0x73], payload, 5)
    }

    pub fn mtc(&mut self, ctc: u8) -> &mut Self {
        self.raw(&[0x59, ctc])
    }

    pub fn cyc(&mut self, cycles: u64) -> &mut Self {
        let mut rest = cycles >> 5;
        self.raw(&[(cycles as u8) << 3 | u8::from(rest != 0) << 2 | 0b11]);
        while rest != 0 {
            self.raw(&[(rest as u8) << 1 | u8::from(rest >> 7 != 0)]);
            rest >>= 7;
        }
        self
    }

    pub fn cbr(&mut self, ratio: u8) -> &mut Self {
        self.raw(&[0x02, 0x03, ratio, 0])
    }

    /// Where a packet has a flag `fup`, the caller writes the FUP that it announces.
    pub fn ptw(&mut self, value: u64, fup: bool) -> &mut Self {
        self.packet(&[0x02, 0x32 | u8::from(fup) << 7], value, 8)
    }

    pub fn cfe(&mut self, kind: u8, vector: u8, fup: bool) -> &mut Self {
        self.raw(&[0x02, 0x13, kind | u8::from(fup) << 7, vector])
    }

    /// MWAIT, PWRE, EXSTOP and PWRX for a sleep in C2 that an interrupt ends.
    pub fn sleep(&mut self, address: u64) -> &mut Self {
        self.packet(&[0x02, 0xc2], 0x10 | 1 << 32, 8);
        self.raw(&[0x02, 0x22, 0, 0x10, 0x02, 0xe2]).fup(address);
        self.packet(&[0x02, 0xa2], 0x111, 5)
    }

    pub fn mnt(&mut self, payload: u64) -> &mut Self {
        self.packet(&[0x02, 0xc3, 0x88], payload, 8)
    }

    /// BBP, a BIP of 4 or 8 bytes for each item, and BEP.
    pub fn pebs(&mut self, items: &[u64], size: usize, fup: bool) -> &mut Self {
        self.raw(&[0x02, 0x63, u8::from(size == 4) << 7 | 4]);
        for (id, &item) in (0..).zip(items) {
            self.packet(&[id << 3 | 0b100], item, size);
        }
        self.raw(&[0x02, 0x33 | u8::from(fup) << 7])
    }

    fn ip(&mut self, opcode: u8, address: u64) -> &mut Self {
        let changed = address ^ std::mem::replace(&mut self.last_ip, address);
        let canonical = (address << 16) as i64 >> 16 == address as i64;
        let (ip_bytes, size) = match std::mem::take(&mut self.width) {
            ..=2 if changed >> 16 == 0 => (1, 2),
            ..=4 if changed >> 32 == 0 => (2, 4),
            // Five stands for the form of six bytes that processors seldom choose.
            5 if changed >> 48 == 0 => (4, 6),
            ..=6 if canonical => (3, 6),
            _ => (6, 8),
        };
        if self.aligns_tips && opcode == TIP {
            let room = 8 - self.position() % 8;
            let padding = match size {
                6.. => room - 1,
                _ if size < room => 0,
                _ => room,
            };
            self.raw(&[0; 8][..padding]);
        }
        self.packet(&[ip_bytes << 5 | opcode], address, size)
    }

    fn packet(&mut self, header: &[u8], payload: u64, size: usize) -> &mut Self {
        self.raw(header).raw(&payload.to_le_bytes()[..size])
    }
}
