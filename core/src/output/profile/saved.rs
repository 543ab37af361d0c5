//! Counts as a file. `docs/profiles.md` defines it, and every version must stay readable.

use super::Counts;
use super::counted::{CountTable, Counted, Identity};
use crate::capture::SAVED_COUNTS as MAGIC;
use crate::output::summary::Health;

const VERSION: u64 = 2;

const PROGRAM: u64 = 1;
const CHECKSUM: u64 = 2;
const UNVERIFIED: u64 = 4;
const TRACES: u64 = 8;

/// Why saved counts cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// They were cut short or changed, or are no saved counts at all.
    #[error("the saved counts are damaged or cut short; copy them again")]
    Damaged,
    /// They are in this version of the format, which is of a later release.
    #[error(
        "the saved counts are in version {0} of the format, and this release reads up to version \
         {VERSION}; use a later release"
    )]
    Later(u64),
}

/// Some `binaries` of `counts`.
pub fn write(counts: &Counts, binaries: &[&Counted]) -> Vec<u8> {
    let mut out = CountsWriter(MAGIC.into());
    out.number(VERSION);
    out.health(&counts.health);
    for binary in binaries {
        let (kind, id) = match &binary.identity {
            Identity::BuildId(id) => (0, id),
            Identity::Checksum(id) => (CHECKSUM, id),
        };
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags = flag(PROGRAM, binary.is_program) | flag(UNVERIFIED, binary.is_unverified);
        out.number(kind | flags | flag(TRACES, !counts.lacks_traces));
        out.bytes(id);
        out.bytes(binary.path.as_bytes());
        for table in [&binary.ranges, &binary.branches] {
            out.table(table, <[u64; 2]>::from);
        }
        for table in [&binary.exits, &binary.entries] {
            out.table(table, |address| [address]);
        }
        if !counts.lacks_traces {
            out.table(&binary.traces, |trace| trace);
        }
    }
    let crc = crc32fast::hash(&out.0);
    out.0.extend(crc.to_le_bytes());
    out.0
}

pub fn read(file: &[u8]) -> Result<Counts, Unreadable> {
    let (body, crc) = file.split_last_chunk().ok_or(Unreadable::Damaged)?;
    let mut input = CountsReader(body.strip_prefix(MAGIC).ok_or(Unreadable::Damaged)?);
    let (health, flags) = match input.number() {
        Some(version) if version > VERSION => return Err(Unreadable::Later(version)),
        _ if crc32fast::hash(body).to_le_bytes() != *crc => return Err(Unreadable::Damaged),
        Some(1) => (Health::unknown(file), PROGRAM | CHECKSUM),
        Some(2) => {
            (input.health().ok_or(Unreadable::Damaged)?, PROGRAM | CHECKSUM | UNVERIFIED | TRACES)
        }
        _ => return Err(Unreadable::Damaged),
    };
    let binaries = std::iter::from_fn(|| (!input.0.is_empty()).then(|| input.binary(flags)));
    let binaries: Vec<_> = binaries.collect::<Option<_>>().ok_or(Unreadable::Damaged)?;
    if !binaries.is_sorted_by(|a, b| a.0.identity < b.0.identity) {
        return Err(Unreadable::Damaged);
    }
    let lacks_traces = binaries.iter().any(|(_, has_traces)| !has_traces);
    let binaries = binaries.into_iter().map(|(it, _)| (it.identity.clone(), it)).collect();
    Ok(Counts { binaries, health, lacks_traces, ..Counts::default() })
}

struct CountsWriter(Vec<u8>);

impl CountsWriter {
    fn number(&mut self, number: u64) {
        leb128::write::unsigned(&mut self.0, number).expect("a vector takes any bytes");
    }

    fn difference(&mut self, from: u64, to: u64) {
        let difference = to.wrapping_sub(from).cast_signed();
        leb128::write::signed(&mut self.0, difference).expect("a vector takes any bytes");
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.0.extend(bytes);
    }

