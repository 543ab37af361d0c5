//! The views of the flow, and the fields that each has.

/// What one line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Branches,
    /// One line for each block, or for as much of it as ran.
    Ranges,
    Instructions,
}

/// Which of a line's two addresses: a branch's source and target, or a range's start and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum End {
    First,
    Second,
}

/// Text that depends only on an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Label {
    Symbol,
    Binary,
    Line,
    Assembly,
}

/// What is the same for all the lines of a stretch that have one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Setting {
    Pid,
    Tid,
    Comm,
    Cpu,
    Source,
    Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Setting(Setting),
    Address(End),
    Label(Label, End),
    Count,
    Kind,
    Bytes,
    Arrow,
}

const COMMON: [(&str, Field); 9] = [
    ("pid", Field::Setting(Setting::Pid)),
    ("tid", Field::Setting(Setting::Tid)),
    ("comm", Field::Setting(Setting::Comm)),
    ("cpu", Field::Setting(Setting::Cpu)),
    ("source", Field::Setting(Setting::Source)),
    ("time", Field::Setting(Setting::Time)),
    ("sym", Field::Label(Label::Symbol, End::First)),
    ("dso", Field::Label(Label::Binary, End::First)),
    ("line", Field::Label(Label::Line, End::First)),
];

/// A name that is no field of the view.
#[derive(Debug, thiserror::Error)]
#[error("`{name}` is not a field of this view; its fields are {}", valid.join(", "))]
pub struct UnknownField {
    name: String,
    valid: Vec<&'static str>,
}

/// Looks each name up in a view's table, in any letter case.
pub fn choose<T: Copy>(
    table: impl Iterator<Item = (&'static str, T)> + Clone,
    names: &[String],
) -> Result<Vec<T>, UnknownField> {
    let find = |name: &String| {
        let found = table.clone().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let valid = || table.clone().map(|(name, _)| name).collect();
        found
            .map(|(_, field)| field)
            .ok_or_else(|| UnknownField { name: name.clone(), valid: valid() })
    };
    names.iter().map(find).collect()
}

/// A view's columns, in order.
#[derive(Clone, Debug)]
pub struct Columns {
    pub(super) view: View,
    /// Each with the width to pad it to.
    pub(super) fields: Vec<(Field, usize)>,
    /// Whether they were chosen by name, so that nothing else may be printed.
    pub(super) is_plain: bool,
}

impl Columns {
    /// The fields with these names or, if there are none, a layout for people to read.
    pub fn new(view: View, names: &[String]) -> Result<Self, UnknownField> {
        use {End::*, Field::*};
        let symbol = |end| Label(self::Label::Symbol, end);
        let assembly = Label(self::Label::Assembly, First);
        let (own, layout): (&[_], &[_]) = match view {
            View::Branches => (
                &[
                    ("from", Address(First)),
                    ("to", Address(Second)),
                    ("kind", Kind),
                    ("to_sym", symbol(Second)),
                    ("to_dso", Label(self::Label::Binary, Second)),
                    ("to_line", Label(self::Label::Line, Second)),
                ],
                &[
                    (Kind, 6),
                    (Address(First), 12),
                    (symbol(First), 32),
                    (Arrow, 0),
                    (Address(Second), 12),
                    (symbol(Second), 0),
                ],
            ),
            View::Ranges => (
                &[("start", Address(First)), ("end", Address(Second)), ("insns", Count)],
                &[(Address(First), 12), (Address(Second), 12), (Count, 3), (symbol(First), 0)],
            ),
            View::Instructions => (
                &[("ip", Address(First)), ("bytes", Bytes), ("asm", assembly)],
                &[(Address(First), 12), (symbol(First), 32), (assembly, 0)],
            ),
        };
        let fields = if names.is_empty() {
            let lead = [(self::Setting::Tid, 6), (self::Setting::Cpu, 3), (self::Setting::Time, 0)];
            lead.iter()
                .map(|&(setting, width)| (Setting(setting), width))
                .chain(layout.iter().copied())
                .collect()
        } else {
            choose(own.iter().chain(&COMMON).copied(), names)?
                .into_iter()
                .map(|field| (field, 0))
                .collect()
        };
        Ok(Self { view, fields, is_plain: !names.is_empty() })
    }
}
