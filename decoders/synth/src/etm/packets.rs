//! Compresses elements into packets.

use fastrand::Rng;

use super::{Context, CycleCounts, Element, Options, ThreadId};

pub const A_SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];
const CYCLE_THRESHOLD: u64 = 256;
/// The most atoms that one packet holds.
const LONGEST_RUN: u32 = 24;

/// The headers of a packet that carries an address: exact match, short, and long of 32 and 64 bits.
struct Headers(u8, u8, u8, u8);
const ADDRESS: Headers = Headers(0x90, 0x95, 0x9a, 0x9d);
const SOURCE_ADDRESS: Headers = Headers(0xb0, 0xb4, 0xb6, 0xb8);
/// Q has no 64-bit form: its last header stands for a count alone, and an Address packet follows.
const Q: Headers = Headers(0xa0, 0xa5, 0xaa, 0xac);

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Match(u8),
    Bits9,
    Bits17,
    Bits32,
    Bits64,
}

/// One source's bytes. A test can write elements that no flow would give.
pub struct Packets {
    options: Options,
    rng: Rng,
    bytes: Vec<u8>,
    /// Atoms that wait for a packet, the oldest in bit 0.
    atoms: u32,
    atom_count: u32,
    /// The last three addresses, newest first.
    history: [u64; 3],
    timestamp: u64,
}

impl Packets {
    pub fn new(options: Options, seed: u64) -> Self {
        Self {
            options,
            rng: Rng::with_seed(seed),
            bytes: Vec::new(),
            atoms: 0,
            atom_count: 0,
            history: [0; 3],
            timestamp: 0,
        }
    }

    /// How many bytes are written and not yet taken.
    pub fn position(&self) -> usize {
        self.bytes.len()
    }

    pub fn take(&mut self) -> Vec<u8> {
        self.flush_atoms(0);
        std::mem::take(&mut self.bytes)
    }

    pub fn write(&mut self, element: Element) {
        if !matches!(element, Element::Atom(_) | Element::Cancel { .. }) {
            self.flush_atoms(0);
        }
        match element {
            Element::Atom(executed) => {
                self.atoms |= u32::from(executed) << self.atom_count;
                self.atom_count += 1;
                if self.atom_count == LONGEST_RUN {
                    self.atom_packet(LONGEST_RUN);
                }
            }
            Element::Sync { uncommitted, in_transaction } => self.sync(uncommitted, in_transaction),
            Element::TraceOn => self.bytes.push(0x04),
            Element::Address(address) => self.address(&ADDRESS, address),
            Element::AddressWithContext(address, context) => {
                let (header, form) = match self.form(address) {
                    Form::Match(_) | Form::Bits64 => (0x85, Form::Bits64),
                    _ => (0x82, Form::Bits32),
                };
                self.bytes.push(header);
                self.address_field(form, address);
                self.context(context);
            }
            Element::Context(None) => self.bytes.push(0x80),
            Element::Context(Some(context)) => {
                self.bytes.push(0x81);
                self.context(context);
            }
            Element::Exception { number, address, is_target } => {
                let e1_e0 = if is_target { 0x40 } else { 0x01 };
                self.bytes.extend([0x06, number << 1 | e1_e0]);
                self.address(&ADDRESS, address);
            }
            Element::ExceptionReturn => self.bytes.push(0x07),
            Element::Q { instructions, next } => self.q(instructions, next),
            Element::SourceAddress(address) => self.address(&SOURCE_ADDRESS, address),
            Element::TransactionStart => self.bytes.push(0x0a),
            Element::TransactionCommit => self.bytes.push(0x0b),
            // Exception 0x18, whose address is unknown. That still enters the history, as 0.
            Element::TransactionFailure => {
                self.bytes.extend([0x06, 0x18 << 1 | 1, 0x70]);
                self.remember(0);
            }
            Element::Timestamp(time) => self.timestamp(time),
            Element::TimestampMarker => self.bytes.push(0x88),
            Element::CycleCount { cycles, commit } => self.cycle_count(cycles, commit),
            Element::Commit(count) => {
                self.bytes.push(0x2d);
                self.number(count.into());
            }
            Element::Cancel { count, mispredict } => self.cancel(count, mispredict),
            Element::Discard => self.bytes.extend([0x00, 0x03]),
            Element::Overflow => self.bytes.extend([0x00, 0x05]),
            Element::Event(mask) => self.bytes.push(0x70 | mask),
            Element::Instrumentation(value) => {
                self.bytes.extend([0x09, 0]);
                self.bytes.extend(value.to_le_bytes());
            }
            Element::Ignore => self.bytes.push(0x70),
        }
    }

