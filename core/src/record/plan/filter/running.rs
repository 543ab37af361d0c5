//! Filters by file in a process that has mapped the file already.
//!
//! The kernel applies such a filter to the first mapping that touches its offsets, executable or
//! not, and counts a mapping's end as a part of it. GNU ld's x86-64 layout has read-only data that
//! ends where the code starts, and lld's shares a page between the two, so the range would be empty
//! or in data. Only then are addresses given instead, since they do not follow an `exec`.

use std::ops::Range;

use super::{Filter, FilterFile, identity};
use crate::perfdata::Mmap;
use crate::record::system::procfs::{Maps, paths_to};

/// `filters` for the process `pid`, if the kernel would misplace any of them there.
pub fn for_process(filters: &[Filter], pid: u32) -> Option<Vec<Filter>> {
    filters.iter().find(|filter| filter.file.is_some())?;
    let maps = Maps::of(pid)?;
    let correct = |filter: &Filter| {
        let mappings = mappings_of(filter.file.as_ref()?, &maps);
        let range = correction(filter.start..filter.start + filter.size.unwrap_or(0), &mappings)?;
        let size = filter.size.map(|_| range.end - range.start);
        Some(Filter { action: filter.action, start: range.start, size, file: None })
    };
    let corrected: Vec<Option<Filter>> = filters.iter().map(correct).collect();
    corrected.iter().flatten().next()?;
    Some(corrected.into_iter().zip(filters).map(|(new, old)| new.unwrap_or(old.clone())).collect())
}

fn mappings_of<'a>(file: &FilterFile, maps: &'a Maps) -> Vec<Mmap<'a>> {
    // On overlay and btrfs file systems, the numbers in the list of mappings are not `stat`'s.
    let is_file = |mmap: &Mmap| paths_to(mmap).find_map(|it| identity(&it)) == Some(file.identity);
    let listed = maps.code().find(is_file).map(|mmap| mmap.identity);
    maps.all().filter(|mmap| Some(mmap.identity) == listed).collect()
}

/// The addresses of the code at `offsets`, unless the kernel finds the same. An empty range stands
/// for one instruction.
fn correction(offsets: Range<u64>, mappings: &[Mmap]) -> Option<Range<u64>> {
    let end = |mmap: &Mmap| mmap.pgoff + mmap.len;
    let addresses = |mmap: &Mmap| {
        let address = |offset: u64| mmap.start + (offset.clamp(mmap.pgoff, end(mmap)) - mmap.pgoff);
        address(offsets.start)..address(offsets.end)
    };
    let touches = |mmap: &&Mmap| offsets.start <= end(mmap) && offsets.end >= mmap.pgoff;
    let holds = |mmap: &&Mmap| {
        mmap.is_executable()
            && offsets.start < end(mmap)
            && (offsets.end > mmap.pgoff || offsets.start >= mmap.pgoff)
    };
    // `mprotect` and `madvise` can cut the code into several mappings.
    let code = mappings.iter().filter(holds).map(addresses);
    let code =
        code.reduce(|all, next| if next.start == all.end { all.start..next.end } else { all })?;
    (mappings.iter().find(touches).map(addresses) != Some(code.clone())).then_some(code)
}

#[cfg(test)]
mod tests {
    use super::super::resolve;
    use super::*;

    /// Each is its address, file offset, size and whether it is code.
    fn corrected(offsets: Range<u64>, layout: &[(u64, u64, u64, bool)]) -> Option<Range<u64>> {
        let mmap = |&(start, pgoff, len, is_code)| {
            let prot = if is_code { 5 } else { 1 };
            Mmap { start, pgoff, len, prot, ..Mmap::default() }
        };
        correction(offsets, &Vec::from_iter(layout.iter().map(mmap)))
    }

    #[test]
    fn addresses_are_given_only_where_the_kernel_would_miss_the_code() {
        let gnu = [(0x8000, 0, 0x1000, false), (0x9000, 0x1000, 0x2000, true)];
        assert_eq!(corrected(0x1000..0x2800, &gnu), Some(0x9000..0xa800));
        assert_eq!(corrected(0x1010..0x1020, &gnu), None);
        assert_eq!(corrected(0x10..0x20, &gnu), None);

        let lld = [
            (0x8000, 0, 0x1000, false),
            (0x9000, 0, 0x2000, true),
            (0xb000, 0x1000, 0x1000, false),
        ];
        assert_eq!(corrected(0x400..0x1800, &lld), Some(0x9400..0xa800));
        assert_eq!(corrected(0x400..0x400, &lld), Some(0x9400..0x9400));
        assert_eq!(corrected(0x1400..0x1410, &lld), None);

        let code_first = [(0x8000, 0, 0x2000, true), (0xa000, 0x1000, 0x1000, false)];
        assert_eq!(corrected(0..0x1800, &code_first), None);
        let cut = [(0x8000, 0, 0x1000, true), (0x9000, 0x1000, 0x1000, true)];
        assert_eq!(corrected(0..0x1800, &cut), Some(0x8000..0x9800));
        assert_eq!(corrected(0..0x1800, &[]), None);
    }

    #[test]
    fn a_running_programs_filter_holds_its_code() {
        let (pid, own) = (std::process::id(), std::env::current_exe().unwrap());
        let filters = resolve(own.to_str().unwrap(), &[pid]).unwrap();
        assert!(super::super::for_decoder(&filters).ends_with(&format!("@{}", own.display())));
        let maps = Maps::of(pid).unwrap();
        let first = mappings_of(filters[0].file.as_ref().unwrap(), &maps)[0];
        match for_process(&filters, pid).as_deref() {
            Some([Filter { start, size: Some(size), file: None, .. }]) => {
                assert!((*start..start + size).contains(&((corrected as *const ()).addr() as u64)));
            }
            other => assert!(other.is_none() && first.is_executable(), "{other:?}"),
        }
    }
}
