//! Puts the chosen events into the groups that the mode needs, or says why they do not suit it.

use crate::event::Event;
use crate::record::{Failure, Mode, Recorder};

/// A whole sample must fit a record's 16-bit size.
const MAX_AUX_SAMPLE: u32 = 60 << 10;

/// An event, and the filters that were given for it.
type Chosen<'a> = (Event, &'a [String]);

/// The groups to open, the trace unit's first, and the mode that they imply.
pub fn arrange(recorder: &Recorder) -> Result<(Vec<Vec<Chosen<'_>>>, Mode), Failure> {
    let refuse = |problem: &str| Err(Failure::Options(problem.into()));
    let mut groups: Vec<Vec<Chosen>> = Vec::new();
    for selection in &recorder.selections {
        let chosen = |event: &Event| (event.clone(), &selection.filters[..]);
        groups.extend(selection.groups.iter().map(|group| group.iter().map(chosen).collect()));
    }
    groups.sort_by_key(|group| !group.iter().any(|(event, _)| event.is_trace()));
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
    let Mode::Samples { size } = mode else {
        return Ok((groups, mode));
    };

    // A sample takes trace from its group's leader. As in perf, a unit that is alone leads all.
    if groups[0].len() == 1 {
        groups = vec![groups.concat()];
    }
    groups[0].sort_by_key(|(event, _)| !event.is_trace());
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
