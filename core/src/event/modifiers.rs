//! The letters after an event or a group.

use super::Error;

const LETTERS: &str = "ukhGHIpPDe";

/// What the modifiers set in `perf_event_attr`, under its names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Modifiers {
    pub exclude_user: bool,
    pub exclude_kernel: bool,
    pub exclude_hv: bool,
    pub exclude_host: bool,
    pub exclude_guest: bool,
    pub exclude_idle: bool,
    pub precise_ip: u8,
    pub pinned: bool,
    pub exclusive: bool,
    /// Whether the user chose among `u`, `k` and `h`.
    pub levels_chosen: bool,
}

impl Modifiers {
    /// Whether `text` could be modifiers rather than a tracepoint's name.
    pub(super) fn resemble(text: &str) -> bool {
        text.chars().all(|letter| LETTERS.contains(letter))
    }

    /// An event's own letters together with its group's. `max_precise` is what `P` stands for.
    pub(super) fn parse(own: &str, group: &str, max_precise: u8) -> Result<Self, Error> {
        let letters = [own, group].concat();
        if let Some(letter) = letters.chars().find(|letter| !LETTERS.contains(*letter)) {
            return Err(Error(format!(
                "unknown modifier `{letter}`; valid ones: u (user), k (kernel), h (hypervisor), G \
                 (guest), H (host), I (not idle), p to ppp and P (precise), D (pinned), e (exclusive)"
            )));
        }
        let has = |letter| letters.contains(letter);
        let precise = letters.matches('p').count();
        if precise > 3 {
            return Err(Error::value(&letters, "at most three `p`"));
        }
        let levels_chosen = has('u') || has('k') || has('h');
        // As in perf, guests are left out unless asked for, or unless the event's own letters
        // leave out the user and ask for no precision.
        let host_only = own.is_empty() || has('u') || precise > 0;
        Ok(Self {
            exclude_user: levels_chosen && !has('u'),
            exclude_kernel: levels_chosen && !has('k'),
            exclude_hv: levels_chosen && !has('h'),
            exclude_host: has('G') && !has('H'),
            exclude_guest: !has('G') && (has('H') || host_only),
            exclude_idle: has('I'),
            precise_ip: if has('P') { max_precise } else { precise as u8 },
            pinned: has('D'),
            exclusive: has('e'),
            levels_chosen,
        })
    }
}