    fn sync(&mut self, uncommitted: u32, in_transaction: bool) {
        let counts_cycles = self.options.cycle_counts != CycleCounts::Off;
        let info = u64::from(counts_cycles) | u64::from(in_transaction) << 6;
        // INFO, KEY, SPEC and CYCT. A section that is left out is 0.
        let sections = [
            (info != 0 || !self.options.ete).then_some(info),
            (!self.options.ete && self.vary()).then_some(0),
            (uncommitted != 0 || self.vary()).then_some(uncommitted.into()),
            counts_cycles.then_some(CYCLE_THRESHOLD),
        ];
        let present = (0..4).map(|bit| u8::from(sections[bit].is_some()) << bit);
        self.bytes.extend(A_SYNC);
        self.bytes.extend([0x01, present.sum()]);
        for section in sections.into_iter().flatten() {
            self.number(section);
        }
        self.history = [0; 3];
        self.timestamp = 0;
    }

    /// Writes atoms until only `keep` are left.
    fn flush_atoms(&mut self, keep: u32) {
        while self.atom_count > keep {
            self.atom_packet(self.atom_count - keep);
        }
    }

    /// Writes one packet, of at most `most` atoms.
    fn atom_packet(&mut self, most: u32) {
        let most = if self.vary() { self.rng.u32(1..=most) } else { most };
        // Format 6 is a run of E, and then one atom of either kind.
        let run = self.atoms.trailing_ones().min(most - 1);
        let (count, header) = match (most, self.atoms & 0b11111, self.atoms & 0b1111) {
            _ if run >= 3 => {
                let ends_in_n = self.atoms >> run & 1 == 0;
                (run + 1, 0xc0 | u32::from(ends_in_n) << 5 | (run - 3))
            }
            (5.., 0b00000, _) => (5, 0xd5),
            (5.., 0b01010, _) => (5, 0xd6),
            (5.., 0b10101, _) => (5, 0xd7),
            (5.., 0b11110, _) => (5, 0xf5),
            (4.., _, 0b1110) => (4, 0xdc),
            (4.., _, 0b0000) => (4, 0xdd),
            (4.., _, 0b1010) => (4, 0xde),
            (4.., _, 0b0101) => (4, 0xdf),
            (3.., ..) => (3, 0xf8 | self.atoms & 0b111),
            (2, ..) => (2, 0xd8 | self.atoms & 0b11),
            _ => (1, 0xf6 | self.atoms & 1),
        };
        self.bytes.push(header as u8);
        self.atoms >>= count;
        self.atom_count -= count;
    }

    /// The short forms can also carry the last atoms before them: E, EE or N.
    fn cancel(&mut self, count: u32, mispredict: bool) {
        let short = mispredict && (count == 0 || count <= 5 && !self.vary());
        if !short {
            self.flush_atoms(0);
            self.bytes.push(0x2e | u8::from(mispredict));
            return self.number(count.into());
        }
        let keep = self.rng.u32(..=self.atom_count.min(2));
        self.flush_atoms(keep);
        let atoms = match (count, self.atom_count, self.atoms) {
            (_, 1, 0b1) => 1,
            (..2, 2, 0b11) => 2,
            (..2, 1, 0b0) => 3,
            _ => {
                self.flush_atoms(0);
                0
            }
        };
        (self.atoms, self.atom_count) = (0, 0);
        self.bytes.push(match count {
            0 => 0x30 | atoms,
            1 => 0x34 | atoms,
            _ => 0x38 | (count as u8 - 2) << 1 | atoms,
        });
    }

