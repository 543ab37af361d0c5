//! What was lost or is not as was asked, and what to change.

use std::path::PathBuf;

use bytesize::ByteSize;

use super::Notice;

/// Passes warnings on as notices.
pub(super) fn warnings(notify: &mut dyn FnMut(Notice)) -> impl FnMut(Warning) {
    |warning| notify(Notice::Warning(warning.to_string()))
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Warning {
    #[error("using smaller buffers, {sizes}: {cause}")]
    Shrunk { sizes: String, cause: String },
    #[error(
        "recording `{event}` in user space only: the kernel needs kernel.perf_event_paranoid at 1 \
         or less"
    )]
    UserOnly { event: String },
    #[error("sampling at {0} Hz, the most that kernel.perf_event_max_sample_rate allows")]
    Slowed(u64),
    #[error(
        "not tracing CPUs {0:?}, which have no trace unit: check the firmware, and that the \
         CoreSight drivers are loaded"
    )]
    CpusWithoutUnit(Vec<u32>),
    #[error(
        "before Linux 6.3 only CPUs 0 to 47 have valid CoreSight trace ids, so trace from the \
         others will not decode: choose fewer CPUs with `-C 0-47`, or use a newer kernel"
    )]
    TooFewTraceIds,
    #[error(
        "the trace will not say which thread ran, since {0}: use --per-thread if more than one \
         process is traced"
    )]
    NoThreadIds(&'static str),
    #[error(
        "{0} in a container (a pid namespace), where the kernel gives tasks no context ids. Their \
         trace is assigned to threads by the time of context switches alone: for one thread, \
         --per-thread is exact"
    )]
    NoContextIds(&'static str),
    #[error(
        "{0} threads would share one ETR or ETF buffer, which mixes or loses their trace whenever \
         two run at once: leave out --per-thread, or choose one thread with -t"
    )]
    SharedSink(usize),
    #[error(
        "the CPUs share one ETR or ETF buffer, which is read only when tracing stops, so only the \
         newest bufferful of the run is kept: use --duty, a filter, or a large `-m ,SIZE`"
    )]
    SinkNeverDrained,
    #[error(
        "-g and -d add to samples, and no event is sampled: add one with -e. Call stacks come from \
         the trace itself when it is decoded"
    )]
    NothingSampled,
    #[error("`{0}` is pinned and found no free counter, so it stopped: leave out the `D` modifier")]
    Unpinned(String),
    #[error("threads kept starting while attaching, and the newest of them may not be recorded")]
    ThreadsMissed,
    #[error(
        "the kernel's addresses are hidden, so its code cannot be decoded or named: record as \
         root, or set kernel.kptr_restrict to 0"
    )]
    KernelHidden,
    #[error("cannot watch for the function in process {pid}: {problem}")]
    Unwatched { pid: u32, problem: String },
    #[error("`{0}` was never called")]
    NeverCalled(String),
    #[error(
        "trace was lost {overflows} times, in {runs} runs of the trace unit, because a buffer of \
         {size} filled up. Choose a larger one (`-m ,{}K`), write to a faster disk, or trace less \
         with --filter, --duty or -S",
        size.as_u64() >> 8
    )]
    Overflowed { overflows: u64, runs: u64, size: ByteSize },
    #[error(
        "the trace unit flagged {0} runs as possibly incomplete; decoding will show the gaps. TRBE \
         has one for each half of its ring, and so fewer with a larger `-m ,SIZE`"
    )]
    Incomplete(u64),
    #[error(
        "the trace unit failed to start {0} times: another recorder probably holds the sink. End \
         it, or choose another sink"
    )]
    SinkBusy(u64),
    #[error(
        "lost {count} {what}, because a ring of {size} filled up. Choose a larger one (`-m {}K`), \
         or sample less often",
        size.as_u64() >> 8
    )]
    Lost { count: u64, what: String, size: ByteSize },
    #[error("the kernel or the hardware dropped {0} samples: sample less often")]
    Dropped(u64),
    #[error(
        "the kernel throttled sampling {0} times, so samples are missing: lower -F, or raise -c"
    )]
    Throttled(u64),
    #[error(
        "could not keep a copy of {path}: {problem}. To decode, supply it with --symfs or --image"
    )]
    NotKept { path: String, problem: String },
    #[error("cannot write to the build-id cache {}: {problem}", cache.display())]
    CacheFailed { cache: PathBuf, problem: String },
    /// The error itself is returned once the command has ended.
    #[error("recording has stopped on an error; the command runs on, and Ctrl-C ends it")]
    Abandoned,
}
