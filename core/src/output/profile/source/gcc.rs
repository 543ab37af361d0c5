//! GCC's `.afdo` file, in version 2.

use auxtrace_isa::Kind;
use foldhash::HashMap;

use super::samples::{Dialect, FunctionSamples, LineOffset, SampleProfile};
use crate::image::SourceFrame;

const MAGIC: u32 = u32::from_be_bytes(*b"gcda");
const VERSION: u32 = 2;
const NAMES: u32 = 0xaa00_0000;
const FUNCTIONS: u32 = 0xac00_0000;
const MODULES: u32 = 0xae00_0000;
/// The kind of histogram that holds the targets of an indirect call. GCC ignores the number.
const INDIRECT_CALL: u32 = 7;

pub const DIALECT: Dialect = Dialect {
    discriminator: |whole| (whole & 0xffff, 1),
    name,
    // GCC takes any target on a line for that of the line's indirect call.
    lists_target: |kind| matches!(kind, Kind::IndirectCall | Kind::IndirectJump),
};

/// GCC looks for a call's target by its symbol, which it leaves out of a static function's DWARF.
fn name<'a>(frame: &SourceFrame<'a>) -> Option<&'a str> {
    let declared = frame.declared()?.linkage();
    let symbol = frame.name()?.linkage();
    let name =
        if symbol.starts_with("_Z") && !declared.starts_with("_Z") { symbol } else { declared };
    name.split('.').next()
}

pub fn write(profile: &SampleProfile) -> Vec<u8> {
    let mut functions = AfdoWriter::default();
    // GCC takes index 0 for no name.
    functions.index("");
    functions.word(profile.len() as u32);
    for (name, function) in profile {
        functions.count(function.entries);
        functions.function(name, function);
    }
    let mut names = AfdoWriter::default();
    names.word(functions.names.len() as u32);
    for name in &functions.names {
        names.word(name.len() as u32 + 1);
        names.bytes.extend(name.bytes().chain([0]));
    }
    let mut file = AfdoWriter::default();
    [MAGIC, VERSION, 0].into_iter().for_each(|word| file.word(word));
    for (tag, bytes) in [(NAMES, names.bytes), (FUNCTIONS, functions.bytes), (MODULES, vec![0; 4])]
    {
        file.word(tag);
        file.word(bytes.len() as u32);
        file.bytes.extend(bytes);
    }
    file.bytes
}

#[derive(Default)]
struct AfdoWriter<'a> {
    bytes: Vec<u8>,
    names: Vec<&'a str>,
    indices: HashMap<&'a str, u32>,
}

impl<'a> AfdoWriter<'a> {
    fn word(&mut self, word: u32) {
        self.bytes.extend(word.to_le_bytes());
    }

    /// GCC's counts are signed.
    fn count(&mut self, count: u64) {
        self.bytes.extend(count.min(i64::MAX as u64).to_le_bytes());
    }

    fn index(&mut self, name: &'a str) -> u32 {
        *self.indices.entry(name).or_insert_with(|| {
            self.names.push(name);
            self.names.len() as u32 - 1
        })
    }

    fn offset(&mut self, LineOffset { offset, discriminator }: LineOffset) {
        self.word(u32::from(offset) << 16 | discriminator);
    }

    fn function(&mut self, name: &'a str, function: &FunctionSamples<'a>) {
        let sizes = [function.lines.len() as u32, function.inlined.len() as u32];
        [self.index(name)].into_iter().chain(sizes).for_each(|word| self.word(word));
        // GCC 12 drops discriminators and keeps a line's last count, so that must be the greatest.
        let mut lines: Vec<_> = function.lines.iter().collect();
        lines.sort_by_key(|(it, line)| (it.offset, line.count));
        for (&offset, line) in lines {
            self.offset(offset);
            self.word(line.targets.len() as u32);
            self.count(line.count);
            for (target, &count) in &line.targets {
                self.word(INDIRECT_CALL);
                let index = self.index(target);
                self.count(index.into());
                self.count(count);
            }
        }
        for (&(offset, name), callee) in &function.inlined {
            self.offset(offset);
            self.function(name, callee);
        }
    }
}
