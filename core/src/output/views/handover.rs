//! Brings typed columns from the workers to their reader, in order.
//!
//! Outputs render bytes, which the flow layer puts in order. A worker leaves its columns here, and
//! renders only their key. So every view has columns, and they are never copied.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard};

use foldhash::HashMap;

use crate::output::table::Column;
use crate::parallel::lock;

type Key = [u8; 8];

#[derive(Debug, Default)]
pub struct Handover(Mutex<LeftColumns>);

#[derive(Debug, Default)]
struct LeftColumns {
    count: u64,
    columns: HashMap<Key, Vec<Column>>,
}

impl Handover {
    pub(super) fn leave(&self, columns: Vec<Column>, out: &mut Vec<u8>) {
        let mut waiting = self.lock();
        waiting.count += 1;
        let key = waiting.count.to_ne_bytes();
        waiting.columns.insert(key, columns);
        out.extend(key);
    }

    /// Takes what a view renders, and calls `visit` with the columns that it stands for.
    pub fn reader(&self, visit: impl FnMut(Vec<Column>) + Send) -> impl Write + Send {
        KeyReader { handover: self, visit }
    }

    fn lock(&self) -> MutexGuard<'_, LeftColumns> {
        lock(&self.0)
    }
}

struct KeyReader<'a, F> {
    handover: &'a Handover,
    visit: F,
}

impl<F: FnMut(Vec<Column>)> Write for KeyReader<'_, F> {
    fn write(&mut self, keys: &[u8]) -> io::Result<usize> {
        let columns =
            keys.first_chunk().and_then(|key: &Key| self.handover.lock().columns.remove(key));
        (self.visit)(columns.ok_or_else(|| io::Error::other("this view has no columns"))?);
        Ok(size_of::<Key>())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
