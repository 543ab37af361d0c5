//! Entries can share a name or a list, so a small file can stand for any amount of them.

/// How many more bytes may be read out of a file. Compilers' files need a small part of it.
#[derive(Clone, Copy, Default)]
pub(super) struct Budget(usize);

impl Budget {
    pub fn for_size(bytes: usize) -> Self {
        Self(bytes.saturating_mul(16).saturating_add(1 << 20))
    }

    /// False once it has run out.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.0 = self.0.saturating_sub(bytes);
        !self.is_spent()
    }

    pub fn is_spent(self) -> bool {
        self.0 == 0
    }
}
