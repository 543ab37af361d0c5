//! Inlined frames from real compilers' DWARF, against llvm-symbolizer.

use std::fs;

use auxtrace_synth::oracle;

use crate::support::{Scratch, under};

const SYMBOLIZER: &str = "llvm-symbolizer-19";

const HEADER: &str = "namespace shapes {
template <typename T> inline T square(T x) { return x * x; }
struct Grid {
    int area(const int *sides, int n) const;
};
inline int Grid::area(const int *sides, int n) const
{
    int sum = 0;
    for (int i = 0; i < n; i++) sum += sides[i] > 3 ? square(sides[i]) : square(n + i) / sides[0];
    return sum;
}
}
int other(const int *sides, int n);
";
const MAIN: &str = "#include \"shapes.h\"
int sides[9] = {1, 5};
int discarded(int n) { return shapes::Grid().area(sides, n) * 3; }
int main(int n, char **)
{
    return shapes::Grid().area(sides, n) + other(sides, n);
}
";
const OTHER: &str = "#include \"shapes.h\"
int other(const int *sides, int n) { return shapes::Grid().area(sides + 1, n) + shapes::square(n); }
";

fn build(command: &str) -> Scratch {
    let scratch = Scratch::new();
    for (name, text) in [("shapes.h", HEADER), ("main.cc", MAIN), ("other.cc", OTHER)] {
        scratch.write(name, text);
    }
    let flags = "-O2 -ffunction-sections -Wl,--gc-sections,--build-id";
    scratch.tool(&format!("{command} {flags} main.cc other.cc -o app"));
    scratch
}

/// A line for each frame of each byte of the program's own code, whose addresses it gives too.
fn frames(scratch: &Scratch) -> (Vec<u64>, Vec<String>) {
    let image = under(&scratch.path("")).binary("/app", None).image().unwrap().clone();
    let is_own = |offset: &u64| {
        image
            .symbol(*offset)
            .is_some_and(|it| it.name() == "main" || it.name().starts_with("other"))
    };
    let offsets: Vec<_> = image.executable().iter().cloned().flatten().filter(is_own).collect();
    let lines = offsets.iter().flat_map(|&offset| image.frames(offset)).map(|it| {
        let (name, file) = (it.linkage_name().unwrap(), it.file.unwrap_or_default());
        format!("{name}:{} {file}:{}.{}", it.first_line, it.line, it.discriminator)
    });
    (offsets.iter().map(|&offset| image.address(offset).unwrap()).collect(), lines.collect())
}

fn expected(scratch: &Scratch, addresses: &[u64]) -> Vec<String> {
    let addresses: String = addresses.iter().map(|it| format!(" {it:#x}")).collect();
    let options = "--no-debuginfod --no-demangle --output-style=JSON --obj app";
    let answers = scratch.tool(&format!("{SYMBOLIZER} {options} {addresses}"));
    let answers: Vec<serde_json::Value> = serde_json::from_str(&answers).unwrap();
    let lines = answers.iter().flat_map(|it| it["Symbol"].as_array().unwrap()).map(|it| {
        let [name, file] = ["FunctionName", "FileName"].map(|key| it[key].as_str().unwrap());
        format!("{name}:{} {file}:{}.{}", it["StartLine"], it["Line"], it["Discriminator"])
    });
    lines.collect()
}

#[test]
fn every_kind_of_dwarf_gives_the_frames_that_llvm_finds() {
    if !["g++", "clang++-19", "ld.lld-19", SYMBOLIZER].into_iter().all(oracle::available) {
        return;
    }
    for command in [
        "g++ -gdwarf-4",
        "g++ -gdwarf-5 -gz",
        "g++ -gdwarf-5 -flto",
        "clang++-19 -gdwarf-4 -gsplit-dwarf -fdebug-info-for-profiling",
        "clang++-19 -gdwarf-5 -gsplit-dwarf -fdebug-types-section",
        "clang++-19 -gdwarf-5 -fdebug-info-for-profiling -fuse-ld=lld -gz=zstd",
        "clang++-19 -gdwarf-5 -fuse-ld=lld -flto",
    ] {
        let scratch = build(command);
        let (addresses, found) = frames(&scratch);
        assert!(
            found.iter().any(|it| it.contains("square") && it.contains("shapes.h:2.")),
            "{command}"
        );
        assert_eq!(found, expected(&scratch, &addresses), "{command}");
    }
}

#[test]
fn sections_that_were_renamed_when_compressed_are_read() {
    if !["g++", "objcopy"].into_iter().all(oracle::available) {
        return;
    }
    let scratch = build("g++ -g");
    let (_, plain) = frames(&scratch);
    assert!(plain.iter().any(|it| it.contains("shapes.h:2.")));
    scratch.tool("objcopy --compress-debug-sections=zlib-gnu app");
    assert_eq!(frames(&scratch).1, plain);
}

#[test]
fn split_dwarf_is_found_beside_a_binary_that_was_moved() {
    if !["g++", "clang++-19", "llvm-dwp-19"].into_iter().all(oracle::available) {
        return;
    }
    // llvm-dwp 19 never finishes on GCC's DWARF 5.
    for compiler in ["g++ -gdwarf-4", "clang++-19 -gdwarf-5"] {
        let command = format!("{compiler} -fdebug-prefix-map=/=/absent/");
        let without_folders = |scratch: &Scratch| {
            let folder = scratch.path("").to_string_lossy().into_owned();
            Vec::from_iter(frames(scratch).1.iter().map(|it| it.replace(&folder, "")))
        };
        let whole = without_folders(&build(&command));
        let split = build(&format!("{command} -gsplit-dwarf"));
        assert_eq!(without_folders(&split), whole);

        split.tool("llvm-dwp-19 app-main.dwo app-other.dwo -o app.dwp");
        ["app-main.dwo", "app-other.dwo"]
            .iter()
            .for_each(|it| fs::remove_file(split.path(it)).unwrap());
        assert_eq!(without_folders(&split), whole);

        fs::remove_file(split.path("app.dwp")).unwrap();
        let (addresses, bare) = frames(&split);
        assert_eq!(bare.len(), addresses.len(), "each keeps its symbol and its line");
    }
}

#[test]
fn names_that_dwz_moved_to_a_shared_file_are_found() {
    if !["g++", "dwz"].into_iter().all(oracle::available) {
        return;
    }
    let scratch = build("g++ -gdwarf-4");
    let (_, before) = frames(&scratch);
    scratch.write("twin", scratch.read("app"));
    scratch.tool("dwz -m shared.debug -M /absent/shared.debug app twin");
    assert_eq!(frames(&scratch).1, before);
    fs::remove_file(scratch.path("shared.debug")).unwrap();
    let image = under(&scratch.path("")).binary("/app", None).image().unwrap().clone();
    let mut all = image.executable().iter().cloned().flatten().flat_map(|it| image.frames(it));
    assert!(all.any(|frame| frame.is_inlined && frame.function().is_none()));
}

#[test]
fn a_partial_unit_does_not_claim_the_code_of_the_line_table_that_it_shares() {
    if !["g++", "dwz"].into_iter().all(oracle::available) {
        return;
    }
    // The header gives both units enough in common for dwz to move.
    let scratch = build("g++ -gdwarf-4 -include cstdlib");
    let (_, before) = frames(&scratch);
    scratch.tool("dwz app");
    assert_eq!(frames(&scratch).1, before);
}
