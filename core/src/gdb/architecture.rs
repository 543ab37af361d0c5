//! The registers that GDB is told of. A trace holds the value of none but the program counter.

use auxtrace_flow::Isa;
use object::elf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    AArch64,
    AArch32,
    CortexM,
    X86_64,
    X86_32,
}

/// What a register is to the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Register {
    ProgramCounter,
    StackPointer,
    Link,
    /// GDB cannot unwind AArch32 without this bit, which says whether the code is Thumb.
    Status {
        thumb: u32,
    },
    Unavailable,
}

impl Architecture {
    pub fn of(isa: Isa, is_cortex_m: bool) -> Option<Self> {
        Some(match isa {
            Isa::A64 => Self::AArch64,
            Isa::T32 if is_cortex_m => Self::CortexM,
            Isa::A32 | Isa::T32 => Self::AArch32,
            Isa::X86_64 => Self::X86_64,
            Isa::X86_32 | Isa::X86_16 => Self::X86_32,
            _ => return None,
        })
    }

    /// The bytes in an address.
    pub fn word(self) -> usize {
        match self {
            Self::AArch64 | Self::X86_64 => 8,
            Self::AArch32 | Self::CortexM | Self::X86_32 => 4,
        }
    }

    pub fn elf_machine(self) -> u16 {
        match self {
            Self::AArch64 => elf::EM_AARCH64,
            Self::AArch32 | Self::CortexM => elf::EM_ARM,
            Self::X86_64 => elf::EM_X86_64,
            Self::X86_32 => elf::EM_386,
        }
    }

    /// DWARF's numbers for the stack pointer and the return address.
    pub fn dwarf_registers(self) -> (u8, u8) {
        match self {
            Self::AArch64 => (31, 30),
            Self::AArch32 | Self::CortexM => (13, 14),
            Self::X86_64 => (7, 16),
            Self::X86_32 => (4, 8),
        }
    }

    /// The first registers in GDB's order, each of one word. It takes the rest as unavailable.
    pub fn registers(self) -> Vec<Register> {
        use Register::{Link, ProgramCounter, StackPointer, Status, Unavailable};
        let unknown = |count| vec![Unavailable; count];
        let aarch32 = |thumb| vec![StackPointer, Link, ProgramCounter, Status { thumb }];
        match self {
            Self::AArch64 => vec![unknown(30), vec![Link, StackPointer, ProgramCounter]],
            Self::AArch32 => vec![unknown(13), aarch32(1 << 5)],
            Self::CortexM => vec![unknown(13), aarch32(1 << 24)],
            Self::X86_64 => vec![unknown(7), vec![StackPointer], unknown(8), vec![ProgramCounter]],
            Self::X86_32 => vec![unknown(4), vec![StackPointer], unknown(3), vec![ProgramCounter]],
        }
        .concat()
    }

    /// GDB's target description. Only for AArch32 do its default registers not serve.
    pub fn description(self) -> String {
        let (name, features) = match self {
            Self::AArch64 => ("aarch64", String::new()),
            Self::AArch32 => ("arm", aarch32_features("core", "cpsr", 32)),
            Self::CortexM => ("arm", aarch32_features("m-profile", "xpsr", 16)),
            Self::X86_64 => ("i386:x86-64", String::new()),
            Self::X86_32 => ("i386", String::new()),
        };
        format!("<target><architecture>{name}</architecture>{features}</target>")
    }
}

fn aarch32_features(core: &str, status: &str, doubles: usize) -> String {
    let register =
        |name: &str, bits, kind| format!(r#"<reg name="{name}" bitsize="{bits}" type="{kind}"/>"#);
    let feature = |name, registers: String| {
        format!(r#"<feature name="org.gnu.gdb.arm.{name}">{registers}</feature>"#)
    };
    let general = (0..13).map(|number| register(&format!("r{number}"), 32, "uint32"));
    let special = [("sp", "data_ptr"), ("lr", "uint32"), ("pc", "code_ptr"), (status, "uint32")];
    let special = special.map(|(name, kind)| register(name, 32, kind));
    // Debug information puts variables in these.
    let float = (0..doubles).map(|number| register(&format!("d{number}"), 64, "ieee_double"));
    feature(core, general.chain(special).collect())
        + &feature("vfp", float.chain([register("fpscr", 32, "uint32")]).collect())
}
