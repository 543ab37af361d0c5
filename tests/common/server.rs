//! A server that starts a short-lived thread or process for each request.

use auxtrace_synth::{Arch, Odds, Program, Runner};

use crate::maker::{Maker, Setup, Thread, Unit};

const SERVER: Thread = Thread { pid: 5, tid: 5 };
const PLUGINS: u64 = 0x7f00_0000_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Serving {
    Threads,
    /// It maps a plugin, always at one address, and forks.
    Forks,
    /// The same at a new address each time, so each child inherits more.
    GrowingForks,
    /// Each child maps a plugin and forks the next.
    Generations,
    /// Each child execs the program, which is loaded at a new address.
    Execs,
}

impl Serving {
    const CPUS: u32 = 4;

    /// The machine to record it on.
    pub fn setup() -> Setup {
        Setup::per_cpu(Unit::etm(), Self::CPUS)
    }

    /// Each request runs so many instructions of `/app`.
    pub fn record(self, maker: &mut Maker, requests: usize, instructions: usize) {
        let load = |base| [Program::random(Arch::A64, base, 30, 1)];
        let (mut app, mut parent) = (load(0x40_0000), SERVER);
        maker.exec(SERVER, "app");
        maker.map(SERVER, "/app", &app[0]);
        for request in 0..requests as u32 {
            let tid = 100 + request;
            let child = Thread { pid: if self == Self::Threads { SERVER.pid } else { tid }, tid };
            let fresh = PLUGINS + 0x10_0000 * u64::from(request);
            let plugin = match self {
                Self::Threads | Self::Execs => None,
                Self::Forks => Some(PLUGINS),
                Self::GrowingForks | Self::Generations => Some(fresh),
            };
            if let Some(start) = plugin {
                maker.map_file(parent, "/app", start..start + 0x1000, Program::FILE_OFFSET);
            }
            maker.fork(parent, child);
            if self == Self::Execs {
                app = load(fresh);
                maker.exec(child, "app");
                maker.map(child, "/app", &app[0]);
            }
            let flow = Runner::new(&app, Odds::CALM, request.into()).flow(instructions);
            maker.run(child, request % Self::CPUS, &flow);
            let done = match self {
                Self::Generations => std::mem::replace(&mut parent, child),
                _ => child,
            };
            maker.exit(done);
        }
    }
}
