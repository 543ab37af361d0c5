//! x86: lengths from iced, kinds as in the Intel manual's table of change-of-flow instructions.

use iced_x86::{Code, DecoderError, DecoderOptions, Mnemonic, OpKind};

use crate::{Error, Instruction, Isa, Kind, apx};

pub struct Decoder<'a> {
    iced: iced_x86::Decoder<'a>,
    code: &'a [u8],
}

impl<'a> Decoder<'a> {
    #[inline]
    pub fn new(isa: Isa, code: &'a [u8]) -> Option<Self> {
        let bits = match isa {
            Isa::X86_64 => 64,
            Isa::X86_32 => 32,
            Isa::X86_16 => 16,
            Isa::A64 | Isa::A32 | Isa::T32 => return None,
        };
        Some(Self::of_width(bits, code))
    }

    fn of_width(bits: u32, code: &'a [u8]) -> Self {
        Self { iced: iced_x86::Decoder::new(bits, code, DecoderOptions::NONE), code }
    }

    pub fn decode(&mut self) -> Result<Instruction, Error> {
        let start = self.iced.position();
        self.legacy().or_else(|error| {
            let legacy = |code: &[u8]| Decoder::of_width(64, code).legacy();
            let apx = (self.iced.bitness() == 64).then(|| apx::decode(&self.code[start..], legacy));
            let instruction = apx.flatten().ok_or(error)??;
            let end = start + usize::from(instruction.size);
            self.iced.set_position(end).map_err(|_| Error::Truncated)?;
            Ok(instruction)
        })
    }

    /// All but APX.
    fn legacy(&mut self) -> Result<Instruction, Error> {
        let decoded = self.iced.decode();
        match self.iced.last_error() {
            DecoderError::None => {}
            DecoderError::NoMoreBytes => return Err(Error::Truncated),
            _ => return Err(Error::Invalid),
        }
        let (kind, conditional) = classify(&decoded);
        let size = decoded.len() as u8;
        let jump = decoded.near_branch_target().wrapping_sub(decoded.next_ip());
        // The segment base is not traced, so a narrow branch is taken not to wrap in its segment.
        let jump = match decoded.op0_kind() {
            OpKind::NearBranch16 => i64::from(jump as i16),
            OpKind::NearBranch32 => i64::from(jump as i32),
            _ => jump as i64,
        };
        let displacement = if kind.is_direct() { jump + i64::from(size) } else { 0 };
        Ok(Instruction { size, kind, conditional, exchanges: false, displacement })
    }
}

fn classify(decoded: &iced_x86::Instruction) -> (Kind, bool) {
    use Mnemonic::*;
    let direct = matches!(
        decoded.op0_kind(),
        OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64
    );
    let kind = match decoded.mnemonic() {
        // XBEGIN names its abort handler, but does not branch to it.
        Xbegin => Kind::Plain,
        Jmp if direct => Kind::Jump,
        Call if direct => Kind::Call,
        _ if direct => return (Kind::Jump, true),
        Jmp => match decoded.code() {
            Code::Jmp_rm16 | Code::Jmp_rm32 | Code::Jmp_rm64 => Kind::IndirectJump,
            _ => Kind::FarJump,
        },
        Call => match decoded.code() {
            Code::Call_rm16 | Code::Call_rm32 | Code::Call_rm64 => Kind::IndirectCall,
            _ => Kind::FarCall,
        },
        Ret => Kind::Return,
        Syscall | Sysenter | Int | Int1 | Int3 => Kind::FarCall,
        Retf | Iret | Iretd | Iretq | Uiret | Erets | Eretu | Rsm => Kind::FarReturn,
        Sysret | Sysretq | Sysexit | Sysexitq => Kind::FarReturn,
        Vmlaunch | Vmresume => Kind::FarJump,
        _ => Kind::Plain,
    };
    (kind, false)
}
