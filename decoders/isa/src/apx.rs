//! Intel APX, which iced does not know: the REX2 prefix, and EVEX with its new bits and maps.

use crate::{Error, Instruction, Kind};

const MAX_SIZE: usize = 15;
const REX2: u8 = 0xd5;
const EVEX: u8 = 0x62;

/// The instruction that `code` starts with, if it has one of those prefixes. `legacy` decodes
/// 64-bit code that has neither.
#[cold]
pub fn decode(
    code: &[u8],
    legacy: impl FnOnce(&[u8]) -> Result<Instruction, Error>,
) -> Option<Result<Instruction, Error>> {
    let start = code.iter().take(MAX_SIZE).take_while(|&&byte| is_prefix(byte)).count();
    let (prefixes, rest) = code.split_at(start);
    let decoded = match *rest.first()? {
        REX2 => rex2(prefixes, &rest[1..], legacy),
        EVEX => evex(&rest[1..]).map(|size| (start + 1 + size, Kind::Plain)),
        _ => return None,
    };
    Some(decoded.and_then(|(size, kind)| match size {
        _ if size > MAX_SIZE => Err(Error::Invalid),
        _ if size > code.len() => Err(Error::Truncated),
        _ => Ok(Instruction { size: size as u8, kind, ..Instruction::default() }),
    }))
}

fn is_prefix(byte: u8) -> bool {
    matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3)
}

/// REX2 is a REX prefix with more register bits, and a bit that stands for the escape 0x0f.
fn rex2(
    prefixes: &[u8],
    code: &[u8],
    legacy: impl FnOnce(&[u8]) -> Result<Instruction, Error>,
) -> Result<(usize, Kind), Error> {
    let &[payload, opcode, ..] = code else { return Err(Error::Truncated) };
    let (escaped, wide) = (payload & 0x80 != 0, payload & 8 != 0);
    match (escaped, opcode) {
        // JMPABS holds its target, but is traced with a TIP.
        (false, 0xa1) if !wide => return Ok((prefixes.len() + 11, Kind::IndirectJump)),
        // The reserved rows, which have every direct branch; and further prefixes and escapes.
        (false, 0x40..=0x4f | 0x70..=0x7f | 0xa0..=0xaf | 0xe0..=0xef)
        | (false, 0x0f | 0xc4 | 0xc5 | EVEX | REX2)
        | (true, 0x30..=0x3f | 0x80..=0x8f) => return Err(Error::Invalid),
        (false, _) if is_prefix(opcode) => return Err(Error::Invalid),
        _ => {}
    }
    let rex = &[0x40 | payload & 0xf, 0x0f][..1 + usize::from(escaped)];
    let same = legacy(&[prefixes, rex, &code[1..code.len().min(MAX_SIZE + 1)]].concat())?;
    Ok((usize::from(same.size) + 2 - rex.len(), same.kind))
}

/// The size of what follows EVEX's first byte. None of these instructions branches.
fn evex(code: &[u8]) -> Result<usize, Error> {
    let &[p0, p1, _, opcode, modrm, ..] = code else { return Err(Error::Truncated) };
    // An operand of 16 bits has the prefix 0x66, and W clear.
    let full = if p1 & 0x83 == 1 { 2 } else { 4 };
    let is_test = modrm >> 3 & 7 < 2;
    let immediate = match (p0 & 7, opcode) {
        (0, _) => return Err(Error::Invalid),
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        (4, 0x24 | 0x2c | 0x6b | 0x80 | 0x83 | 0xc0 | 0xc1) => 1,
        (4, 0x69 | 0x81) => full,
        (4, 0xf6) if is_test => 1,
        (4, 0xf7) if is_test => full,
        (7, _) => 4,
        _ => 0,
    };
    let (mode, has_sib) = (modrm >> 6, modrm >> 6 != 3 && modrm & 7 == 4);
    let base = if has_sib { *code.get(5).ok_or(Error::Truncated)? } else { modrm } & 7;
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    Ok(5 + usize::from(has_sib) + displacement + immediate)
}