    fn health(&mut self, health: &Health) {
        let mut totals = health.totals;
        self.number(health.captures);
        self.number(health.files_without_health);
        totals.fields().into_iter().for_each(|total| self.number(*total));
        self.number(health.gaps.len() as u64);
        for ((reason, file), &(count, bytes)) in &health.gaps {
            self.bytes(reason.as_bytes());
            self.bytes(file.as_deref().unwrap_or("").as_bytes());
            self.number(count);
            self.number(bytes);
        }
        let fingerprints = CountTable(health.fingerprints.clone().into_iter().collect());
        self.table(&fingerprints, |fingerprint| [fingerprint]);
    }

    fn table<K: Copy, const N: usize>(
        &mut self,
        table: &CountTable<K>,
        addresses: fn(K) -> [u64; N],
    ) {
        self.number(table.0.len() as u64);
        let mut previous = 0;
        for &(key, count) in &table.0 {
            let addresses = addresses(key);
            let first = addresses[0];
            self.number(first - std::mem::replace(&mut previous, first));
            addresses.windows(2).for_each(|pair| self.difference(pair[0], pair[1]));
            self.number(count);
        }
    }
}

struct CountsReader<'a>(&'a [u8]);

impl<'a> CountsReader<'a> {
    fn number(&mut self) -> Option<u64> {
        leb128::read::unsigned(&mut self.0).ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let len = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..len)
    }

    fn text(&mut self) -> Option<String> {
        Some(str::from_utf8(self.bytes()?).ok()?.into())
    }

    fn health(&mut self) -> Option<Health> {
        let (captures, files_without_health) = (self.number()?, self.number()?);
        let mut health = Health { captures, files_without_health, ..Health::default() };
        for total in health.totals.fields() {
            *total = self.number()?;
        }
        for _ in 0..self.number()? {
            let kind = (self.text()?, Some(self.text()?).filter(|file| !file.is_empty()));
            health.gaps.insert(kind, (self.number()?, self.number()?)).is_none().then_some(())?;
        }
        health.fingerprints.extend(self.table(|_, fingerprint| Some(fingerprint))?.0);
        Some(health)
    }

    fn after(&mut self, address: u64) -> Option<u64> {
        Some(address.wrapping_add_signed(leb128::read::signed(&mut self.0).ok()?))
    }

    /// A binary's counts, and whether they have their traces.
    fn binary(&mut self, known_flags: u64) -> Option<(Counted, bool)> {
        let flags = self.number().filter(|flags| flags & !known_flags == 0)?;
        let identity = if flags & CHECKSUM == 0 { Identity::BuildId } else { Identity::Checksum };
        let identity = identity(self.bytes()?.into());
        let path = self.text()?;
        let pair = |input: &mut Self, first| Some((first, input.after(first)?));
        let trace = |input: &mut Self, from| {
            let to = input.after(from)?;
            Some([from, to, input.after(to)?])
        };
        let has_traces = flags & TRACES != 0;
        let counted = Counted {
            is_program: flags & PROGRAM != 0,
            is_unverified: flags & UNVERIFIED != 0,
            ranges: self.table(pair)?,
            branches: self.table(pair)?,
            exits: self.table(|_, address| Some(address))?,
            entries: self.table(|_, address| Some(address))?,
            traces: if has_traces { self.table(trace)? } else { CountTable::default() },
            ..Counted::named(identity, path)
        };
        Some((counted, has_traces))
    }

    fn table<K: Ord>(
        &mut self,
        key: impl Fn(&mut Self, u64) -> Option<K>,
    ) -> Option<CountTable<K>> {
        let mut first = 0_u64;
        let rows = (0..self.number()?).map(|_| {
            first = first.checked_add(self.number()?)?;
            Some((key(self, first)?, self.number()?))
        });
        let rows: Vec<_> = rows.collect::<Option<_>>()?;
        rows.is_sorted_by(|a, b| a.0 < b.0).then_some(CountTable(rows))
    }
}
