//! Functions' names, as linkers and as people spell them.

use std::fmt::{self, Write};
use std::sync::OnceLock;

use cpp_demangle::DemangleOptions;

use crate::file::printable;

/// A function's name. It is demangled when that is first asked for.
#[derive(Debug)]
pub struct Name {
    linkage: Box<str>,
    readable: OnceLock<Box<str>>,
}

impl Name {
    pub fn new(linkage: impl Into<Box<str>>) -> Self {
        Self { linkage: linkage.into(), readable: OnceLock::new() }
    }

    /// As the file has it.
    pub fn linkage(&self) -> &str {
        &self.linkage
    }

    /// Demangled, and safe to print.
    pub fn readable(&self) -> &str {
        self.readable.get_or_init(|| self.demangled(DemangleOptions::new()).into())
    }

    /// Likewise, without parameters.
    pub fn short(&self) -> String {
        self.demangled(DemangleOptions::new().no_params())
    }

    /// Whether it names a part that a compiler has moved out of a function, and which is never called.
    pub fn is_fragment(&self) -> bool {
        self.function().len() < self.linkage.len()
    }

    /// The linkage name of the function that it is, or is a part of.
    pub fn function(&self) -> &str {
        let ends_name = |rest: &str| rest.chars().all(|it| it == '.' || it.is_ascii_digit());
        let split = [".cold", ".__part.", ".eh"].map(|suffix| self.linkage.rsplit_once(suffix));
        split.into_iter().flatten().find(|it| ends_name(it.1)).map_or(&self.linkage, |it| it.0)
    }

    /// Of `names`, the one that a user may have meant by `wanted`.
    pub fn nearest<'a>(names: impl Iterator<Item = &'a Self>, wanted: &str) -> Option<String> {
        let likeness =
            names.map(Self::short).map(|name| (strsim::jaro_winkler(wanted, &name), name));
        Some(likeness.filter(|it| it.0 > 0.9).max_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    /// Whether a user means it by `wanted`: mangled or not, and with or without parameters.
    pub fn matches(&self, wanted: &str) -> bool {
        // Mangling keeps most identifiers whole, which spares demangling nearly every symbol.
        let last = wanted.rsplit("::").next().unwrap_or(wanted);
        let is_identifier = last.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        let is_likely =
            !is_identifier || wanted.starts_with("std::") || self.linkage.contains(last);
        *self.linkage == *wanted
            || is_likely && (self.readable() == wanted || self.short() == wanted)
    }

    fn demangled(&self, options: DemangleOptions) -> String {
        let name = self.linkage.strip_suffix("@plt").unwrap_or(&self.linkage);
        printable(demangle(name, options).as_deref().unwrap_or(name)) + &self.linkage[name.len()..]
    }
}

fn demangle(name: &str, options: DemangleOptions) -> Option<String> {
    if !name.starts_with("_R") && !name.starts_with("_Z") {
        return None;
    }
    let mut text = Bounded(String::new());
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(text, "{rust:#}").ok()?;
    } else {
        let symbol = cpp_demangle::Symbol::new(name).ok()?;
        symbol.structured_demangle(&mut text, &options.no_return_type()).ok()?;
    }
    Some(text.0)
}

/// Back-references let a short mangled name stand for an exponentially long one.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        (self.0.len() < 1 << 16).then_some(()).ok_or(fmt::Error)
    }
}
