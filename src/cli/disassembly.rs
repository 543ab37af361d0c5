//! Instructions as text, by capstone.

use std::cell::RefCell;

use auxtrace::Isa;
use capstone::{Arch, Capstone, ExtraMode, Mode};

thread_local! {
    /// By instruction set and profile. A capstone handle cannot move between threads.
    static ENGINES: RefCell<Vec<(Isa, bool, Option<Capstone>)>> = RefCell::default();
}

/// The instruction's text or, for one that is newer than capstone, its bytes.
pub fn disassemble(isa: Isa, address: u64, bytes: &[u8]) -> String {
    let attempt = |m_profile| {
        ENGINES.with_borrow_mut(|engines| {
            let known = engines.iter().position(|it| it.0 == isa && it.1 == m_profile);
            let index = known.unwrap_or_else(|| {
                engines.push((isa, m_profile, engine(isa, m_profile)));
                engines.len() - 1
            });
            let instructions = engines[index].2.as_ref()?.disasm_count(bytes, address, 1).ok()?;
            let instruction = instructions.first()?;
            Some(format!("{} {}", instruction.mnemonic()?, instruction.op_str()?).trim_end().into())
        })
    };
    let text = attempt(false).or_else(|| (isa == Isa::T32).then(|| attempt(true))?);
    text.unwrap_or_else(|| format!("(bytes {})", hex::encode(bytes)))
}

fn engine(isa: Isa, m_profile: bool) -> Option<Capstone> {
    let (arch, mode) = match isa {
        Isa::A64 => (Arch::ARM64, Mode::Arm),
        Isa::A32 => (Arch::ARM, Mode::Arm),
        Isa::T32 => (Arch::ARM, Mode::Thumb),
        Isa::X86_64 => (Arch::X86, Mode::Mode64),
        Isa::X86_32 => (Arch::X86, Mode::Mode32),
        Isa::X86_16 => (Arch::X86, Mode::Mode16),
        _ => return None,
    };
    Capstone::new_raw(arch, mode, m_profile.then_some(ExtraMode::MClass).into_iter(), None).ok()
}
