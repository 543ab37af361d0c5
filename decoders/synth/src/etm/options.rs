//! What the trace unit is, and how it is set up.

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CycleCounts {
    Off,
    /// `TRCIDR0.COMMOPT` is 1: cycle counts commit nothing.
    Plain,
    /// `TRCIDR0.COMMOPT` is 0, and there is no Commit packet. Needs speculation.
    Committing,
}

/// The field of the context that holds the thread's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadId {
    None,
    ContextId,
    Vmid,
}

/// The default is a plain ETMv4, as perf sets it up.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub ete: bool,
    /// Bytes between sync points.
    pub sync_period: usize,
    /// As some cores do, atoms come between Trace Info and its address, and the context is left out.
    pub loose_syncs: bool,
    /// Packets are at times longer than they need be, and Event, Ignore and the like come between.
    pub varied: bool,
    /// The depth of the return stack, up to 15; 0 for none.
    pub return_stack: usize,
    /// The most elements that can be uncommitted.
    pub speculation: u32,
    pub cycle_counts: CycleCounts,
    pub timestamps: bool,
    pub thread_id: ThreadId,
    /// `WFI` and `WFE` spend an atom.
    pub traces_waits: bool,
    /// Some runs of instructions are Q elements, whose path the code determines. Excludes the return
    /// stack.
    pub q_elements: bool,
    /// ETE: Source Address stands for some taken branches.
    pub source_addresses: bool,
    /// ETE: a barrier can start a transaction, which fails if the flow is turned off inside it.
    pub transactions: bool,
    /// ETE: Transaction Start counts in commits.
    pub commits_transaction_starts: bool,
    /// ETE 1.3: Instrumentation packets come between the others.
    pub instrumentation: bool,
    /// The first address that is traced, and the one after the last. The flow may leave them only
    /// by a branch or an exception.
    pub filter: Option<(u64, u64)>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            ete: false,
            sync_period: 4096,
            loose_syncs: false,
            varied: false,
            return_stack: 0,
            speculation: 0,
            cycle_counts: CycleCounts::Off,
            timestamps: false,
            thread_id: ThreadId::ContextId,
            traces_waits: false,
            q_elements: false,
            source_addresses: false,
            transactions: false,
            commits_transaction_starts: true,
            instrumentation: false,
            filter: None,
        }
    }
}

/// The registers that tell a decoder about the [`Options`].
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub trcconfigr: u32,
    pub trcidr0: u32,
    pub trcidr1: u32,
    pub trcidr2: u32,
    pub trcidr8: u32,
    pub trcdevarch: u32,
}

impl Options {
    /// Any trace unit, with frequent sync points and no filter.
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let ete = rng.bool();
        let return_stack = [0, 0, 3, 15][rng.usize(..4)];
        let speculation = [0, 0, 0, 1, 6, 32, 255][rng.usize(..7)];
        Self {
            ete,
            sync_period: [24, 64, 256, 1024][rng.usize(..4)],
            loose_syncs: rng.bool(),
            varied: rng.u8(..4) > 0,
            return_stack,
            speculation,
            cycle_counts: match rng.u8(..3) {
                0 => CycleCounts::Plain,
                1 if speculation > 0 => CycleCounts::Committing,
                _ => CycleCounts::Off,
            },
            timestamps: rng.bool(),
            thread_id: [ThreadId::ContextId, ThreadId::Vmid][rng.usize(..2)],
            traces_waits: rng.bool(),
            q_elements: return_stack == 0 && rng.bool(),
            source_addresses: ete && rng.bool(),
            transactions: ete && rng.bool(),
            commits_transaction_starts: !ete || rng.bool(),
            instrumentation: ete && rng.bool(),
            filter: None,
        }
    }

    pub fn registers(&self) -> Registers {
        let bits = |set: bool, mask: u32| if set { mask } else { 0 };
        Registers {
            trcconfigr: bits(self.cycle_counts != CycleCounts::Off, 1 << 4)
                | bits(self.thread_id == ThreadId::ContextId, 1 << 6)
                | bits(self.thread_id == ThreadId::Vmid, 1 << 7 | 1 << 15)
                | bits(self.timestamps, 1 << 11)
                | bits(self.return_stack > 0, 1 << 12)
                | bits(self.q_elements, 0b11 << 13),
            // It has 64-bit timestamps, Q elements, a return stack and cycle counting.
            trcidr0: 0x0801_8ea1
                | bits(self.cycle_counts != CycleCounts::Committing, 1 << 29)
                | bits(!self.commits_transaction_starts, 1 << 30),
            // ETMv4.3 is the first with Ignore packets and traced waits. ETE's version is in TRCDEVARCH.
            trcidr1: if self.ete { 0x4100_fff0 } else { 0x4100_f430 },
            // 32-bit VMID and context id, and 64-bit addresses.
            trcidr2: 0x2000_1088 | bits(self.traces_waits, 1 << 31),
            trcidr8: self.speculation,
            trcdevarch: bits(self.ete, 0x4771_5a13) | bits(self.instrumentation, 0x3_0000),
        }
    }
}
