//! Packets as text.

use std::fmt::{Display, Formatter, Result, Write};

use super::{Ip, Packet};

/// What a CFE packet's type is called.
pub fn control_event_name(kind: u8) -> &'static str {
    match kind {
        1 => "INTR",
        2 => "IRET",
        3 => "SMI",
        4 => "RSM",
        5 => "SIPI",
        6 => "INIT",
        7 => "VMENTRY",
        8 => "VMEXIT",
        9 => "VMEXIT_INTR",
        10 => "SHUTDOWN",
        12 => "UINTR",
        13 => "UIRET",
        14 => "SWINTR",
        15 => "SYSCALL",
        _ => "RESERVED",
    }
}

/// Dots stand for the digits that come from the last IP.
impl Display for Ip {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self {
            Ip::Suppressed => f.write_str("suppressed"),
            Ip::Update { value, bytes } => {
                write!(f, "..{value:0digits$x}", digits = 2 * usize::from(bytes))
            }
            Ip::Full(address) => write!(f, "{address:x}"),
        }
    }
}

impl Display for Packet {
    fn fmt(&self, f: &mut Formatter) -> Result {
        use Packet::*;
        let flag = |set, text| if set { text } else { "" };
        match *self {
            Pad => f.write_str("PAD"),
            Psb => f.write_str("PSB"),
            PsbEnd => f.write_str("PSBEND"),
            Tnt(mut outcomes) => {
                f.write_str("TNT ")?;
                std::iter::from_fn(|| outcomes.pop())
                    .try_for_each(|taken| f.write_char(if taken { 'T' } else { 'N' }))
            }
            Tip(ip) => write!(f, "TIP {ip}"),
            TipPge(ip) => write!(f, "TIP.PGE {ip}"),
            TipPgd(ip) => write!(f, "TIP.PGD {ip}"),
            Fup(ip) => write!(f, "FUP {ip}"),
            ModeExec { isa, interrupts } => {
                write!(f, "MODE.Exec {}-bit{}", isa.bits(), flag(interrupts, " IF"))
            }
            ModeTsx { abort: true, .. } => f.write_str("MODE.TSX abort"),
            ModeTsx { in_transaction, .. } => {
                write!(f, "MODE.TSX InTX={}", u8::from(in_transaction))
            }
            Pip { cr3, non_root } => write!(f, "PIP {cr3:x}{}", flag(non_root, " NR")),
            Vmcs(address) => write!(f, "VMCS {address:x}"),
            Ovf => f.write_str("OVF"),
            TraceStop => f.write_str("TraceStop"),
            Tsc(ticks) => write!(f, "TSC {ticks}"),
            Tma { ctc, fast_counter } => write!(f, "TMA CTC={ctc} FC={fast_counter}"),
            CorruptTma => f.write_str("TMA corrupt (SKZ84)"),
            Mtc(ctc) => write!(f, "MTC {ctc}"),
            Cyc(cycles) => write!(f, "CYC {cycles}"),
            Cbr(ratio) => write!(f, "CBR {ratio}"),
            Ptw { value, fup } => write!(f, "PTW {value:#x}{}", flag(fup, " IP")),
            Exstop { fup } => write!(f, "EXSTOP{}", flag(fup, " IP")),
            Mwait { hints, extensions } => write!(f, "MWAIT hints={hints:#x} EXT={extensions}"),
            Pwre { state, sub_state, hardware } => {
                write!(f, "PWRE C{state}.{sub_state}{}", flag(hardware, " HW"))
            }
            Pwrx { last_state: last, deepest_state: deepest, wake_reason: reason } => {
                write!(f, "PWRX last=C{last} deepest=C{deepest} wake={reason:#x}")
            }
            Mnt(payload) => write!(f, "MNT {payload:#x}"),
            Bbp { kind, item_size } => write!(f, "BBP type={kind} size={item_size}"),
            Bip { id, value } => write!(f, "BIP id={id} {value:#x}"),
            Bep { fup } => write!(f, "BEP{}", flag(fup, " IP")),
            Cfe { kind, vector, fup } => {
                let name = control_event_name(kind);
                write!(f, "CFE {name} vector={vector}{}", flag(fup, " IP"))
            }
            Evd { kind, value } => write!(f, "EVD type={kind} {value:#x}"),
            Trig { triggers, instructions, fup } => {
                write!(f, "TRIG {triggers:#x}{}", flag(fup, " IP"))?;
                instructions.map_or(Ok(()), |count| write!(f, " ICNT={count}"))
            }
        }
    }
}
