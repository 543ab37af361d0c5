//! Fields in and out of byte strings.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

/// Reads fields off the front of a slice. A read past its end gives `None`.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn get<T: FromBytes>(&mut self) -> Option<T> {
        let (value, rest) = T::read_from_prefix(self.0).ok()?;
        self.0 = rest;
        Some(value)
    }

    /// A field that is there only if `present`, and otherwise zero.
    pub fn get_if<T: FromBytes>(&mut self, present: bool) -> Option<T> {
        if present { self.get() } else { Some(T::new_zeroed()) }
    }

    pub fn bytes(&mut self, count: impl TryInto<usize>) -> Option<&'a [u8]> {
        self.0.split_off(..count.try_into().ok()?)
    }

    pub fn array<T>(&mut self, count: impl TryInto<usize>) -> Option<&'a [T]>
    where
        T: FromBytes + Immutable + KnownLayout + Unaligned,
    {
        let size = count.try_into().ok()?.checked_mul(size_of::<T>())?;
        <[T]>::ref_from_bytes(self.bytes(size)?).ok()
    }

    /// Everything up to the first NUL, or to the end.
    pub fn name(&self) -> &'a [u8] {
        &self.0[..memchr::memchr(0, self.0).unwrap_or(self.0.len())]
    }

    /// A string as feature sections hold it: a length, then padded text.
    pub fn counted_string(&mut self) -> Option<String> {
        let size: u32 = self.get()?;
        Some(String::from_utf8_lossy(Fields(self.bytes(size)?).name()).into_owned())
    }
}

/// The mirror of [`Fields`].
pub(super) trait Put {
    fn put(&mut self, value: impl IntoBytes + Immutable);
    fn put_if(&mut self, present: bool, value: impl IntoBytes + Immutable);
    /// `name`, then one to eight NULs, up to a multiple of eight bytes.
    fn put_name(&mut self, name: &[u8]);
    fn put_counted_string(&mut self, text: &str);
}

impl Put for Vec<u8> {
    #[inline]
    fn put(&mut self, value: impl IntoBytes + Immutable) {
        self.extend_from_slice(value.as_bytes());
    }

    #[inline]
    fn put_if(&mut self, present: bool, value: impl IntoBytes + Immutable) {
        if present {
            self.put(value);
        }
    }

    fn put_name(&mut self, name: &[u8]) {
        self.extend_from_slice(name);
        self.extend_from_slice(&[0; 8][name.len() % 8..]);
    }

    fn put_counted_string(&mut self, text: &str) {
        self.put((text.len() + 1).next_multiple_of(8) as u32);
        self.put_name(text.as_bytes());
    }
}

/// Reads a structure that has grown over time: missing fields are zero, unknown ones ignored.
pub(super) fn read_extensible<T: FromBytes + IntoBytes>(bytes: &[u8]) -> T {
    let mut value = T::new_zeroed();
    let known = bytes.len().min(size_of::<T>());
    value.as_mut_bytes()[..known].copy_from_slice(&bytes[..known]);
    value
}
