//! A capture with no build id, read against a file that is not the one that ran.

use auxtrace_synth::{Odds, Program, Runner};

use crate::maker::{Maker, Setup, Thread, Unit};
use crate::support::{Scratch, assert_says};

#[test]
fn its_counts_do_not_go_under_that_files_id() {
    for unit in [Unit::etm(), Unit::pt()] {
        let (scratch, thread) = (Scratch::new(), Thread { pid: 100, tid: 100 });
        for (name, seed) in [("other", 2), ("same", 1)] {
            let programs = [Program::random(unit.arch(), 0x40_0000, 12, seed)];
            scratch.write("app", programs[0].elf());
            let mut maker = Maker::new(&scratch.path(""), Setup::per_thread(unit.clone()));
            maker.exec(thread, "app");
            maker.map_file(thread, "/app", 0x40_0000..0x41_0000, Program::FILE_OFFSET);
            maker.run(thread, 0, &Runner::new(&programs, Odds::BUSY, seed).flow(3000));
            std::fs::rename(maker.finish(), scratch.path(name)).unwrap();
        }
        let line = |captures| format!("profile {captures} --symfs . --format bolt");
        let [alone, both] = ["same", "other same"].map(|it| scratch.trace(&line(it)));
        assert_eq!((alone.code, both.code), (0, 0), "{}", both.err);
        assert_eq!(both.out, alone.out);
        assert_says(&both.err, &["no build id", "left out"]);
        scratch.assert_fails(&line("other"), 1, &["there are no counts", "--symfs"]);
    }
}
