//! The names that architectures give their exceptions.

use std::fmt::{self, Display, Formatter};

/// It displays as one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExceptionName {
    Fixed(&'static str),
    /// An external interrupt of a Cortex-M.
    Irq(u16),
}

impl ExceptionName {
    /// The entry for `number` in a table whose reserved entries are empty.
    pub fn in_table(names: &[&'static str], number: u16) -> Option<Self> {
        names.get(usize::from(number)).copied().filter(|name| !name.is_empty()).map(Self::Fixed)
    }
}

impl Display for ExceptionName {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Fixed(name) => f.write_str(name),
            Self::Irq(number) => write!(f, "IRQ{number}"),
        }
    }
}
