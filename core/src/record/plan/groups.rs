//! Puts the chosen events into the groups that the mode needs, or says why they do not suit it.

use crate::event::Event;
use crate::record::target::ResolvedTarget;
use crate::record::{Mode, RecordFailure, Recorder};

/// A whole sample must fit a record's 16-bit size.
const MAX_AUX_SAMPLE: u32 = 60 << 10;

/// An event, and the filters that were given for it.
type FilteredEvent<'a> = (Event, &'a [String]);

/// The groups to open, the trace unit's first, and the mode that they imply.
pub fn arrange<'a>(
    recorder: &'a Recorder,
    scope: &ResolvedTarget,
) -> Result<(Vec<Vec<FilteredEvent<'a>>>, Mode), RecordFailure> {
    let refuse = |problem: &str| Err(RecordFailure::Options(problem.into()));
    let mut groups: Vec<Vec<FilteredEvent>> = Vec::new();
    for selection in &recorder.selections {
        let chosen = |event: &Event| (event.clone(), &selection.filters[..]);
        groups.extend(selection.groups.iter().map(|group| group.iter().map(chosen).collect()));
    }
    // The parts of the unit's group that were split off stay right behind it.
    if let Some(at) = groups.iter().position(|group| group.iter().any(|it| it.0.is_trace())) {
        let first = (0..=at).rfind(|&index| !is_split_off(&groups[index])).unwrap_or(0);
        let parts = groups[first + 1..].iter().take_while(|group| is_split_off(group)).count();
        groups[..=first + parts].rotate_left(first);
    }
    let events = || groups.iter().flatten().map(|(event, _)| event);
    let own_size = events().filter_map(|event| event.aux_sample_size).max().filter(|&it| it > 0);
    let mode = match (recorder.mode.clone(), own_size) {
        (Mode::Continuous, Some(_)) => Mode::Samples { size: 0 },
        (Mode::Duty { .. } | Mode::Snapshots(_), Some(_)) => {
            return refuse("`aux-sample-size` cannot go with snapshots or a duty cycle");
        }
        (mode, _) => mode,
    };
    match (events().filter(|event| event.is_trace()).count(), &mode) {
        _ if groups.is_empty() => return refuse("there is no event to record"),
        (2.., _) => {
            return refuse("a recording has one trace unit: put all its terms in one event");
        }
        (0, Mode::Continuous) => {}
        (0, _) => {
            return refuse("-S, --duty and --aux-sample need a trace unit: add --etm or --pt");
        }
        (_, Mode::Duty { on, period }) if on.is_zero() || on >= period => {
            return refuse(
                "a duty cycle's window must be longer than 0, and shorter than its period",
            );
        }
        _ => {}
    }
    let takes_samples = matches!(mode, Mode::Samples { .. });
    if takes_samples || events().any(Event::acts_on_trace) {
        if !events().any(Event::is_trace) {
            return refuse("`aux-action` and `aux-output` need a trace unit: add --etm or --pt");
        }
        gather(&mut groups, takes_samples);
        check_cores(&groups[0], scope)?;
    }
    leave_out_other_cores(&mut groups, scope);
    let Mode::Samples { size } = mode else {
        return Ok((groups, mode));
    };
    let sizes =
        (groups[0][1..].iter_mut()).map(|(event, _)| *event.aux_sample_size.get_or_insert(size));
    match sizes.max().unwrap_or(0) {
        0 => refuse(
            "--aux-sample needs an event to sample beside the trace unit, such as -e cycles:u",
        ),
        size @ ..=MAX_AUX_SAMPLE => Ok((groups, Mode::Samples { size })),
        _ => refuse("a sample holds at most 60 KiB of trace"),
    }
}

fn is_split_off(group: &[FilteredEvent]) -> bool {
    group[0].0.is_split_off
}

/// Makes the trace unit, which is in the first group, the leader of all that use its trace. As in
/// perf, a unit that is alone leads every event if it `takes_samples`.
fn gather(groups: &mut Vec<Vec<FilteredEvent>>, takes_samples: bool) {
    let mut led = groups.remove(0);
    let leads_all =
        takes_samples && led.len() == 1 && !groups.first().is_some_and(|it| is_split_off(it));
    let mut is_own_part = true;
    groups.retain_mut(|group| {
        is_own_part &= is_split_off(group);
        if leads_all || is_own_part || group.iter().any(|(event, _)| event.acts_on_trace()) {
            led.append(group);
        }
        !group.is_empty()
    });
    let unit = led.iter().position(|(event, _)| event.is_trace()).unwrap_or(0);
    led[..=unit].rotate_right(1);
    for (member, _) in &mut led[1..] {
        (member.modifiers.pinned, member.modifiers.exclusive) = (false, false);
    }
    groups.insert(0, led);
}

/// The kernel takes one kind of CPU in a group. On each CPU only that CPU's members are opened,
/// but a group that follows a thread would have them all.
fn check_cores(group: &[FilteredEvent], scope: &ResolvedTarget) -> Result<(), RecordFailure> {
    let mut cores = group.iter().filter_map(|(event, _)| Some(event.core()?.name()));
    match cores.next().and_then(|first| Some((first, cores.find(|&it| it != first)?))) {
        Some((one, other)) if scope.cpus.is_none() => Err(RecordFailure::Options(format!(
            "with --per-thread, the trace unit cannot lead events of both {one} and {other}: leave \
             out --per-thread, or name one kind of CPU, as in `-e {one}/cycles/u`"
        ))),
        _ => Ok(()),
    }
}

/// A name such as `cycles` gives an event for each kind of CPU, of which -C may choose only some.
fn leave_out_other_cores(groups: &mut Vec<Vec<FilteredEvent>>, scope: &ResolvedTarget) {
    let chosen = scope.cpus.as_ref().unwrap_or(&scope.online);
    let is_on_chosen = |event: &Event| {
        let own = super::cpus_of(event).filter(|_| event.core().is_some());
        own.map(|own| own.iter().any(|cpu| chosen.contains(cpu)))
    };
    if groups.iter().flatten().any(|(event, _)| is_on_chosen(event) == Some(true)) {
        for group in groups.iter_mut() {
            group.retain(|(event, _)| is_on_chosen(event) != Some(false));
        }
        groups.retain(|group| !group.is_empty());
    }
}
