//! Addresses, symbols and lines of files from real compilers and linkers, against binutils.

use std::sync::Arc;

use auxtrace::internals::image::{BuildId, Given, Image, Images, Search};
use auxtrace_synth::{Arch, Assembler, Program, oracle};

use crate::support::{Scratch, under};

const SOURCE: &str = "int puts(const char *); int abs(int); long atol(const char *);
int data[100] = {1};
__attribute__((noinline)) static int inner(const char *s) { return puts(s) + data[2]; }
int outer(const char *s) { return inner(s) + atol(s); }
int main(int n, char **words) { return outer(words[0]); }
";

fn open(scratch: &Scratch, name: &str) -> Arc<Image> {
    under(&scratch.path("")).binary(name, None).image().unwrap().clone()
}

fn name_at(image: &Image, address: u64) -> Option<&str> {
    Some(image.symbol(image.offset(address)?)?.name())
}

/// Each label in objdump's listing: its address, its name and its file offset.
fn labels(scratch: &Scratch, objdump: &str, file: &str) -> Vec<(u64, String, u64)> {
    let label = |line: &str| {
        let (address, rest) = line.split_once(" <")?;
        let (name, offset) = rest.strip_suffix("):")?.split_once("> (File Offset: 0x")?;
        let hex = |text| u64::from_str_radix(text, 16).ok();
        Some((hex(address)?, name.into(), hex(offset)?))
    };
    scratch.tool(&format!("{objdump} -dF {file}")).lines().filter_map(label).collect()
}

#[test]
fn offsets_functions_and_plt_stubs_agree_with_objdump_in_every_layout() {
    let x86 = ["-fcf-protection -Wl,-z,ibtplt", "-fno-builtin -m32 -shared -fPIC -nostdlib"];
    let arm = [
        "-mbranch-protection=bti -no-pie -Wl,-z,force-bti",
        "-Wl,-z,max-page-size=65536 -shared -fPIC",
    ];
    for (prefix, particular) in [("x86_64-linux-gnu-", x86), ("aarch64-linux-gnu-", arm)] {
        if !oracle::available(&format!("{prefix}gcc")) || !oracle::available("ld.lld") {
            continue;
        }
        let scratch = Scratch::new();
        scratch.write("a.c", SOURCE);
        // A cross compiler looks for the linker only where it is told to.
        std::os::unix::fs::symlink(scratch.tool("which ld.lld").trim(), scratch.path("ld.lld"))
            .unwrap();
        let common = [
            "-pie -fPIE",
            "-no-pie",
            "-B. -fuse-ld=lld -pie -fPIE",
            "-B. -fuse-ld=lld -shared -fPIC",
        ];
        for flags in common.into_iter().chain(particular) {
            scratch.tool(&format!("{prefix}gcc -O0 a.c -o a {flags}"));
            let image = open(&scratch, "/a");
            let mut labels = labels(&scratch, &format!("{prefix}objdump"), "a");
            labels.retain(|it| ["inner", "outer", "puts@plt", "atol@plt"].contains(&it.1.as_str()));
            assert_eq!(labels.len(), 4, "{prefix} {flags}");
            for (address, name, offset) in labels {
                assert_eq!(image.offset(address), Some(offset), "{name} with {flags}");
                assert_eq!(image.address(offset), Some(address));
                assert_eq!(name_at(&image, address), Some(&*name), "{prefix} {flags}");
                assert_eq!(image.symbol(offset + 4).unwrap().start, address);
            }
            assert_eq!(image.offset(image.address_of("data").unwrap()), None, "data is not code");
        }
    }
}

#[test]
fn arm_stubs_and_thumb_functions_are_named() {
    if !oracle::available("llvm-mc-19") || !oracle::available("ld.lld") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write(
        "a.s",
        ".thumb\n.globl f\n.type f,%function\nf: nop\nbl puts\nbl atol\nbx lr\n.size f,.-f\n",
    );
    scratch.tool("llvm-mc-19 -triple=armv7a-linux-gnueabi -filetype=obj a.s -o a.o");
    scratch.tool("ld.lld -shared a.o -o a");
    let image = open(&scratch, "/a");
    let offsets = image.executable()[0].clone();
    let mut names: Vec<_> =
        offsets.clone().filter_map(|it| Some(image.symbol(it)?.name())).collect();
    names.dedup();
    assert_eq!(names, ["f", ".plt", "puts@plt", "atol@plt"]);
    assert_eq!(image.symbol(offsets.start).unwrap().start % 2, 0);
}

