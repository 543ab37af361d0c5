//! The fields of all views, in one table.

use crate::image::UNKNOWN;
use crate::output::table::Type;
use Field::*;
use Label::*;
use Shared::*;

/// What one row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewKind {
    Branches,
    /// A row for each block, or for as much of it as ran.
    Ranges,
    Instructions,
    Calls,
    Stack,
    Events,
    Packets,
}

/// Which of a row's two addresses: a branch's source and target, or a range's start and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    First,
    Second,
}

/// What an address stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    Symbol,
    Function,
    Binary,
    BuildId,
    ElfAddress,
    Line,
    Assembly,
}

/// A part of the [`Origin`](super::Origin) that many rows in turn share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shared {
    Pid,
    Tid,
    Comm,
    Cpu,
    Source,
    Time,
    /// The time as people read it.
    Seconds,
    Cycles,
}

/// Where a field's value comes from. All but the first three are a [`Row`](super::Row)'s own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Origin(Shared),
    Address(End),
    Of(End, Label),
    Kind,
    Instructions,
    Bytes,
    Depth,
    Duration,
    Inlined,
    Event,
    Detail,
    Fields,
    Period,
    CallChain,
    BranchStack,
    Offset,
    Size,
    Packet,
    /// Between a branch's two ends, for people.
    Arrow,
}

/// A line of the table of fields.
#[derive(Clone, Copy, Debug)]
pub struct Definition {
    pub name: &'static str,
    pub field: Field,
    pub kind: Type,
    /// What plain text has for a value that is not known.
    pub unknown: &'static str,
    views: &'static [ViewKind],
}

#[rustfmt::skip]
const FIELDS: &[Definition] = {
    use {End::*, ViewKind as V};
    const fn field(
        name: &'static str, field: Field, kind: Type, unknown: &'static str, views: &'static [V],
    ) -> Definition {
        Definition { name, field, kind, unknown, views }
    }
    const ALL: &[V] = &[V::Branches, V::Ranges, V::Instructions, V::Calls, V::Stack, V::Events, V::Packets];
    const DECODED: &[V] = &[V::Branches, V::Ranges, V::Instructions, V::Calls, V::Stack, V::Events];
    const COUNTED: &[V] = &[V::Branches, V::Ranges, V::Instructions, V::Events];
    &[
        field("from",        Address(First),         Type::Address, "0",     &[V::Branches]),
        field("to",          Address(Second),        Type::Address, "0",     &[V::Branches]),
        field("start",       Address(First),         Type::Address, "0",     &[V::Ranges]),
        field("end",         Address(Second),        Type::Address, "0",     &[V::Ranges]),
        field("event",       Event,                  Type::Text,    "-",     &[V::Events]),
        field("ip",          Address(First),         Type::Address, "0",     &[V::Instructions, V::Stack, V::Events]),
        field("asm",         Of(First, Assembly),    Type::Text,    UNKNOWN, &[V::Instructions]),
        field("offset",      Offset,                 Type::Number,  "0",     &[V::Packets]),
        field("size",        Size,                   Type::Number,  "0",     &[V::Packets]),
        field("bytes",       Bytes,                  Type::Text,    "-",     &[V::Instructions, V::Packets]),
        field("packet",      Packet,                 Type::Text,    "-",     &[V::Packets]),
        field("kind",        Kind,                   Type::Text,    "-",     &[V::Branches, V::Calls]),
        field("depth",       Depth,                  Type::Number,  "0",     &[V::Calls, V::Stack]),
        field("inlined",     Inlined,                Type::Number,  "0",     &[V::Calls, V::Stack]),
        field("duration",    Duration,               Type::Number,  "0",     &[V::Calls]),
        field("insns",       Instructions,           Type::Number,  "0",     &[V::Ranges, V::Calls]),
        field("detail",      Detail,                 Type::Text,    "-",     &[V::Events]),
        field("fields",      Fields,                 Type::Text,    "-",     &[V::Events]),
        field("period",      Period,                 Type::Number,  "0",     &[V::Events]),
        field("callchain",   CallChain,              Type::Text,    "-",     &[V::Events]),
        field("brstack",     BranchStack,            Type::Text,    "-",     &[V::Events]),
        field("sym",         Of(First, Symbol),      Type::Text,    UNKNOWN, DECODED),
        field("function",    Of(First, Function),    Type::Text,    UNKNOWN, DECODED),
        field("dso",         Of(First, Binary),      Type::Text,    UNKNOWN, DECODED),
        field("build_id",    Of(First, BuildId),     Type::Text,    UNKNOWN, DECODED),
        field("vaddr",       Of(First, ElfAddress),  Type::Address, UNKNOWN, DECODED),
        field("line",        Of(First, Line),        Type::Text,    UNKNOWN, DECODED),
        field("to_sym",      Of(Second, Symbol),     Type::Text,    UNKNOWN, &[V::Branches]),
        field("to_function", Of(Second, Function),   Type::Text,    UNKNOWN, &[V::Branches]),
        field("to_dso",      Of(Second, Binary),     Type::Text,    UNKNOWN, &[V::Branches]),
        field("to_build_id", Of(Second, BuildId),    Type::Text,    UNKNOWN, &[V::Branches]),
        field("to_vaddr",    Of(Second, ElfAddress), Type::Address, UNKNOWN, &[V::Branches]),
        field("to_line",     Of(Second, Line),       Type::Text,    UNKNOWN, &[V::Branches]),
        field("pid",         Origin(Pid),            Type::Id,      "-1",    DECODED),
        field("tid",         Origin(Tid),            Type::Id,      "-1",    DECODED),
        field("comm",        Origin(Comm),           Type::Text,    UNKNOWN, DECODED),
        field("cpu",         Origin(Cpu),            Type::Number,  "-1",    ALL),
        field("source",      Origin(Source),         Type::Address, "0",     ALL),
        field("time",        Origin(Time),           Type::Number,  "0",     DECODED),
        field("cycles",      Origin(Cycles),         Type::Number,  "0",     COUNTED),
    ]
};

