//! The trace's events in words.

use auxtrace_flow::{Branch, Event, Power, Transaction};

use super::Occurrence;
use crate::capture::Unit;
use crate::output::views::branch_name;

impl Occurrence {
    /// Its name, and its details as `name=value`.
    pub(super) fn describe(
        self,
        unit: &Unit,
        symbol: impl Fn(u64) -> String,
    ) -> (&'static str, String) {
        let event = match self {
            Self::SwitchFrom(previous) => {
                return ("switch-in", format!("prev_tid={}", previous.tid));
            }
            Self::Branch(Branch { to, kind, .. }) => {
                return (branch_name(kind), format!("to={to:#x} to_sym={}", symbol(to)));
            }
            Self::Event(event) => event,
        };
        let bare = |name| (name, String::new());
        match event {
            Event::TraceOn(_) => bare("trace-on"),
            Event::TraceOff => bare("trace-off"),
            Event::SystemCall(_) => bare("syscall"),
            Event::Exception { number: None, .. } => bare("exception"),
            Event::Exception { number: Some(number), .. } => {
                let name = unit.exception_name(number).map(|name| format!(" name={name}"));
                ("exception", format!("number={number}{}", name.unwrap_or_default()))
            }
            Event::ExceptionReturn => bare("exception-return"),
            Event::Far { name, .. } => bare(name),
            Event::Transaction(Transaction::Start) => bare("transaction-start"),
            Event::Transaction(Transaction::Commit) => bare("transaction-commit"),
            Event::Transaction(Transaction::Abort) => bare("transaction-abort"),
            Event::Value(value) => ("value", format!("value={value:#x}")),
            Event::Trigger(mask) => ("trigger", format!("mask={mask:#x}")),
            Event::Power(power) => describe_power(power),
            Event::PageTable(cr3) => ("page-table", format!("cr3={cr3:#x}")),
            Event::VirtualMachine(vmcs) => ("virtual-machine", format!("vmcs={vmcs:#x}")),
            Event::Control { name, vector } => ("control", format!("kind={name} vector={vector}")),
            Event::ControlData { name, value } => ("control-data", format!("{name}={value:#x}")),
            Event::Gap(cause) => ("gap", format!("reason={}", cause.reason.name())),
            other => ("other", format!("{other:?}")),
        }
    }
}

fn describe_power(power: Power) -> (&'static str, String) {
    match power {
        Power::Ratio(ratio) => ("power-ratio", format!("ratio={ratio}")),
        Power::Wait { hints, extensions } => {
            ("power-wait", format!("hints={hints:#x} extensions={extensions:#x}"))
        }
        Power::Sleep { state, sub_state, hardware } => {
            let by = if hardware { "hardware" } else { "software" };
            ("power-sleep", format!("state=C{state} sub_state={sub_state} by={by}"))
        }
        Power::Halt => ("power-halt", String::new()),
        Power::Wake { last_state, deepest_state, reason } => {
            let reasons = ["interrupt", "timer", "store", "hardware"].into_iter().enumerate();
            let reasons: Vec<&str> =
                reasons.filter(|(bit, _)| reason >> bit & 1 != 0).map(|r| r.1).collect();
            let states = format!("last=C{last_state} deepest=C{deepest_state}");
            ("power-wake", format!("{states} reason={}", reasons.join("|")))
        }
        other => ("other", format!("{other:?}")),
    }
}
