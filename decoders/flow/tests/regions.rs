//! An instruction is read from every region that it lies in.

use auxtrace_flow::{Code, CodeReader, Isa, Kind, Reason, Space, Visit};

const AT: u64 = 0x1000;

/// Two plain instructions, and then a call to `AT + 0x40`.
const PROGRAMS: [(Isa, [&[u8]; 3]); 4] = [
    (Isa::X86_64, [&[0x0f, 0x1f, 0x44, 0, 0], &[0x55], &[0xe8, 0x35, 0, 0, 0]]),
    (Isa::A64, [&[0x1f, 0x20, 3, 0xd5], &[0x1f, 0x20, 3, 0xd5], &[0x0e, 0, 0, 0x94]]),
    (Isa::A32, [&[0, 0xf0, 0x20, 0xe3], &[0, 0xf0, 0x20, 0xe3], &[0x0c, 0, 0, 0xeb]]),
    (Isa::T32, [&[0xaf, 0xf3, 0, 0x80], &[0, 0xbf], &[0, 0xf0, 0x1b, 0xf8]]),
];

/// The bytes of the instructions up to the first branch, and its target.
type Listing = (Vec<Vec<u8>>, u64);

fn read(memory: &Vec<(u64, Code)>, isa: Isa) -> Result<Listing, (Reason, u64)> {
    let (reader, mut start, mut listed) = (CodeReader::new(memory), AT, Vec::new());
    loop {
        let block = reader.block(Space(0), isa, start);
        let block = block.map_err(|cause| (cause.reason, cause.address.unwrap()))?;
        let (last, end, kind) = (block.last(start), block.end(start), block.kind());
        let instructions = block.instructions();
        let visit = Visit { start, last, end, instructions, isa, kind, taken: false, target: None };
        listed.extend(reader.instructions(Space(0), &visit).map(|(_, bytes)| bytes.to_vec()));
        if kind == Kind::Call {
            return Ok((listed, block.target(start, isa)));
        }
        start = end;
    }
}

#[test]
fn a_patch_of_any_bytes_hides_what_lies_under_it() {
    for (isa, program) in PROGRAMS {
        let (whole, wanted) = (program.concat(), program.map(Vec::from).to_vec());
        for (start, end) in (0..=whole.len()).flat_map(|end| (0..end).map(move |at| (at, end))) {
            for stale in [0, 0x06, 0x90, 0xff] {
                let mut under = whole.clone();
                under[start..end].fill(stale);
                let patch = (AT + start as u64, Code::new(whole[start..end].to_vec()));
                let got = read(&vec![patch, (AT, Code::new(under))], isa);
                assert_eq!(got, Ok((wanted.clone(), AT + 0x40)), "{isa:?} {start}..{end}");
            }
        }
    }
}

#[test]
fn every_byte_can_be_a_region_and_none_can_be_missing() {
    for (isa, program) in PROGRAMS {
        let bytes = (AT..).zip(program.concat());
        let mut memory: Vec<_> = bytes.map(|(at, byte)| (at, Code::new(vec![byte]))).collect();
        assert_eq!(read(&memory, isa), Ok((program.map(Vec::from).to_vec(), AT + 0x40)));
        memory.pop();
        let call = AT + program[..2].concat().len() as u64;
        assert_eq!(read(&memory, isa), Err((Reason::MissingCode, call)), "{isa:?}");
    }
}
