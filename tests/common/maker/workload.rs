//! A whole random system: processes whose threads share the CPUs and move among them.

use std::collections::BTreeMap;

use auxtrace_synth::{Arch, Odds, Program, Runner, Step};
use fastrand::Rng;

use super::{Maker, Thread};

/// Each thread's flow, by tid.
pub type Flows = BTreeMap<u32, Vec<Step>>;

/// Processes take turns at running this many different programs.
const PROGRAMS: usize = 3;
/// At most this many of a process's libraries are called. The rest are only mapped.
const CALLED_LIBRARIES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub processes: usize,
    /// In each process.
    pub threads: usize,
    /// Mappings in each process, besides the program's.
    pub libraries: usize,
    /// In each binary.
    pub functions: usize,
    /// Time slices in all. Each is an AUX record.
    pub slices: usize,
    /// The mean number of instructions in a time slice.
    pub slice_length: usize,
    pub odds: Odds,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            processes: 1,
            threads: 1,
            libraries: 2,
            functions: 12,
            slices: 4,
            slice_length: 2000,
            odds: Odds::BUSY,
        }
    }
}

impl Workload {
    /// Records it, and gives what ran.
    pub fn record(&self, maker: &mut Maker) -> Flows {
        let mut flows = Flows::new();
        self.stream(maker, |thread, steps| flows.entry(thread.tid).or_default().extend(steps));
        flows
    }

    /// Records it in bounded memory. `ran` sees each thread's flow, a part at a time.
    pub fn stream(&self, maker: &mut Maker, mut ran: impl FnMut(Thread, &[Step])) {
        let mut rng = Rng::with_seed(maker.setup.seed);
        let arch = maker.setup.unit.arch();
        let spaces = [(); PROGRAMS].map(|()| self.address_space(arch, &mut rng));
        let mut waiting = std::collections::VecDeque::new();
        for process in 0..self.processes {
            let pid = (1000 + process * self.threads) as u32;
            let (main, variant) = (Thread { pid, tid: pid }, process % PROGRAMS);
            self.load(maker, main, variant, &spaces[variant]);
            for tid in pid..pid + self.threads as u32 {
                let thread = Thread { pid, tid };
                if thread != main {
                    maker.fork(main, thread);
                }
                waiting.push_back((thread, Runner::new(&spaces[variant], self.odds, rng.u64(..))));
            }
        }

        let mut cpus: Vec<_> = (0..maker.setup.cpus).collect();
        let mut slices = self.slices;
        while slices > 0 {
            let most = cpus.len().min(waiting.len()).min(slices);
            // Without time, nothing could say how threads on different CPUs interleave.
            let together = if maker.setup.per_cpu { rng.usize(1..=most) } else { 1 };
            rng.shuffle(&mut cpus);
            let mut running: Vec<_> = waiting.drain(..together).zip(&cpus).collect();
            for &((thread, _), &cpu) in &running {
                maker.switch_in(thread, cpu);
            }
            for ((thread, runner), cpu) in &mut running {
                let mut left = rng.usize(1..2 * self.slice_length);
                while left > 0 {
                    let length = left.min(1 << 16);
                    let steps = runner.flow(length);
                    maker.steps(**cpu, &steps);
                    ran(*thread, &steps);
                    left -= length;
                }
            }
            for (thread, &cpu) in running {
                maker.switch_out(cpu);
                waiting.push_back(thread);
            }
            slices -= together;
        }
    }

    /// A program and the libraries that it calls. Every program is at the same address.
    fn address_space(&self, arch: Arch, rng: &mut Rng) -> Vec<Program> {
        let bases: [u64; 1 + CALLED_LIBRARIES] = [0x40_0000, 0x7f12_3400_0000, 0x7f12_7800_0000];
        let bases = bases.into_iter().take(1 + self.libraries);
        bases.map(|base| Program::random(arch, base, self.functions, rng.u64(..))).collect()
    }

    fn load(&self, maker: &mut Maker, main: Thread, variant: usize, space: &[Program]) {
        let program = format!("/bin/app{variant}");
        maker.exec(main, &format!("app{variant}"));
        maker.map(main, &program, &space[0]);
        for (index, library) in space[1..].iter().enumerate() {
            maker.map(main, &format!("/lib/lib{variant}-{index}.so"), library);
        }
        for index in CALLED_LIBRARIES..self.libraries {
            let start = 0x7000_0000_0000 + 0x2000 * index as u64;
            maker.map_file(main, &program, start..start + 0x1000, Program::FILE_OFFSET);
        }
    }
}