/// Leaves `app`, stripped, and `app.debug`. Returns the address of `inner`.
fn split(scratch: &Scratch, flags: &str) -> u64 {
    scratch.write("a.c", SOURCE);
    scratch.tool(&format!("gcc -g a.c -o whole {flags}"));
    scratch.tool("objcopy --only-keep-debug --compress-debug-sections whole app.debug");
    scratch.tool("objcopy --strip-all --add-gnu-debuglink=app.debug whole app");
    open(scratch, "/whole").address_of("inner").unwrap()
}

#[track_caller]
fn assert_code_and_names(images: &Images, scratch: &Scratch, inner: u64) {
    let stripped = scratch.read("app");
    let binary = images.binary("/bin/app", BuildId::of(&stripped));
    let image = binary.image().unwrap();
    assert!(image.code().bytes() == stripped);
    assert_eq!(name_at(image, inner), Some("inner"));
    let (file, line) = image.line(image.offset(inner).unwrap()).unwrap();
    assert!(file.ends_with("a.c") && line == 3, "{file}:{line}");
}

#[test]
fn code_comes_from_the_stripped_file_and_names_from_the_debug_file_whichever_is_first() {
    if !oracle::available("gcc") || !oracle::available("objcopy") {
        return;
    }
    let built = Scratch::new();
    let inner = split(&built, "-Wl,--build-id");
    let hex = BuildId::of(&built.read("app")).unwrap().to_string();
    let link = format!(".build-id/{}/{}", &hex[..2], &hex[2..]);
    let cached = |name: &str| format!(".debug/{link}/{name}");
    for (code, debug) in [
        ("bin/app".into(), "bin/app.debug".into()),
        ("bin/app".into(), "bin/.debug/app.debug".into()),
        ("bin/app".into(), format!("usr/lib/debug/{link}.debug")),
        ("bin/app".into(), cached("debug")),
        ("bin/app".into(), "any/where".into()),
        (cached("elf"), "bin/app".into()),
    ] as [(String, String); 6]
    {
        let symfs = Scratch::new();
        symfs.write(&code, built.read("app"));
        symfs.write(&debug, built.read("app.debug"));
        assert_code_and_names(&under(&symfs.path("")), &built, inner);
    }

    let elsewhere = Scratch::new();
    let files = [
        elsewhere.write("names", built.read("app.debug")),
        elsewhere.write("code", built.read("app")),
    ];
    for order in [[0, 1], [1, 0]] {
        let images = order.map(|it| Given { path: files[it].clone(), address: None }).to_vec();
        assert_code_and_names(
            &Images::new(Search { images, ..Search::default() }).unwrap(),
            &built,
            inner,
        );
    }
}

#[test]
fn without_a_build_id_the_debuglink_checksum_decides() {
    if !oracle::available("gcc") || !oracle::available("objcopy") {
        return;
    }
    let scratch = Scratch::new();
    let inner = split(&scratch, "-Wl,--build-id=none");
    assert_eq!(name_at(&open(&scratch, "/app"), inner), Some("inner"));
    scratch.write("app.debug", [scratch.read("app.debug"), vec![0]].concat());
    assert_eq!(name_at(&open(&scratch, "/app"), inner), None);
}

#[test]
fn names_are_demangled_and_cannot_drive_a_terminal() {
    // Each template argument is two of the one before.
    let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
    let bomb = digits.fold("_Z1f1aIiiE".to_owned(), |name, it| name + &format!("S_IS{it}_S{it}_E"));
    let long = format!("_RNvC1a70000{}", "b".repeat(70_000));
    let names = [
        ("_ZN5outer5inner17h0123456789abcdefE", "outer::inner"),
        ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
        ("_ZN2ns5Shape4areaEid", "ns::Shape::area(int, double)"),
        ("memcpy@@GLIBC_2.17", "memcpy"),
        ("red\x1b[31m\nline", "red\\u{1b}[31m\\nline"),
        (&bomb, &bomb),
        (&long, &long),
    ];
    let mut assembler = Assembler::new(Arch::A64, 0x1000);
    for (name, _) in names {
        assembler.function(name).ret();
    }
    let scratch = Scratch::new();
    scratch.write("app", assembler.finish().elf());
    let image = open(&scratch, "/app");
    for (offset, (_, wanted)) in (Program::FILE_OFFSET..).step_by(4).zip(names) {
        assert_eq!(image.symbol(offset).unwrap().name(), wanted);
    }
}
