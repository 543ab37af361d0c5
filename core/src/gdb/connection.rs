//! The framing of GDB's remote protocol.

use std::io::{self, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread;

/// The longest packet that GDB is asked to send or expect.
pub const PACKET_SIZE: usize = 0x4000;
const CTRL_C: u8 = 3;

/// A pipe loses nothing, so checksums are not checked and no packet is sent twice.
pub struct Connection<'a> {
    requests: Receiver<String>,
    interrupt: Arc<AtomicBool>,
    output: &'a mut dyn Write,
    pub acknowledges: bool,
}

impl<'a> Connection<'a> {
    /// A thread reads `input` to its end, since Ctrl-C arrives while a request is being served.
    pub fn new(input: Box<dyn Read + Send>, output: &'a mut dyn Write) -> io::Result<Self> {
        let (sender, requests) = mpsc::channel();
        let interrupt = Arc::new(AtomicBool::new(false));
        let is_interrupted = interrupt.clone();
        thread::Builder::new().spawn(move || {
            let mut bytes = BufReader::new(input).bytes().map_while(Result::ok);
            while let Some(byte) = bytes.next() {
                if byte == CTRL_C {
                    is_interrupted.store(true, Ordering::Relaxed);
                } else if byte == b'$' {
                    let body = bytes.by_ref().take(PACKET_SIZE).take_while(|&byte| byte != b'#');
                    if sender.send(body.map(char::from).collect()).is_err() {
                        break;
                    }
                }
            }
            is_interrupted.store(true, Ordering::Relaxed);
        })?;
        Ok(Self { requests, interrupt, output, acknowledges: true })
    }

    /// The next request, unless GDB has left.
    pub fn receive(&mut self) -> io::Result<Option<String>> {
        let request = self.requests.recv().ok();
        if request.is_some() && self.acknowledges {
            self.output.write_all(b"+")?;
        }
        Ok(request)
    }

    /// Whether Ctrl-C has come since the last call.
    pub fn take_interrupt(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed) && self.interrupt.swap(false, Ordering::Relaxed)
    }

    pub fn send(&mut self, body: impl AsRef<[u8]>) -> io::Result<()> {
        let mut packet = vec![b'$'];
        for &byte in body.as_ref() {
            match byte {
                b'$' | b'#' | b'}' | b'*' => packet.extend([b'}', byte ^ 0x20]),
                _ => packet.push(byte),
            }
        }
        let checksum = packet[1..].iter().fold(0, |sum: u8, &byte| sum.wrapping_add(byte));
        write!(packet, "#{checksum:02x}")?;
        self.output.write_all(&packet)?;
        self.output.flush()
    }

    /// Shows a line to GDB's user, who must be waiting for the program to stop.
    pub fn print(&mut self, line: &str) -> io::Result<()> {
        self.send(format!("O{}", hex::encode(format!("{line}\n"))))
    }
}

/// `text` as an XML attribute's value.
pub fn xml_text(text: &str) -> String {
    let escape = |character| match character {
        '<' | '>' | '&' | '"' | '\'' | '\t' | '\n' | '\r' => format!("&#{};", character as u32),
        // XML has no way to write these.
        '\0'..' ' | '\u{fffe}' | '\u{ffff}' => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    };
    text.chars().map(escape).collect()
}
