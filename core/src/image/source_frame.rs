//! What names and debug information say of one function at an instruction.

use super::Name;

/// One of the functions that an instruction is in, which are several where calls were inlined.
#[derive(Clone, Copy, Debug, Default)]
pub struct SourceFrame<'a> {
    /// Only the outermost frame has one.
    pub(super) symbol: Option<&'a Name>,
    /// The name in the debug information.
    pub(super) declared: Option<&'a Name>,
    /// The source file, safe to print.
    pub file: Option<&'a str>,
    /// The instruction's line in the innermost frame, and the call's in the others; 0 if unknown.
    pub line: u32,
    /// Tells the blocks of one line apart, in the compiler's own encoding.
    pub discriminator: u32,
    /// The line where the function is declared; 0 if unknown.
    pub first_line: u32,
    /// Whether it was inlined into the next frame.
    pub is_inlined: bool,
}

impl<'a> SourceFrame<'a> {
    /// The function's name, demangled and safe to print.
    pub fn function(&self) -> Option<&'a str> {
        self.name().map(Name::readable)
    }

    /// The mangled name that the compiler knows the function by, so without a suffix like `.cold`.
    pub fn linkage_name(&self) -> Option<&'a str> {
        self.declared.or(self.symbol).map(Name::linkage)
    }

    pub(crate) fn declared(&self) -> Option<&'a Name> {
        self.declared
    }

    pub(crate) fn name(&self) -> Option<&'a Name> {
        self.symbol.or(self.declared)
    }
}