impl ViewKind {
    pub(super) fn fields(self) -> impl Iterator<Item = Definition> + Clone {
        FIELDS.iter().copied().filter(move |field| field.views.contains(&self))
    }

    /// The fields of a table for which none were named.
    pub(super) fn usual_fields(self) -> &'static str {
        match self {
            Self::Branches => "tid,cpu,time,kind,from,sym,to,to_sym",
            Self::Ranges => "tid,cpu,time,start,end,insns,sym",
            Self::Instructions => "tid,cpu,time,ip,sym,asm",
            Self::Calls => "tid,cpu,time,kind,depth,function,duration,insns",
            Self::Stack => "tid,depth,ip,function,line,inlined",
            Self::Events => "tid,cpu,time,event,ip,sym,detail,callchain,brstack",
            Self::Packets => "offset,source,cpu,bytes,packet",
        }
    }

    /// The columns for people, each with its width, of the views that have nothing but columns.
    pub(super) fn aligned_fields(self) -> Option<impl Iterator<Item = (Definition, usize)>> {
        use End::*;
        let (first, second, symbol) = (Address(First), Address(Second), Of(First, Symbol));
        let own = match self {
            Self::Branches => {
                let target = Of(Second, Symbol);
                vec![(Kind, 6), (first, 12), (symbol, 32), (Arrow, 0), (second, 12), (target, 0)]
            }
            Self::Ranges => vec![(first, 12), (second, 12), (Instructions, 3), (symbol, 0)],
            Self::Instructions => vec![(first, 12), (symbol, 32), (Of(First, Assembly), 0)],
            Self::Calls | Self::Stack | Self::Events | Self::Packets => return None,
        };
        let lead = [(Origin(Tid), 6), (Origin(Cpu), 3), (Origin(Seconds), 0)];
        Some(lead.into_iter().chain(own).map(move |(field, width)| {
            let unnamed = Definition { name: "", field, kind: Type::Text, unknown: "", views: &[] };
            (self.fields().find(|it| it.field == field).unwrap_or(unnamed), width)
        }))
    }
}
