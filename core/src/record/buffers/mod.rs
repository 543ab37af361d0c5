//! Opens a plan's events and maps their rings: one pair for each CPU, or for each thread.

mod sizes;

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use bytesize::ByteSize;
use perf_event_open_sys::bindings::perf_event_attr;
use rustix::io::Errno;
use rustix::param::page_size;

use self::sizes::Sizes;
use super::perf::descriptor::{Attachment, Descriptor, dummy};
use super::perf::refusal::{Unmapped, explain_open};
use super::perf::ring::Ring;
use super::perf::snapshot::SnapshotEnd;
use super::plan::{EventPlan, EventRole, PlannedEvent};
use super::target::{Reach, ResolvedTarget};
use super::{RecordFailure, Warning};

/// How often to start again because a thread appeared while attaching.
const ATTACH_RETRIES: u32 = 5;

/// The rings of one CPU or thread.
pub struct RingBuffer {
    pub ring: Ring,
    /// The descriptors that write to it. The first owns it.
    pub writers: Vec<Rc<Descriptor>>,
    /// Those among them that trace.
    pub tracers: Vec<Rc<Descriptor>>,
    pub cursor: SnapshotEnd,
}

impl RingBuffer {
    pub fn place(&self) -> Attachment {
        self.writers[0].place
    }

    pub fn switch_trace(&self, on: bool) -> io::Result<()> {
        self.tracers.iter().try_for_each(|it| it.switch(on))
    }
}

pub struct RingBuffers {
    /// For each event of the plan, its descriptors.
    pub events: Vec<Vec<Rc<Descriptor>>>,
    /// In the order of their CPUs or threads.
    pub rings: Vec<RingBuffer>,
    /// Small rings, not saved, that wake the recorder for each record: a new mapping, whose file
    /// may soon be out of reach, or a call of the trigger. The others wake it only as they fill.
    pub bells: Vec<RingBuffer>,
    pub sizes: Sizes,
}

enum OpenFailure<'a> {
    Unmapped(Unmapped<'a>),
    Other(RecordFailure),
}

impl<E: Into<RecordFailure>> From<E> for OpenFailure<'_> {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl RingBuffers {
    /// Opens everything, switched off. `chosen` has the sizes for records and trace, if any.
    pub fn open(
        plan: &mut EventPlan,
        scope: &mut ResolvedTarget,
        chosen: [Option<u64>; 2],
        warn: &mut dyn FnMut(Warning),
    ) -> Result<Self, RecordFailure> {
        let least =
            plan.unit.as_ref().map(|it| it.least_pages(plan.mode.overwrites()) * page_size());
        let (mut sizes, floor) = Sizes::first_and_least(&plan.mode, least, chosen)?;
        let sink = plan.unit.as_ref().and_then(|unit| unit.sink());
        let (mut retries, mut shrunk_for) = (0, None);
        let buffers = loop {
            match Self::try_open(plan, scope, sizes, sink.as_deref()) {
                // Such a thread may or may not have inherited the events, and there is no telling.
                Ok(_) if retries < ATTACH_RETRIES && scope.rescan() => retries += 1,
                Ok(buffers) => break buffers,
                Err(OpenFailure::Other(error)) => return Err(error),
                Err(OpenFailure::Unmapped(unmapped)) => {
                    let Some(smaller) = sizes.shrink(floor, &unmapped) else {
                        return Err(unmapped.into_failure());
                    };
                    (sizes, shrunk_for) = (smaller, Some(unmapped.cause()));
                }
            }
        };
        if retries == ATTACH_RETRIES && scope.rescan() {
            warn(Warning::ThreadsMissed);
        }
        if let Some(cause) = shrunk_for {
            let [records, trace] = [sizes.records, sizes.trace].map(|size| ByteSize(size as u64));
            let sizes = match plan.unit {
                Some(_) => format!("{trace} for trace and {records} for records"),
                None => format!("{records} for records"),
            };
            warn(Warning::Shrunk { sizes, cause });
        }
        Ok(buffers)
    }

    fn try_open<'a>(
        plan: &mut EventPlan,
        scope: &ResolvedTarget,
        sizes: Sizes,
        sink: Option<&'a str>,
    ) -> Result<Self, OpenFailure<'a>> {
        // The kernel tells the newest event first, so a bell rings after the record is written.
        let mut bell = PlannedEvent::sideband(bell_attr(plan.inherit), Reach::Processes);
        let bells = open_event(&mut bell, scope, None);

        let overwrites = plan.mode.overwrites();
        let mut events: Vec<Vec<Rc<Descriptor>>> = Vec::new();
        for event in &mut plan.events {
            if let Some(unit) =
                plan.unit.as_ref().filter(|_| event.role == EventRole::Trace && !overwrites)
            {
                event.attr.aux_watermark = unit.watermark(sizes.trace);
            }
            let leaders = event.leader.map(|leader| &events[leader][..]);
            events.push(open_event(event, scope, leaders)?);
        }
        let roles = plan.events.iter().map(|event| event.role);
        let writers =
            roles.zip(&events).flat_map(|(role, all)| all.iter().map(move |it| (role, it)));
        let rings = map(writers, sizes, overwrites, sink)?;
        let bells =
            map(bells?.iter().map(|it| (EventRole::Sideband, it)), Sizes::bell(), false, None)?;
        Ok(Self { events, rings, bells, sizes })
    }

    /// Switches the trace unit on or off everywhere. Off, it has published all that it holds.
    pub fn switch_trace(&self, on: bool) -> io::Result<()> {
        self.rings.iter().try_for_each(|buffer| buffer.switch_trace(on))
    }
}

