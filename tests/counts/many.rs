//! Many captures in one run.

use std::fs;

use auxtrace::Opener;
use auxtrace::profile::Counts;
use auxtrace_synth::Program;
use tempfile::TempDir;

use crate::maker::Unit;
use crate::support::{Lines, listing, profile, record};

const LINKED: u64 = 0x40_0000;

#[test]
fn seven_captures_at_seven_addresses_are_summed_from_one_reading_of_the_program() {
    for unit in [Unit::etm(), Unit::pt()] {
        let folder = TempDir::new().unwrap();
        let app_at = |base| Program::random(unit.arch(), base, 200, 1);
        let names = [0, 1, 2, 3, 4, 5, 6].map(|index| format!("{index}.data"));
        let mut wanted = Lines::default();
        for (seed, name) in (0..).zip(&names) {
            let app = [app_at(0x55_0000_0000 + seed * 0x123_4000)];
            let flow = record(folder.path(), name, unit.clone(), &app, seed);
            wanted.add(&flow, app[0].range(), LINKED);
        }
        fs::write(folder.path().join("app"), app_at(LINKED).elf()).unwrap();

        let mut files = listing(folder.path());
        let arguments = format!("{} --symfs . --format bolt -o sum", names.join(" "));
        profile(folder.path(), &arguments).success();
        assert_eq!(Lines::read(folder.path().join("sum")), wanted);
        files.push("sum".into());
        assert_eq!(listing(folder.path()), files);

        // Once it has been read, the program's file is not needed again.
        let (opener, mut counts) = (Opener::new().symfs(folder.path()), Counts::default());
        for name in names {
            let capture = opener.open(folder.path().join(name)).unwrap();
            assert!(capture.decoder().count_branches(&mut counts).unwrap().gaps.is_empty());
            let _ = fs::remove_file(folder.path().join("app"));
        }
    }
}
