//! LLVM's sample profile, as text.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use super::samples::{Dialect, FunctionSamples, LineOffset, SampleProfile};
use crate::file::printable;
use crate::image::{Image, Name};

/// Every source file has functions of these names, so their counts would be given to the wrong ones.
const AMBIGUOUS: [&str; 2] = ["__cxx_global_var_init", "__tls_init"];

pub fn dialect(image: &Image) -> Dialect {
    // With this symbol, later passes have used the upper bits to tell more blocks apart.
    let is_flow_sensitive = image.address_of("__llvm_fs_discriminator__").is_some();
    Dialect {
        discriminator: if is_flow_sensitive { |whole| (whole, 1) } else { split },
        name: |frame| frame.declared().map(Name::linkage),
        lists_target: |_| true,
    }
}

/// A discriminator holds its base, and then the factor by which a loop was unrolled.
fn split(discriminator: u32) -> (u32, u64) {
    let (base, rest) = component(discriminator);
    (base, component(rest).0.max(1).into())
}

/// Takes a number of 1, 7 or 14 bits from the low end.
fn component(bits: u32) -> (u32, u32) {
    match (bits & 1, bits & 0x40) {
        (1, _) => (0, bits >> 1),
        (_, 0) => (bits >> 1 & 0x1f, bits >> 7),
        _ => (bits >> 2 & 0xfe0 | bits >> 1 & 0x1f, bits >> 14),
    }
}

pub fn write(profile: &SampleProfile) -> String {
    let mut functions: Vec<_> = profile.iter().filter(|(name, _)| is_unique(name)).collect();
    functions.sort_by_cached_key(|(_, function)| Reverse(function.total));
    let mut text = String::new();
    let written = functions.into_iter().try_for_each(|(name, function)| {
        writeln!(text, "{}:{}:{}", printable(name), function.total, function.entries)?;
        write_body(function, 1, &mut text)
    });
    written.expect("a string takes any text");
    text
}

fn write_body(function: &FunctionSamples, depth: usize, out: &mut String) -> fmt::Result {
    for (offset, line) in &function.lines {
        write!(out, "{:depth$}{offset}: {}", "", line.count)?;
        let mut targets: Vec<_> = line.targets.iter().collect();
        targets.sort_by_cached_key(|(_, count)| Reverse(**count));
        targets.iter().try_for_each(|(name, count)| write!(out, " {}:{count}", printable(name)))?;
        writeln!(out)?;
    }
    for ((offset, name), callee) in function.inlined.iter().filter(|((_, it), _)| is_unique(it)) {
        writeln!(out, "{:depth$}{offset}: {}:{}", "", printable(name), callee.total)?;
        write_body(callee, depth + 1, out)?;
    }
    Ok(())
}

fn is_unique(name: &str) -> bool {
    !AMBIGUOUS.iter().any(|start| name.starts_with(start))
}

impl fmt::Display for LineOffset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.discriminator {
            0 => write!(f, "{}", self.offset),
            discriminator => write!(f, "{}.{discriminator}", self.offset),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn discriminators_have_short_and_long_parts() {
        assert_eq!(super::split(0), (0, 1));
        assert_eq!(super::split(3 << 1), (3, 1));
        assert_eq!(super::split(8 << 2 | 1), (0, 8));
        assert_eq!(super::split(4 << 8 | 3 << 1), (3, 4));
        assert_eq!(super::split(2 << 15 | 1 << 7 | 0x40 | 5 << 1), (37, 2));
    }
}
