//! Rows as typed columns, for data frames.

use std::iter::repeat_n;
use std::ops::Range;

use super::{Cell, Type};

/// One field's values in some rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Column {
    /// The field's name.
    pub name: &'static str,
    /// One for each row; zero or empty where it is unknown.
    pub values: Values,
    /// The rows whose value is unknown, in order.
    pub unknown: Vec<Range<usize>>,
}

/// The values of a [`Column`], laid out as Apache Arrow's are.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Values {
    /// Addresses, counts and times.
    Unsigned(Vec<u64>),
    /// The ids of processes and threads.
    Ids(Vec<i32>),
    /// How much a count has changed.
    Differences(Vec<i64>),
    /// Shares of 100.
    Percents(Vec<f64>),
    /// Text that is safe to print.
    Text {
        /// That of all the rows.
        text: String,
        /// Where in it each row's starts, and then where the last ends.
        offsets: Vec<i64>,
    },
}

impl Column {
    pub(crate) fn new(name: &'static str, kind: Type) -> Self {
        let values = match kind {
            Type::Address | Type::Number => Values::Unsigned(Vec::new()),
            Type::Id => Values::Ids(Vec::new()),
            Type::Difference => Values::Differences(Vec::new()),
            Type::Percent => Values::Percents(Vec::new()),
            Type::Text => Values::Text { text: String::new(), offsets: vec![0] },
        };
        Self { name, values, unknown: Vec::new() }
    }

    /// A column for each of `fields`. Each row has a cell for each.
    pub(crate) fn of_rows(
        fields: impl Iterator<Item = (&'static str, Type)>,
        rows: &[Vec<Cell>],
    ) -> Vec<Self> {
        let column = |(index, (name, kind))| {
            let mut column = Self::new(name, kind);
            rows.iter().for_each(|row: &Vec<Cell>| column.push(row[index], 1));
            column
        };
        fields.enumerate().map(column).collect()
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        match &self.values {
            Values::Unsigned(values) => values.len(),
            Values::Ids(values) => values.len(),
            Values::Differences(values) => values.len(),
            Values::Percents(values) => values.len(),
            Values::Text { offsets, .. } => offsets.len() - 1,
        }
    }

    pub(crate) fn reserve(&mut self, rows: usize) {
        match &mut self.values {
            Values::Unsigned(values) => values.reserve(rows),
            Values::Ids(values) => values.reserve(rows),
            _ => {}
        }
    }

    /// Adds `count` rows that have this value.
    #[inline]
    pub(crate) fn push(&mut self, cell: Cell, count: usize) {
        match (&mut self.values, cell) {
            (Values::Unsigned(all), Cell::Address(value) | Cell::Number(value)) => {
                all.extend(repeat_n(value, count));
            }
            (Values::Ids(all), Cell::Id(value)) => all.extend(repeat_n(value, count)),
            (Values::Differences(all), Cell::Difference(value)) if i64::try_from(value).is_ok() => {
                all.extend(repeat_n(value as i64, count));
            }
            (Values::Percents(all), Cell::Percent(value)) => all.extend(repeat_n(value, count)),
            (Values::Text { text, offsets }, Cell::Text(value)) => {
                offsets.extend((0..count).map(|_| {
                    text.push_str(value);
                    text.len() as i64
                }));
            }
            _ => self.push_unknown(count),
        }
    }

    /// Adds a row for each of `addresses`.
    #[inline]
    pub(crate) fn push_addresses(&mut self, addresses: impl Iterator<Item = Option<u64>> + Clone) {
        match &mut self.values {
            Values::Unsigned(all) if addresses.clone().all(|it| it.is_some()) => {
                all.extend(addresses.map(Option::unwrap_or_default));
            }
            _ => addresses.for_each(|it| self.push(it.map_or(Cell::Unknown, Cell::Address), 1)),
        }
    }

    fn push_unknown(&mut self, count: usize) {
        let rows = self.rows()..self.rows() + count;
        match self.unknown.last_mut() {
            Some(last) if last.end == rows.start => last.end = rows.end,
            _ => self.unknown.extend((count != 0).then_some(rows)),
        }
        let blank = match self.values {
            Values::Unsigned(_) => Cell::Number(0),
            Values::Ids(_) => Cell::Id(0),
            Values::Differences(_) => Cell::Difference(0),
            Values::Percents(_) => Cell::Percent(0.0),
            Values::Text { .. } => Cell::Text(""),
        };
        self.push(blank, count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_rows_keep_their_place() {
        let mut names = Column::new("name", Type::Text);
        names.push(Cell::Text("ab"), 2);
        names.push(Cell::Unknown, 1);
        names.push(Cell::Absent, 2);
        names.push(Cell::Text("c"), 1);
        names.push(Cell::Unknown, 0);
        let offsets = vec![0, 2, 4, 4, 4, 4, 5];
        assert_eq!(names.values, Values::Text { text: "ababc".into(), offsets });
        assert_eq!(Vec::from_iter(names.unknown.into_iter().flatten()), [2, 3, 4]);

        let mut addresses = Column::new("ip", Type::Address);
        addresses.push_addresses([Some(7)].into_iter());
        addresses.push_addresses([None, Some(9), None].into_iter());
        assert_eq!(addresses.values, Values::Unsigned(vec![7, 0, 9, 0]));
        assert_eq!(addresses.unknown, [1..2, 3..4]);
    }
}
