//! All that is known of the trace protocols outside their crates.
//!
//! Each has a [`Protocol`] table, and [`Settings`] for the configuration type of its crate. The
//! enums here list them, and no other module tells them apart.

pub mod etm;
pub mod instrumentation;
pub mod pt;

use std::ops::Deref;

use auxtrace_flow::{Decoder, ExceptionName, Lister, Rules, Walker};
use instrumentation::InstrumentationProtocol;
use serde::{Deserialize, Serialize};

/// A protocol whose sync packet contains another's comes before it.
pub const ALL: [&Protocol; 5] = [&pt::PT, &etm::ETM4, &etm::ETE, &etm::ETM3, &etm::PTM];

/// What holds for every trace unit of a protocol.
pub struct Protocol {
    /// As its manual writes it.
    pub name: &'static str,
    /// As `--raw` takes it.
    pub keyword: &'static str,
    pub architecture: Architecture,
    /// The bytes of the packet at which decoding can start.
    pub sync: &'static [u8],
    /// The registers that decoding depends on.
    pub registers: &'static [&'static str],
    /// Whether a name is that of another register, which users may paste with those.
    pub is_unused_register: fn(&str) -> bool,
    pub register_bits: u32,
    pub coresight: Option<CoreSight>,
    /// The unit of a snapshot or a raw dump.
    pub unit: fn(Core, &mut ReadRegister) -> Unit,
}

/// Gives a register's value, if known, from its name and the value that is assumed otherwise.
pub type ReadRegister<'a> = dyn FnMut(&'static str, Option<u64>) -> Option<u64> + 'a;

impl Protocol {
    /// Whether `--reg` takes this name. An ITM or STM can share its frames.
    pub fn has_register(&self, name: &str) -> bool {
        let is_control_register =
            |name| instrumentation::ALL.iter().any(|it| it.control_register == name);
        self.registers.contains(&name)
            || (self.is_unused_register)(name)
            || self.coresight.is_some_and(|it| it.id_register == name || is_control_register(name))
    }

    /// A unit with no option switched on.
    pub fn typical_unit(&self) -> Unit {
        (self.unit)(Core::A, &mut |_, _| None)
    }
}

/// The processors that a protocol traces.
#[derive(Clone, Copy)]
pub struct Architecture {
    pub name: &'static str,
    pub elf_machines: &'static [u16],
    /// What `uname -m` gives in 32 bits, and in 64.
    pub uname: [&'static str; 2],
}

/// A protocol's place in a CoreSight system, whose sources share formatter frames.
#[derive(Clone, Copy)]
pub struct CoreSight {
    /// How the `type` of a snapshot's device begins, in upper case and without a version's `v`.
    pub device_types: &'static [&'static str],
    /// The register that holds the trace id.
    pub id_register: &'static str,
}

/// What depends on how one trace unit was built and programmed.
pub trait Settings {
    fn protocol(&self) -> &'static Protocol;

    fn decoder(&self) -> AnyDecoder;

    fn lister(&self) -> Box<dyn Lister>;

    fn has_timestamps(&self) -> bool;

    /// Whether a cycle count comes before the step that it counts up to, and not after it.
    fn counts_cycles_ahead(&self) -> bool;

    /// The name of the exception that has this number in its trace.
    fn exception_name(&self, number: u16) -> Option<ExceptionName>;

    /// Whether a decoder that has settled in `trace`, from its first sync point, knows all that one
    /// from the start of the run does. Only then may decoding begin there.
    fn renews_all(&self, trace: &[u8]) -> bool;

    /// For people, a word for each setting.
    fn describe(&self) -> Vec<String>;

    /// Where Linux usually begins on its core, if that is below 4 GiB.
    fn low_kernel_start(&self) -> Option<u64> {
        None
    }

    /// Whether it also writes data trace, under the next trace id.
    fn has_data_stream(&self) -> bool {
        false
    }

