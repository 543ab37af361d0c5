//! The CPUs' trace units and their sinks.

use auxtrace_synth::{Step, etm, pt};

use super::{Setup, Sink, Unit};

/// What runs on a host with a virtual machine. On Arm, the host's kernel is at EL2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    HostUser,
    HostKernel,
    GuestUser,
    GuestKernel,
}

impl Mode {
    pub fn is_guest(self) -> bool {
        matches!(self, Mode::GuestUser | Mode::GuestKernel)
    }
}

enum Encoder {
    Etm(Box<etm::Encoder>),
    Pt(Box<pt::Encoder>),
}

pub struct Hardware {
    setup: Setup,
    /// One for each CPU that is tracing.
    encoders: Vec<Option<Encoder>>,
    /// Each CPU's trace in the shared sink.
    held: Vec<Vec<u8>>,
    seed: u64,
}

impl Hardware {
    pub fn new(setup: Setup) -> Self {
        Self {
            encoders: (0..setup.cpus).map(|_| None).collect(),
            held: vec![Vec::new(); setup.cpus as usize],
            seed: setup.seed << 32,
            setup,
        }
    }

    pub fn start(&mut self, cpu: u32, tid: u32) {
        self.seed += 1;
        let encoder = match self.setup.unit {
            Unit::Etm(options, _) => {
                let mut encoder = etm::Encoder::new(options, self.seed);
                encoder.thread(tid);
                Encoder::Etm(encoder.into())
            }
            Unit::Pt(ref options) => {
                Encoder::Pt(pt::Encoder::new(options.clone(), self.seed).into())
            }
        };
        let earlier = self.encoders[cpu as usize].replace(encoder);
        assert!(earlier.is_none(), "CPU {cpu} is busy");
    }

    pub fn enter(&mut self, cpu: u32, mode: Mode) {
        match self.encoders[cpu as usize].as_mut().expect("the CPU is idle") {
            Encoder::Etm(encoder) => encoder.level(match mode {
                Mode::HostUser | Mode::GuestUser => 0,
                Mode::GuestKernel => 1,
                Mode::HostKernel => 2,
            }),
            Encoder::Pt(encoder) => encoder.machine(mode.is_guest()),
        }
    }

    /// Traces a step, which happens at `time`.
    pub fn step(&mut self, cpu: u32, step: &Step, time: u64) {
        let stamped =
            matches!(step, Step::On(_)) || step.next().is_none() || time.is_multiple_of(1024);
        match self.encoders[cpu as usize].as_mut().expect("the CPU is idle") {
            Encoder::Etm(encoder) => {
                if stamped {
                    encoder.time(time);
                }
                encoder.step(step);
            }
            Encoder::Pt(encoder) => {
                if stamped {
                    encoder.time(time);
                }
                encoder.step(step);
            }
        }
    }

    /// What a PT unit has written since the last call, while it goes on tracing.
    pub fn take(&mut self, cpu: u32) -> Vec<u8> {
        match &mut self.encoders[cpu as usize] {
            Some(Encoder::Pt(encoder)) => encoder.take(),
            _ => panic!("only a running PT unit can be sampled"),
        }
    }

    /// Stops a CPU's unit, and gives what then goes into its AUX buffer.
    pub fn stop(&mut self, cpu: u32) -> Vec<u8> {
        let trace = match self.encoders[cpu as usize].take().expect("the CPU is idle") {
            Encoder::Etm(mut encoder) => encoder.take(),
            Encoder::Pt(mut encoder) => encoder.take(),
        };
        match self.setup.unit {
            Unit::Etm(_, Sink::Own) => etm::frames(self.setup.trace_id(cpu), &trace),
            Unit::Etm(_, Sink::Shared) => {
                self.held[cpu as usize].extend(trace);
                self.read_shared_sink()
            }
            _ => trace,
        }
    }

    /// The driver reads the sink only when no CPU uses it.
    fn read_shared_sink(&mut self) -> Vec<u8> {
        if self.encoders.iter().any(Option::is_some) {
            return Vec::new();
        }
        let source = |cpu| (self.setup.trace_id(cpu), &self.held[cpu as usize][..]);
        let sources: Vec<_> = (0..self.setup.cpus).map(source).collect();
        let mut formatter = etm::Formatter::new(Some(16));
        formatter.interleave(&sources, 60, self.seed);
        self.held.iter_mut().for_each(Vec::clear);
        formatter.take()
    }
}
