//! Writes what a trace port would carry while `testdata/board/firmware.elf` runs into its fault:
//! ETMv4 with cycle counts and timestamps under trace id 2, and the ITM under id 1.
//!
//!     cargo run --example board -- firmware.elf trace.bin

use auxtrace_synth::etm::Formatter;
use object::{Object, ObjectSymbol};

const ITM: u8 = 1;
const ETM: u8 = 2;
const HARD_FAULT: u8 = 3;
const IRQ3: u8 = 19;

/// The timestamp counts cycles.
struct Board {
    port: Formatter,
    now: u64,
    /// When the ITM last sent a local timestamp.
    itm_time: u64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, elf, out] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: board FIRMWARE OUT".into());
    };
    let elf = std::fs::read(elf)?;
    let elf = object::File::parse(&*elf)?;
    let at = |name| elf.symbol_by_name(name).expect(name).address() as u32 & !1;
    let (main, read_sensor, uart_handler) = (at("main"), at("read_sensor"), at("uart_handler"));

    let mut board = Board::starting_at(main);
    for (round, reading) in [512, 519, 530].into_iter().enumerate() {
        board.branch(2, None);
        if round > 0 {
            board.exception(IRQ3, read_sensor + 4, uart_handler);
            board.branch(5, None);
        }
        if round == 2 {
            board.exception(HARD_FAULT, at("parse_command") + 6, at("hard_fault_handler"));
            (0..3).for_each(|_| board.branch(2, None));
            break;
        } else if round == 1 {
            board.branch(7, Some(uart_handler + 6));
            board.exception_return(IRQ3, read_sensor + 4);
        }
        board.branch(40, Some(main + 4));
        board.branch(2, None);
        board.itm(&[&[1 << 3 | 3][..], &u32::to_le_bytes(reading)].concat());
        board.branch(5, Some(main + 8));
        board.branch(2, None);
    }
    Ok(std::fs::write(out, board.port.take())?)
}

impl Board {
    fn starting_at(start: u32) -> Self {
        let mut board = Self { port: Formatter::new(None), now: 1000, itm_time: 1000 };
        // A sync packet, and the upper bits of the time.
        board.port.write(ITM, &[0, 0, 0, 0, 0, 0x80, 0xb4, 0x80, 0x80, 0x80, 0]);
        // A-Sync; Trace Info, with cycle counting; Trace On; a context; the address.
        board.port.write(ETM, &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 1, 1, 1, 4, 0x81, 0]);
        board.port.write(ETM, &address(start));
        board.pass(0);
        board
    }

    /// A Cycle Count and a Timestamp.
    fn pass(&mut self, cycles: u8) {
        self.now += u64::from(cycles);
        self.port.write(ETM, &[&[0x0e, cycles, 0x02][..], &continued(self.now, 8)].concat());
    }

    /// The next branch is taken, after some cycles. An indirect one has a target.
    fn branch(&mut self, cycles: u8, target: Option<u32>) {
        self.port.write(ETM, &[0xf7]);
        target.into_iter().for_each(|target| self.port.write(ETM, &address(target)));
        self.pass(cycles);
    }

    fn exception(&mut self, number: u8, before: u32, handler: u32) {
        self.port.write(
            ETM,
            &[&[0x06, number << 1 | 1][..], &address(before), &address(handler)].concat(),
        );
        self.pass(12);
        self.itm(&[0x0e, number, 0x10]);
    }

    fn exception_return(&mut self, number: u8, to: u32) {
        self.port.write(ETM, &[&[0xf7, 0x07][..], &address(to)].concat());
        self.pass(12);
        self.itm(&[0x0e, number, 0x20]);
    }

    /// A packet, between a global timestamp and a local one.
    fn itm(&mut self, packet: &[u8]) {
        let since = self.now - std::mem::replace(&mut self.itm_time, self.now);
        let (global, local) = (continued(self.now, 4), continued(since, 2));
        self.port.write(ITM, &[&[0x94], &global[..], packet, &[0xc0], &local].concat());
    }
}

/// ETMv4's Long Address, in T32.
fn address(to: u32) -> [u8; 5] {
    let [low, second, third, fourth] = to.to_le_bytes();
    [0x9b, low >> 1, second, third, fourth]
}

/// Seven bits in each of `size` bytes, whose top bits say whether another follows.
fn continued(value: u64, size: u32) -> Vec<u8> {
    (0..size).map(|at| (value >> (7 * at)) as u8 & 0x7f | u8::from(at + 1 < size) << 7).collect()
}