    /// The unit as it must be read if this bare trace of it lies wholly within a virtual machine.
    fn within_guest(&self, _trace: &[u8]) -> Option<Unit> {
        None
    }

    /// Units that differ from it in one setting that users often leave out. The same index is the
    /// same change for each of them too.
    fn alternatives(&self) -> Vec<Unit> {
        Vec::new()
    }

    /// The options that describe a raw dump from it or its [alternatives](Self::alternatives).
    fn options(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A trace unit's protocol and settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unit {
    Etm(auxtrace_etm::Config),
    Pt(auxtrace_pt::Config),
}

impl Deref for Unit {
    type Target = dyn Settings;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Etm(config) => config,
            Self::Pt(config) => config,
        }
    }
}

/// The protocols that a raw dump can be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RawProtocol {
    /// Intel Processor Trace.
    Pt,
    /// ETMv4.
    Etm4,
    /// Armv9's Embedded Trace Extension.
    Ete,
    /// ETMv3.
    Etm3,
    /// Program Flow Trace, from a PTM.
    Ptm,
    /// An ITM's events and its DWT's, as from a serial wire output. It holds no flow.
    Itm,
    /// An STM's events. It holds no flow.
    Stm,
}

/// The table of a protocol of either kind.
#[derive(Clone, Copy)]
pub enum AnyProtocol {
    Instructions(&'static Protocol),
    Instrumentation(&'static InstrumentationProtocol),
}

impl RawProtocol {
    pub(crate) fn table(self) -> AnyProtocol {
        match self {
            Self::Pt => AnyProtocol::Instructions(&pt::PT),
            Self::Etm4 => AnyProtocol::Instructions(&etm::ETM4),
            Self::Ete => AnyProtocol::Instructions(&etm::ETE),
            Self::Etm3 => AnyProtocol::Instructions(&etm::ETM3),
            Self::Ptm => AnyProtocol::Instructions(&etm::PTM),
            Self::Itm => AnyProtocol::Instrumentation(&instrumentation::ITM),
            Self::Stm => AnyProtocol::Instrumentation(&instrumentation::STM),
        }
    }
}

/// The architecture profile of an Arm core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Core {
    /// Cortex-A, Cortex-R and Neoverse.
    A,
    /// Armv6-M and Armv7-M.
    V7M,
    /// Armv8-M.
    V8M,
}

/// Where a source's trace names the running thread.
#[derive(Clone, Copy)]
pub enum TidField {
    ContextId,
    Vmid,
}

#[derive(Clone, PartialEq)]
pub enum AnyDecoder {
    Etm(auxtrace_etm::Decoder),
    Pt(auxtrace_pt::Decoder),
}

macro_rules! each {
    ($any:expr, $decoder:ident => $body:expr) => {
        match $any {
            AnyDecoder::Etm($decoder) => $body,
            AnyDecoder::Pt($decoder) => $body,
        }
    };
}

impl Decoder for AnyDecoder {
    fn rules(&self) -> Rules {
        each!(self, decoder => decoder.rules())
    }

    fn decode(&mut self, bytes: &[u8], start: usize, walker: &mut Walker) -> usize {
        each!(self, decoder => decoder.decode(bytes, start, walker))
    }

    fn finish(&mut self, rest: &[u8], walker: &mut Walker) {
        each!(self, decoder => decoder.finish(rest, walker));
    }

    fn find_sync(&self, bytes: &[u8]) -> Option<usize> {
        each!(self, decoder => decoder.find_sync(bytes))
    }

    fn guess(&self) -> Self {
        let mut guess = self.clone();
        each!(&mut guess, decoder => *decoder = decoder.guess());
        guess
    }

    fn is_settled(&self) -> bool {
        each!(self, decoder => decoder.is_settled())
    }

    fn first_time(&self, bytes: &[u8]) -> Option<u64> {
        each!(self, decoder => decoder.first_time(bytes))
    }
}
