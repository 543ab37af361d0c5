//! Traces wrong paths as well as the true one, takes them back, and commits the rest.

use fastrand::Rng;

use super::{CycleCounts, Element, Options, Packets};

pub struct Speculation {
    pub packets: Packets,
    options: Options,
    rng: Rng,
    /// P0 elements, true and wrong.
    uncommitted: u32,
    /// The Cancel that is owed for a wrong path.
    repair: Option<Element>,
}

impl Speculation {
    pub fn new(options: Options, mut rng: Rng) -> Self {
        Self {
            packets: Packets::new(options, rng.u64(..)),
            options,
            rng,
            uncommitted: 0,
            repair: None,
        }
    }

    /// Writes an element of the true flow.
    pub fn write(&mut self, element: Element) {
        match element {
            // These can come in the middle of a wrong path.
            Element::Sync { in_transaction, .. } => {
                self.packets.write(Element::Sync { uncommitted: self.uncommitted, in_transaction })
            }
            Element::Timestamp(_) | Element::Event(_) => self.packets.write(element),
            Element::Discard | Element::Overflow => {
                self.commit_all();
                self.wrong_path(self.options.speculation);
                self.packets.write(element);
                self.uncommitted = 0;
            }
            _ => {
                self.repair();
                self.commit_some();
                match element {
                    Element::Atom(executed) if self.options.speculation > 0 => self.atom(executed),
                    _ => self.send(element),
                }
            }
        }
    }

    pub fn commit_all(&mut self) {
        self.repair();
        if self.uncommitted > 0 {
            self.commit(self.uncommitted);
        }
    }

    fn atom(&mut self, executed: bool) {
        let mispredict = self.rng.u8(..8) == 0;
        self.send(Element::Atom(executed != mispredict));
        if mispredict && !executed {
            self.wrong_address();
        }
        if mispredict || self.rng.u8(..12) == 0 {
            // Going over the depth would commit the wrong elements.
            let count = self.wrong_path(self.options.speculation - u32::from(mispredict));
            self.repair =
                (mispredict || count > 0).then_some(Element::Cancel { count, mispredict });
        }
    }

    /// Writes up to `most` P0 elements that never happened, and says how many.
    fn wrong_path(&mut self, most: u32) -> u32 {
        let count = self.rng.u32(..10).saturating_sub(2).min(most);
        for _ in 0..count {
            let element = match self.rng.u8(..20) {
                0 => Element::Exception {
                    number: 0x0c,
                    address: self.rng.u64(..1 << 20) * 4,
                    is_target: false,
                },
                draw => Element::Atom(draw > 7),
            };
            self.send(element);
            self.wrong_address();
        }
        count
    }

    fn wrong_address(&mut self) {
        if self.rng.u8(..6) == 0 {
            self.packets.write(Element::Address(self.rng.u64(..1 << 40) * 4));
        }
    }

    fn repair(&mut self) {
        if let Some(cancel @ Element::Cancel { count, .. }) = self.repair.take() {
            self.packets.write(cancel);
            self.uncommitted -= count;
        }
    }

    fn send(&mut self, element: Element) {
        self.packets.write(element);
        let is_p0 = match element {
            Element::Atom(_) | Element::Exception { .. } => true,
            Element::Q { .. } | Element::SourceAddress(_) => true,
            Element::TransactionStart => self.options.commits_transaction_starts,
            _ => false,
        };
        // Beyond the depth, the oldest element commits by itself.
        self.uncommitted = (self.uncommitted + u32::from(is_p0)).min(self.options.speculation);
    }

    fn commit_some(&mut self) {
        if self.uncommitted > 0 && self.rng.u8(..10) == 0 {
            let count = self.rng.u32(1..=self.uncommitted);
            self.commit(count);
        }
        if self.options.cycle_counts == CycleCounts::Plain && self.rng.u8(..10) == 0 {
            self.cycle_count(0);
        }
    }

    fn commit(&mut self, count: u32) {
        self.uncommitted -= count;
        match self.options.cycle_counts {
            CycleCounts::Committing => self.cycle_count(count),
            _ => self.packets.write(Element::Commit(count)),
        }
    }

    fn cycle_count(&mut self, commit: u32) {
        let limit = [4, 16, 3000][self.rng.usize(..3)];
        // A count is unknown only after an overflow, where there is something to commit.
        let known = commit == 0 || self.rng.u8(..20) > 0;
        let cycles = known.then(|| self.rng.u32(..limit));
        self.packets.write(Element::CycleCount { cycles, commit });
    }
}
