//! What is recorded: which threads, on which CPUs.

use super::RecordFailure;
use super::perf::descriptor::Attachment;
use super::system::procfs;

/// What to record. With any but [`Command`](Self::Command), a command only sets the duration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// The command, from its `exec` on.
    #[default]
    Command,
    /// Every thread of these running processes.
    Processes(Vec<u32>),
    /// These running threads.
    Threads(Vec<u32>),
    /// Whatever runs.
    Machine,
}

/// How far an event reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Target,
    /// Wherever the target's mappings can change: in all threads of its processes, on any CPU.
    Processes,
    /// Every thread on every CPU.
    Machine,
}

/// A target as it is at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolvedTarget {
    pub target: Target,
    /// The CPUs that were asked for; `None` if each thread has a buffer that follows it.
    pub cpus: Option<Vec<u32>>,
    pub online: Vec<u32>,
    /// Like the next two, empty for the whole machine.
    pub processes: Vec<u32>,
    threads: Vec<u32>,
    /// Every thread of `processes`.
    siblings: Vec<u32>,
}

impl ResolvedTarget {
    /// `cpus` is `None` for a buffer for each thread.
    pub fn new(
        target: Target,
        cpus: Option<Vec<u32>>,
        online: Vec<u32>,
    ) -> Result<Self, RecordFailure> {
        let (what, ids) = match &target {
            Target::Processes(pids) => ("process", &pids[..]),
            Target::Threads(tids) => ("thread", &tids[..]),
            Target::Command | Target::Machine => ("", &[][..]),
        };
        let process = |&id| procfs::process_of(id).ok_or(RecordFailure::NoSuchTarget { what, id });
        let processes = procfs::sorted(ids.iter().map(process).collect::<Result<_, _>>()?);
        let mut scope =
            Self { target, cpus, online, processes, threads: Vec::new(), siblings: Vec::new() };
        scope.rescan();
        Ok(scope)
    }

    pub fn add_command(&mut self, pid: u32) {
        if self.target == Target::Command {
            (self.processes, self.threads, self.siblings) = (vec![pid], vec![pid], vec![pid]);
        }
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.target, Target::Processes(_) | Target::Threads(_))
    }

    /// The running threads that were chosen. A command and the whole machine have none.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// Every process that is a target by now.
    pub fn running_processes(&self) -> Vec<u32> {
        match self.target {
            Target::Machine => procfs::processes(),
            _ => self.processes.clone(),
        }
    }

    /// Reads the threads of running processes again, and says whether any is new.
    pub fn rescan(&mut self) -> bool {
        if !self.is_attached() {
            return false;
        }
        let now =
            procfs::sorted(self.processes.iter().flat_map(|&pid| procfs::threads(pid)).collect());
        let any_new = now.iter().any(|tid| self.siblings.binary_search(tid).is_err());
        self.threads = now.clone();
        if let Target::Threads(tids) = &self.target {
            self.threads.retain(|tid| tids.contains(tid));
        }
        self.siblings = now;
        any_new
    }

    /// Where to open an event.
    pub fn places(&self, reach: Reach) -> Vec<Attachment> {
        let threads = match reach {
            _ if self.target == Target::Machine => None,
            Reach::Target => Some(&self.threads),
            Reach::Processes => Some(&self.siblings),
            Reach::Machine => None,
        };
        let cpus = match reach {
            Reach::Target => self.cpus.as_ref(),
            _ => self.cpus.as_ref().map(|_| &self.online),
        };
        let each = |ids: Option<&Vec<u32>>| match ids {
            Some(ids) => ids.iter().copied().map(Some).collect(),
            None => vec![None],
        };
        let cpus: Vec<Option<u32>> = each(cpus);
        let threads = each(threads);
        let on = |cpu| threads.iter().map(move |&tid| Attachment { tid, cpu });
        cpus.into_iter().flat_map(on).collect()
    }
}
