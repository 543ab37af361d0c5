//! Which instruction set a file's code is in, as far as the file says.

use auxtrace_flow::Isa::{self, *};
use object::{Object, ObjectSymbol, SymbolKind, elf};

use super::Image;

pub struct InstructionSets {
    possible: &'static [Isa],
    /// Where each run of A32, T32 or data starts.
    runs: Vec<(u64, &'static [Isa])>,
}

impl InstructionSets {
    pub fn of(image: &Image) -> Self {
        let possible: &[Isa] = match image.headers.machine {
            elf::EM_AARCH64 => &[A64],
            elf::EM_X86_64 => &[X86_64],
            elf::EM_386 => &[X86_32],
            elf::EM_ARM => return Self { possible: &[T32, A32], runs: arm_runs(image) },
            _ => &[A64, T32, A32, X86_64, X86_32, X86_16],
        };
        Self { possible, runs: Vec::new() }
    }

    /// Those that the code at `address` may be in: none for data, and several if the file is silent.
    pub fn at(&self, address: u64) -> &'static [Isa] {
        let before = &self.runs[..self.runs.partition_point(|(start, _)| *start <= address)];
        before.last().map_or(self.possible, |(_, sets)| sets)
    }
}

/// From the mapping symbols `$a`, `$t` and `$d`.
fn arm_runs(image: &Image) -> Vec<(u64, &'static [Isa])> {
    let names = image.names_file();
    let elf = &**names.as_ref().unwrap_or(image.file());
    let Ok(file) = object::File::parse(elf) else {
        return Vec::new();
    };
    let run = |symbol: object::Symbol| {
        let sets: &[Isa] = match symbol.name().ok()?.split('.').next()? {
            "$a" => &[A32],
            "$t" => &[T32],
            "$d" => &[],
            _ => return None,
        };
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let is_marker = symbol.kind() != SymbolKind::Text && super::symbols::is_code(&section);
        is_marker.then_some((symbol.address(), sets))
    };
    let mut runs: Vec<_> = super::symbols::listed(&file, elf.len()).filter_map(run).collect();
    runs.sort_by_cached_key(|(start, _)| *start);
    runs
}