    fn cycle_count(&mut self, cycles: Option<u32>, commit: u32) {
        let commits = self.options.cycle_counts == CycleCounts::Committing;
        // Where nothing commits, the field is 0 in the short formats and absent in the long one.
        let field = if commits { commit } else { 1 };
        let near_depth = (field + 15).checked_sub(self.options.speculation);
        match (cycles, field, near_depth) {
            (Some(cycles @ ..4), 1..=4, _) => {
                self.bytes.push((0x10 | (field - 1) << 2 | cycles) as u8);
            }
            (Some(cycles @ ..16), 1.., Some(excess)) if commits && self.rng.bool() => {
                self.bytes.extend([0x0d, (excess << 4 | cycles) as u8]);
            }
            (Some(cycles @ ..16), 1..=16, _) => {
                self.bytes.extend([0x0c, ((field - 1) << 4 | cycles) as u8]);
            }
            _ => {
                self.bytes.push(0x0e | u8::from(cycles.is_none()));
                for number in commits.then_some(commit).into_iter().chain(cycles) {
                    self.number(number.into());
                }
            }
        }
    }

    /// Only the low bits that changed are sent, seven to a byte, and eight in the ninth.
    fn timestamp(&mut self, time: u64) {
        let with_cycles = self.options.cycle_counts != CycleCounts::Off;
        let changed = if self.vary() { u64::MAX } else { time ^ self.timestamp };
        let length = (64 - changed.leading_zeros()).div_ceil(7).clamp(1, 9);
        self.bytes.push(0x02 | u8::from(with_cycles));
        self.bytes.extend((0..length).map(|index| {
            let bits = (time >> (7 * index)) as u8;
            match index {
                8 => bits,
                _ => bits & 0x7f | u8::from(index + 1 < length) << 7,
            }
        }));
        if with_cycles {
            let cycles = self.rng.u64(..1 << 12);
            self.number(cycles);
        }
        self.timestamp = time;
    }

    fn context(&mut self, context: Context) {
        let (field, thread) = match (self.options.thread_id, context.thread) {
            (ThreadId::ContextId, Some(thread)) => (0x80, Some(thread)),
            (ThreadId::Vmid, Some(thread)) => (0x40, Some(thread)),
            _ => (0, None),
        };
        let non_secure_aarch64 = 0x30;
        self.bytes.push(field | non_secure_aarch64 | context.exception_level);
        self.bytes.extend(thread.into_iter().flat_map(u32::to_le_bytes));
    }

    fn q(&mut self, instructions: u32, next: u64) {
        let form = self.form(next);
        self.header(&Q, form);
        if form == Form::Bits64 {
            self.number(instructions.into());
            self.address(&ADDRESS, next);
        } else {
            self.address_field(form, next);
            self.number(instructions.into());
        }
    }

    fn address(&mut self, headers: &Headers, address: u64) {
        let form = self.form(address);
        self.header(headers, form);
        self.address_field(form, address);
    }

    fn form(&mut self, address: u64) -> Form {
        let matching = self.history.iter().position(|&old| old == address);
        let changed = address ^ self.history[0];
        match matching {
            Some(index) if !self.vary() => Form::Match(index as u8),
            _ if changed >> 9 == 0 && !self.vary() => Form::Bits9,
            _ if changed >> 17 == 0 && !self.vary() => Form::Bits17,
            _ if changed >> 32 == 0 && !self.vary() => Form::Bits32,
            _ => Form::Bits64,
        }
    }

    fn header(&mut self, headers: &Headers, form: Form) {
        self.bytes.push(match form {
            Form::Match(index) => headers.0 | index,
            Form::Bits9 | Form::Bits17 => headers.1,
            Form::Bits32 => headers.2,
            Form::Bits64 => headers.3,
        });
    }

    fn address_field(&mut self, form: Form, address: u64) {
        let (low, middle) = ((address >> 2) as u8 & 0x7f, (address >> 9) as u8);
        let mut long = address.to_le_bytes();
        (long[0], long[1]) = (low, middle & 0x7f);
        match form {
            Form::Match(_) => {}
            Form::Bits9 => self.bytes.push(low),
            Form::Bits17 => self.bytes.extend([low | 0x80, middle]),
            Form::Bits32 => self.bytes.extend(&long[..4]),
            Form::Bits64 => self.bytes.extend(long),
        }
        self.remember(address);
    }

    fn remember(&mut self, address: u64) {
        self.history = [address, self.history[0], self.history[1]];
    }

    /// Seven bits a byte, low bits first, with bit 7 set while more follow.
    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    fn vary(&mut self) -> bool {
        self.options.varied && self.rng.u8(..6) == 0
    }
}