fn bell_attr(inherit: bool) -> perf_event_attr {
    let mut attr = dummy();
    attr.set_mmap(1);
    attr.set_inherit(inherit.into());
    attr.set_watermark(1);
    attr.wakeup_watermark = 1;
    attr
}

/// Opens an event in each of its places; a member of a group, where its leader is too.
fn open_event(
    event: &mut PlannedEvent,
    scope: &ResolvedTarget,
    leaders: Option<&[Rc<Descriptor>]>,
) -> Result<Vec<Rc<Descriptor>>, RecordFailure> {
    let mut places: Vec<(Attachment, Option<&Descriptor>)> = match leaders {
        Some(leaders) => leaders.iter().map(|it| (it.place, Some(&**it))).collect(),
        None => scope.places(event.reach).into_iter().map(|it| (it, None)).collect(),
    };
    if let Some(usable) = &event.cpus {
        places.retain(|(place, _)| place.cpu.is_none_or(|cpu| usable.contains(&cpu)));
    }
    let refuse =
        |event: &PlannedEvent, problem| RecordFailure::Open { event: event.name.clone(), problem };
    let mut problem = "the target has ended, or the event's PMU is on none of the chosen CPUs";
    let mut descriptors = Vec::new();
    for (place, leader) in places {
        let descriptor = match open_one(&mut event.attr, place, leader) {
            Ok(descriptor) => descriptor,
            Err(error) if is_gone(&error, place, leader) => {
                problem = "the target has ended";
                continue;
            }
            Err(error) => {
                let problem =
                    explain_open(&error, &event.attr, place, event.role == EventRole::Trace);
                return Err(refuse(event, problem));
            }
        };
        if let Some(filter) = event.filter_in(place.tid) {
            descriptor.set_filter(filter).map_err(|error| RecordFailure::Filter {
                filter: filter.clone(),
                problem: match event.role {
                    EventRole::Trace if event.filter.as_ref() != Some(filter) => format!(
                        "in this running process the file's code must be given by address, which \
                         before Linux 5.18 needs the `k` modifier too [{error}]"
                    ),
                    EventRole::Trace => format!("the trace unit's driver refuses it [{error}]"),
                    _ => format!(
                        "the kernel refuses it for {}: compare the fields that `trace list {0}` \
                         shows, as in `prev_pid == 1 && prev_comm ~ \"sh*\"` [{error}]",
                        event.name
                    ),
                },
            })?;
        }
        descriptors.push(Rc::new(descriptor));
    }
    match descriptors.is_empty() {
        true => Err(refuse(event, problem.into())),
        false => Ok(descriptors),
    }
}

/// Whether an open failed because its thread has ended. If that came after the leader was opened,
/// newer kernels blame the leader.
fn is_gone(error: &io::Error, place: Attachment, leader: Option<&Descriptor>) -> bool {
    match Errno::from_io_error(error) {
        Some(Errno::SRCH) => true,
        Some(Errno::NODEV) => leader.is_some() && place.tid.is_some(),
        _ => false,
    }
}

fn open_one(
    attr: &mut perf_event_attr,
    place: Attachment,
    leader: Option<&Descriptor>,
) -> io::Result<Descriptor> {
    Descriptor::open(attr, place, leader).or_else(|error| {
        // Some PMUs cannot tell guests from the host, and refuse to be asked to.
        let mut with_guests = *attr;
        with_guests.set_exclude_guest(0);
        let descriptor = Descriptor::open(&with_guests, place, leader).map_err(|_| error)?;
        *attr = with_guests;
        Ok(descriptor)
    })
}

/// Maps a ring for each CPU or thread of `writers`, and directs all its descriptors there.
fn map<'a, 'b>(
    writers: impl Iterator<Item = (EventRole, &'b Rc<Descriptor>)>,
    sizes: Sizes,
    overwrite: bool,
    sink: Option<&'a str>,
) -> Result<Vec<RingBuffer>, OpenFailure<'a>> {
    let mut shared: BTreeMap<Option<u32>, Vec<(EventRole, Rc<Descriptor>)>> = BTreeMap::new();
    for (role, descriptor) in writers {
        let ring = shared.entry(descriptor.place.ring()).or_default();
        ring.push((role, descriptor.clone()));
    }
    let (rings, mut buffers) = (shared.len(), Vec::new());
    for writers in shared.into_values() {
        let unmapped = |error, is_aux| {
            OpenFailure::Unmapped(Unmapped {
                error,
                is_aux,
                size: if is_aux { sizes.trace } else { sizes.records },
                mapped: buffers.len(),
                rings,
                sink,
            })
        };
        // Only the trace unit's descriptor can map the AUX area.
        let (tracers, others): (Vec<_>, Vec<_>) =
            writers.into_iter().partition(|(role, _)| *role == EventRole::Trace);
        let writers = [tracers, others].concat();
        let (role, owner) = &writers[0];
        let mut ring = Ring::map(owner, sizes.records).map_err(|error| unmapped(error, false))?;
        if *role == EventRole::Trace {
            (ring.map_aux(owner, sizes.trace, overwrite)).map_err(|error| unmapped(error, true))?;
        }
        (writers[1..].iter()).try_for_each(|(_, writer)| writer.set_output(owner))?;
        let tracers = writers.iter().filter(|(role, _)| *role == EventRole::Trace);
        buffers.push(RingBuffer {
            ring,
            tracers: tracers.map(|(_, tracer)| tracer.clone()).collect(),
            writers: writers.into_iter().map(|(_, writer)| writer).collect(),
            cursor: SnapshotEnd::default(),
        });
    }
    Ok(buffers)
}
