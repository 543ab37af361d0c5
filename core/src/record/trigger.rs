//! A hardware breakpoint on a function, in each process that maps it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use rustix::io::Errno;

use crate::image::BuildId;
use crate::perfdata::{FileIdentity, Mmap, RecordHeader, kind, sample_type};
use crate::record::buffers::RingBuffer;
use crate::record::perf::descriptor::{Attachment, Descriptor, dummy};
use crate::record::perf::refusal::explain_open;
use crate::record::plan::EventPlan;
use crate::record::system::procfs;
use crate::record::system::symbols::{self, FunctionTable};
use crate::record::{RecordFailure, Trigger};

/// What the kernel takes as the length of an instruction.
const BREAKPOINT_LEN: u64 = if cfg!(target_arch = "x86_64") { 8 } else { 4 };

pub struct Breakpoints {
    pub function: String,
    /// The file that it is in.
    pub path: PathBuf,
    build_id: Option<BuildId>,
    inode: u64,
    /// In the file. A function can have several copies, such as C++ overloads.
    offsets: Vec<u64>,
    /// How many snapshots are still to be taken.
    pub remaining: u64,
    pub was_hit: bool,
    /// Each with its process and address.
    armed: Vec<(u32, u64, Descriptor)>,
}

impl Breakpoints {
    /// Finds the function: in its file, or else among `processes`' files, or else in `program`.
    pub fn find(
        trigger: &Trigger,
        processes: &[u32],
        program: Option<&Path>,
    ) -> Result<Self, RecordFailure> {
        let refuse =
            |problem| RecordFailure::Trigger { function: trigger.function.clone(), problem };
        let files: Vec<PathBuf> = match (&trigger.file, processes) {
            (Some(file), _) => vec![symbols::locate(file, processes).map_err(refuse)?.1],
            (None, []) => program.and_then(symbols::program).into_iter().collect(),
            (None, _) => {
                (symbols::mapped_files(processes).into_iter().map(|(_, path)| path)).collect()
            }
        };
        let mut problem = None;
        for path in files {
            let code = match FunctionTable::of_file(&path) {
                Ok(code) => code,
                Err(unreadable) => {
                    problem.get_or_insert(unreadable);
                    continue;
                }
            };
            let found = code.all_called(&trigger.function);
            if !found.is_empty() {
                return Ok(Self {
                    function: trigger.function.clone(),
                    build_id: code.build_id,
                    inode: path.metadata()?.ino(),
                    offsets: found.iter().map(|function| function.range.start).collect(),
                    remaining: trigger.count,
                    was_hit: false,
                    armed: Vec::new(),
                    path,
                });
            }
            problem.get_or_insert_with(|| code.lacks(&trigger.function));
        }
        let problem = problem.unwrap_or("there is no program to look in".into());
        Err(refuse(match trigger.file {
            Some(_) => problem,
            None => format!("{problem}. If it is in another file, write FUNCTION@FILE"),
        }))
    }

    /// Where the function is, if `mmap` holds it.
    pub fn addresses<'a>(&'a self, mmap: &'a Mmap) -> impl Iterator<Item = u64> + 'a {
        let is_file = match mmap.identity {
            FileIdentity::BuildId(id) => BuildId::new(id) == self.build_id,
            FileIdentity::Inode { inode, .. } => self.build_id.is_none() && inode == self.inode,
        };
        let offsets = self.offsets.iter().filter(move |_| is_file);
        let within = offsets.filter_map(|offset| offset.checked_sub(mmap.pgoff));
        within.filter(|&it| it < mmap.len).map(|it| mmap.start + it)
    }

    /// Watches `address` in every thread of `pid`, and in those that they start. A call rings one
    /// of `bells`.
    pub fn arm(
        &mut self,
        pid: u32,
        address: u64,
        bells: &[RingBuffer],
        plan: &EventPlan,
    ) -> Result<(), String> {
        self.armed.retain(|(.., descriptor)| !descriptor.has_ended());
        if self.remaining == 0 || self.armed.iter().any(|it| (it.0, it.1) == (pid, address)) {
            return Ok(());
        }
        let attr = attr(address, plan);
        // A thread that starts meanwhile may have inherited one, and a second does no harm.
        let mut done = Vec::new();
        for _ in 0..2 {
            let mut threads = procfs::threads(pid);
            threads.retain(|tid| done.binary_search(tid).is_err());
            for (tid, bell) in threads.iter().flat_map(|&tid| bells.iter().map(move |it| (tid, it)))
            {
                let Attachment { tid: owner, cpu } = bell.place();
                if cpu.is_none() && owner != Some(tid) {
                    continue;
                }
                let place = Attachment { tid: Some(tid), cpu };
                let opened = Descriptor::open(&attr, place, None).and_then(|descriptor| {
                    descriptor.set_output(&bell.writers[0])?;
                    descriptor.switch(true).map(|()| descriptor)
                });
                match opened {
                    Ok(descriptor) => self.armed.push((pid, address, descriptor)),
                    Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => {}
                    Err(error) => return Err(explain_open(&error, &attr, place, false)),
                }
            }
            done = threads;
        }
        Ok(())
    }

    /// The thread of the first call among a bell's `records`. Calls that come together count once.
    pub fn hit(&mut self, mut records: &[u8]) -> Option<u32> {
        while let Some(header) = RecordHeader::parse(records).filter(|_| self.remaining > 0) {
            if header.kind == kind::SAMPLE {
                (self.remaining, self.was_hit) = (self.remaining - 1, true);
                let tid = records.get(RecordHeader::SIZE + 4..)?.first_chunk()?;
                return Some(u32::from_ne_bytes(*tid));
            }
            records = records.get(header.record_size().max(RecordHeader::SIZE)..)?;
        }
        None
    }

    /// After the last snapshot, lets the function run at full speed again.
    pub fn disarm_if_done(&mut self) {
        if self.remaining == 0 {
            self.armed.clear();
        }
    }
}

fn attr(address: u64, plan: &EventPlan) -> perf_event_attr {
    let mut attr = perf_event_attr {
        type_: sys::PERF_TYPE_BREAKPOINT,
        config: 0,
        bp_type: sys::HW_BREAKPOINT_X,
        sample_type: sample_type::TID,
        ..dummy()
    };
    attr.bp_addr = address;
    attr.bp_len = BREAKPOINT_LEN;
    attr.set_inherit(plan.inherit.into());
    // After `exec` the address means other code.
    attr.set_remove_on_exec(plan.abilities.remove_on_exec.into());
    attr
}
