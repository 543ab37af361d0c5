//! `trace record` on a real Linux perf core, in a QEMU guest whose trace unit is a stand-in.
//!
//! These tests are ignored unless asked for; `.ci/guest` runs them. Each guest boots once and runs
//! `scenarios.sh`, and the tests judge the files that come back.
#![cfg(all(target_os = "linux", feature = "cli"))]

mod code;
mod endings;
mod like_perf;
mod recording;
mod rig;
mod rings;
mod targets;

/// Makes each function a test for both trace units.
macro_rules! for_both_units {
    ($($test:ident),* $(,)?) => {
        $(mod $test {
            #[test]
            #[ignore = "needs the guest"]
            fn etm() {
                super::$test(crate::rig::Guest::etm());
            }

            #[test]
            #[ignore = "needs the guest"]
            fn pt() {
                super::$test(crate::rig::Guest::pt());
            }
        })*
    };
}
use for_both_units;
