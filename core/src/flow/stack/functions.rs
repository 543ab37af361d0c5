//! Numbers for functions and for parts of their source, which all workers share.

use std::hash::Hash;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};

use crate::image::{Location, Name, UNKNOWN};
use crate::parallel::lock;

/// Workers number functions as they meet them, so no output may depend on the numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FunctionId(pub u32);

/// Stands for a list of [`SourceLine`]s, outermost first. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ScopeId(pub u32);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function {
    /// A symbol; `libc.so.6+0x27a40` if only its start is known; or else `[libc.so.6]`.
    pub name: String,
    pub binary: String,
    /// Whether this stands for its inlined copies.
    pub is_inlined: bool,
}

impl Function {
    /// The one that `location` is in, as far as its symbol says.
    pub fn at(location: &Location) -> Self {
        let binary = location.binary();
        let name = match location.function() {
            Some(name) => without_cold(name).into(),
            None => format!("[{}]", binary.trim_matches(['[', ']'])),
        };
        Self { name, binary, is_inlined: false }
    }
}

/// How finely a frame's place in the source is followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Functions,
    /// A scope lists the inlined functions.
    Inlined,
    /// A scope lists the frame's own function too, and has the line in each.
    Lines,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub function: FunctionId,
    pub line: Option<(String, u32)>,
}

/// What the numbers stand for.
#[derive(Clone, Default)]
pub struct Names {
    pub functions: Vec<Arc<Function>>,
    scopes: Vec<Arc<Vec<SourceLine>>>,
    symbols: HashSet<(FunctionId, String)>,
}

impl Names {
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    /// By function: whether a user means it by `wanted`.
    pub fn matching(&self, wanted: &str) -> Vec<bool> {
        let mut matches: Vec<_> = self.functions.iter().map(|it| it.name == wanted).collect();
        for (id, symbol) in &self.symbols {
            matches[id.0 as usize] |= Name::new(&**symbol).matches(wanted);
        }
        matches
    }

    pub fn scope(&self, id: ScopeId) -> &[SourceLine] {
        id.0.checked_sub(1).map_or(&[], |index| &self.scopes[index as usize])
    }
}

#[derive(Default)]
pub(super) struct Functions {
    pub detail: Detail,
    numbered: Mutex<Numbered>,
}

#[derive(Default)]
struct Numbered {
    names: Names,
    functions: HashMap<Arc<Function>, u32>,
    scopes: HashMap<Arc<Vec<SourceLine>>, u32>,
}

impl Functions {
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    pub fn names(&self) -> Names {
        lock(&self.numbered).names.clone()
    }

    pub fn get(&self, id: FunctionId) -> Arc<Function> {
        lock(&self.numbered).names.functions[id.0 as usize].clone()
    }

    pub fn id(&self, function: Function, symbol: Option<&str>) -> FunctionId {
        let Numbered { names, functions, .. } = &mut *lock(&self.numbered);
        let id = FunctionId(number(function, functions, &mut names.functions));
        names.symbols.extend(symbol.map(|symbol| (id, symbol.into())));
        id
    }

    /// The scope of the instruction at `location`, which is in `function`.
    pub fn scope(&self, location: &Location, function: FunctionId) -> ScopeId {
        let has_lines = self.detail == Detail::Lines;
        let frames = location.frames().filter(|it| it.is_inlined || has_lines && it.file.is_some());
        let lines = frames.map(|frame| SourceLine {
            function: match frame.is_inlined {
                true => {
                    let (name, binary) =
                        (frame.function().unwrap_or(UNKNOWN).into(), location.binary());
                    self.id(Function { name, binary, is_inlined: true }, frame.linkage_name())
                }
                false => function,
            },
            line: frame.file.filter(|_| has_lines).map(|file| (file.into(), frame.line)),
        });
        let mut lines: Vec<_> = lines.collect();
        if lines.is_empty() {
            return ScopeId::default();
        }
        if has_lines && location.frames().any(|it| !it.is_inlined && it.file.is_none()) {
            lines.push(SourceLine { function, line: None });
        }
        lines.reverse();
        let Numbered { names, scopes, .. } = &mut *lock(&self.numbered);
        ScopeId(number(lines, scopes, &mut names.scopes) + 1)
    }
}

fn number<T: Eq + Hash>(
    item: T,
    numbers: &mut HashMap<Arc<T>, u32>,
    list: &mut Vec<Arc<T>>,
) -> u32 {
    *numbers.entry(Arc::new(item)).or_insert_with_key(|item| {
        list.push(item.clone());
        list.len() as u32 - 1
    })
}

/// What a function's name says about how it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    /// It can return a second time.
    Setjmp,
    /// It goes to one of its callers, however far out.
    Unwinder,
    /// It stands for an indirect branch, against Spectre.
    Retpoline,
    /// It stands for a return, likewise.
    ReturnThunk,
}

/// How GCC, LLVM and Linux begin the names of thunks for indirect branches.
const RETPOLINES: [&str; 6] = [
    "__x86_indirect_",
    "__llvm_retpoline_",
    "__llvm_external_retpoline_",
    "__llvm_lvi_thunk_",
    "__llvm_slsblr_thunk_",
    "__call_indirect_x",
];

impl Role {
    #[inline]
    pub fn is_thunk(self) -> bool {
        matches!(self, Self::Retpoline | Self::ReturnThunk)
    }

    pub fn of(name: &str) -> Self {
        if name.ends_with("setjmp") {
            Self::Setjmp
        } else if name.contains("longjmp") || name.starts_with("_Unwind_") {
            Self::Unwinder
        } else if RETPOLINES.iter().any(|start| name.starts_with(start)) {
            Self::Retpoline
        } else if name.ends_with("_return_thunk")
            || name.starts_with("srso_") && name.ends_with("_safe_ret")
            || name == "__x86_return_skl"
        {
            Self::ReturnThunk
        } else {
            Self::Plain
        }
    }
}

/// Compilers move the rare paths of `f` to `f.cold`, which runs in the same frame.
pub(super) fn without_cold(name: &str) -> &str {
    let split = name.split_once(" [clone .cold").or_else(|| {
        let is_number = |rest: &str| rest.chars().all(|it| it == '.' || it.is_ascii_digit());
        name.rsplit_once(".cold").filter(|(_, rest)| is_number(rest))
    });
    split.map_or(name, |(hot, _)| hot)
}

#[cfg(test)]
mod tests {
    #[test]
    fn cold_parts_belong_to_their_function() {
        for (name, hot) in [
            ("parse.cold", "parse"),
            ("parse.cold.12", "parse"),
            ("parse(int) [clone .cold]", "parse(int)"),
            ("Cache.coldStart", "Cache.coldStart"),
        ] {
            assert_eq!(super::without_cold(name), hot);
        }
    }
}
