//! C's integers, as fields hold them and as a format's expressions compute with them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct IntType {
    /// In bytes: 1, 2, 4 or 8.
    pub size: usize,
    pub signed: bool,
}

/// A value within the range of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Int {
    pub value: i128,
    pub kind: IntType,
}

impl IntType {
    pub const BYTE: Self = Self { size: 1, signed: false };
    pub const INT: Self = Self { size: 4, signed: true };

    pub fn new(size: usize, signed: bool) -> Option<Self> {
        matches!(size, 1 | 2 | 4 | 8).then_some(Self { size, signed })
    }

    /// The type that words such as `unsigned long` or `__u16` name. A format does not define the
    /// kernel's other typedefs.
    pub fn named(words: &[&str], long_size: u8) -> Option<Self> {
        let long = usize::from(long_size);
        let count = |word| words.iter().filter(|w| **w == word).count();
        if words.iter().any(|word| word.contains('*')) {
            return Self::new(long, false);
        }
        let last = words.last()?.trim_start_matches('_');
        let (size, signed) = match last {
            "u8" | "uint8_t" | "bool" => (1, false),
            "u16" | "uint16_t" | "le16" | "be16" => (2, false),
            "u32" | "uint32_t" | "le32" | "be32" | "gfp_t" => (4, false),
            "u64" | "uint64_t" | "le64" | "be64" => (8, false),
            "s8" | "int8_t" | "char" => (1, true),
            "s16" | "int16_t" => (2, true),
            "s32" | "int32_t" | "pid_t" => (4, true),
            "s64" | "int64_t" | "loff_t" => (8, true),
            "size_t" => (long, false),
            "ssize_t" => (long, true),
            _ if count("short") > 0 => (2, true),
            _ if count("long") > 1 => (8, true),
            _ if count("long") > 0 => (long, true),
            "int" | "unsigned" | "signed" => (4, true),
            _ => return None,
        };
        Self::new(size, signed && count("unsigned") == 0)
    }

    /// Converts as a cast does.
    pub fn wrap(self, value: i128) -> Int {
        let spare = 128 - 8 * self.size;
        let value = match self.signed {
            true => value << spare >> spare,
            false => ((value as u128) << spare >> spare) as i128,
        };
        Int { value, kind: self }
    }

    /// The little-endian value that starts `bytes`.
    pub fn read(self, bytes: &[u8]) -> Option<Int> {
        let mut word = [0; 16];
        word[..self.size].copy_from_slice(bytes.get(..self.size)?);
        Some(self.wrap(i128::from_le_bytes(word)))
    }

    pub fn read_all(self, bytes: &[u8]) -> impl Iterator<Item = Int> {
        bytes.chunks(self.size).filter_map(move |b| self.read(b))
    }

    /// The type in which C computes with operands of these two types.
    pub fn common(self, other: Self) -> Self {
        let promoted = [self, other].map(|kind| if kind.size < 4 { Self::INT } else { kind });
        std::cmp::max_by_key(promoted[0], promoted[1], |kind| (kind.size, !kind.signed))
    }
}

impl Int {
    /// The value as an `unsigned long long`.
    pub fn bits(self) -> u64 {
        self.value as u64
    }

    pub fn truth(truth: bool) -> Self {
        IntType::INT.wrap(truth.into())
    }

    pub fn unary(self, operator: &str) -> Option<Self> {
        let kind = self.kind.common(self.kind);
        Some(match operator {
            "+" => kind.wrap(self.value),
            "-" => kind.wrap(-self.value),
            "~" => kind.wrap(!self.value),
            "!" => Self::truth(self.value == 0),
            _ => return None,
        })
    }

    /// `None` where C leaves the result undefined, as for a division by zero.
    pub fn binary(self, operator: &str, other: Self) -> Option<Self> {
        let kind = self.kind.common(other.kind);
        let (a, b) = (kind.wrap(self.value).value, kind.wrap(other.value).value);
        let shifted = self.kind.common(self.kind);
        let shift = || u32::try_from(other.value).ok().filter(|by| *by < 64);
        Some(match operator {
            "*" => kind.wrap(a.wrapping_mul(b)),
            "/" => kind.wrap(a.checked_div(b)?),
            "%" => kind.wrap(a.checked_rem(b)?),
            "+" => kind.wrap(a + b),
            "-" => kind.wrap(a - b),
            "&" => kind.wrap(a & b),
            "^" => kind.wrap(a ^ b),
            "|" => kind.wrap(a | b),
            "<<" => shifted.wrap(self.value << shift()?),
            ">>" => shifted.wrap(self.value >> shift()?),
            "<" => Self::truth(a < b),
            ">" => Self::truth(a > b),
            "<=" => Self::truth(a <= b),
            ">=" => Self::truth(a >= b),
            "==" => Self::truth(a == b),
            "!=" => Self::truth(a != b),
            "&&" => Self::truth(a != 0 && b != 0),
            "||" => Self::truth(a != 0 || b != 0),
            _ => return None,
        })
    }
}
