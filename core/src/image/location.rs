//! A place in a binary, and in its source.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Binary, BuildId, Image, SourceFrame, Symbol, file_name};
use crate::file::printable;

/// What is shown for a binary, function or line that is not known.
pub const UNKNOWN: &str = "[unknown]";

/// A place in a binary, wherever that was loaded.
///
/// It is cheap to hash, and equal for all processes of one capture. Names are slower to look up, so
/// count by location first and name each one once. Any number of threads can do that at a time.
#[derive(Clone, Debug)]
pub struct Location {
    /// `None` where nothing is mapped, which the library's users never see.
    binary: Option<Arc<Binary>>,
    offset: u64,
}

impl Location {
    pub(crate) const NOWHERE: Self = Self { binary: None, offset: 0 };

    pub(crate) fn new(binary: Arc<Binary>, offset: u64) -> Self {
        Self { binary: Some(binary), offset }
    }

    /// The binary's path, as recorded. Pass it through [`printable`](crate::printable) to show it.
    pub fn file(&self) -> &str {
        self.binary.as_ref().map_or(UNKNOWN, |binary| binary.path())
    }

    /// The address as the binary itself counts them, if its file was found.
    pub fn address(&self) -> Option<u64> {
        self.in_image()?.0.address(self.offset)
    }

    /// The symbol's name, demangled and safe to print.
    pub fn function(&self) -> Option<&str> {
        Some(self.symbol_and_offset()?.0.name())
    }

    /// The source file, safe to print, and the line in it.
    pub fn line(&self) -> Option<(String, u32)> {
        let (file, line) = self.in_image()?.0.line(self.offset)?;
        Some((file.into(), line))
    }

    /// The functions that it is in: the inlined ones, innermost first, and then the symbol's own.
    /// Without debug information there is only that one, and where nothing is known, none.
    pub fn frames(&self) -> impl Iterator<Item = SourceFrame<'_>> {
        let image = self.in_image();
        // The kernel has names even if its file is not found.
        let symbol = image.is_none().then(|| self.symbol_and_offset()).flatten();
        let bare =
            symbol.map(|(it, _)| SourceFrame { symbol: Some(&it.name), ..Default::default() });
        image.into_iter().flat_map(|(image, offset)| image.frames(offset)).chain(bare)
    }

    /// That of the binary's file or, if that is not found, the recorded one.
    pub(crate) fn build_id(&self) -> Option<BuildId> {
        self.in_image().and_then(|it| it.0.build_id()).or(self.binary.as_ref()?.build_id())
    }

    /// If its binary is a file that was not found, where that was sought and the remedy.
    pub(crate) fn why_missing(&self) -> Option<String> {
        Some(self.binary.as_ref().filter(|it| !it.is_anonymous())?.image().err()?.to_string())
    }

    /// The image, and the offset in it.
    pub(crate) fn in_image(&self) -> Option<(&Image, u64)> {
        Some((self.binary.as_ref()?.image().ok()?, self.offset))
    }

    /// The binary's file name without its folder, safe to print.
    pub(crate) fn binary(&self) -> String {
        printable(file_name(self.file()))
    }

    /// The symbol, and how far into it the address is.
    pub(crate) fn symbol_and_offset(&self) -> Option<(&Symbol, u64)> {
        self.binary.as_ref()?.function(self.offset)
    }

    /// `function+0x10` or, where there is no symbol, the address in the binary, as `libc.so.6+0x27a40`.
    pub(crate) fn symbol_text(&self) -> String {
        match (self.symbol_and_offset(), self.in_image()) {
            (Some((symbol, offset)), _) => format!("{}+{offset:#x}", symbol.name()),
            (_, Some(_)) => {
                format!("{}+{:#x}", self.binary(), self.address().unwrap_or(self.offset))
            }
            (_, None) => UNKNOWN.into(),
        }
    }

    /// `file:line`.
    pub(crate) fn line_text(&self) -> String {
        self.line().map_or(UNKNOWN.into(), |(file, line)| format!("{file}:{line}"))
    }

    fn key(&self) -> (Option<*const Binary>, u64) {
        (self.binary.as_ref().map(Arc::as_ptr), self.offset)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}
