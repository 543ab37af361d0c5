//! Where binaries are looked for, and which are refused.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::Arc;

use auxtrace::internals::image::{BuildId, Given, Images, Search, cache};
use auxtrace_synth::{Program, oracle};
use rayon::prelude::*;

use crate::support::{Scratch, assert_says, id, program, under};

fn found(images: &Images, path: &str, id: Option<BuildId>) -> Result<PathBuf, String> {
    let binary = images.binary(path, id);
    binary.image().map(|it| it.path().into()).map_err(|it| it.to_string())
}

fn on_host(scratch: &Scratch) -> Images {
    let home = Some(scratch.path("home"));
    Images::new(Search { home, ..Search::default() }).unwrap()
}

fn given(names: &[String]) -> Result<Images, String> {
    let given = |name: &String| match name.rsplit_once("@0x") {
        Some((path, hex)) => {
            Given { path: path.into(), address: u64::from_str_radix(hex, 16).ok() }
        }
        None => Given { path: name.into(), address: None },
    };
    let images = names.iter().map(given).collect();
    Images::new(Search { images, ..Search::default() }).map_err(|it| it.to_string())
}

#[test]
fn another_build_at_the_recorded_path_gives_way_to_the_cache() {
    let (scratch, ran, other) = (Scratch::new(), program(1), program(2));
    let path = scratch.write("bin/app", other.elf());
    let path = path.to_str().unwrap();

    let miss = found(&on_host(&scratch), path, id(&ran)).unwrap_err();
    let (wanted, there) = (id(&ran).unwrap().to_string(), id(&other).unwrap());
    let in_cache = format!(".debug/.build-id/{}/{}/elf: no such file", &wanted[..2], &wanted[2..]);
    assert_says(&miss, &[&wanted, &format!("{path}: another build, with id {there}"), &in_cache]);

    assert_eq!(cache::add(&scratch.path("home/.debug"), path, &ran.elf()).unwrap(), id(&ran));
    let place = found(&on_host(&scratch), path, id(&ran)).unwrap();
    assert_eq!(fs::read(place).unwrap(), ran.elf());
}

#[test]
fn every_layout_of_the_cache_is_read() {
    let app = program(1);
    let hex = id(&app).unwrap().to_string();
    let link = format!("home/.debug/.build-id/{}/{}", &hex[..2], &hex[2..]);
    let entry = format!("home/.debug/opt/app/{hex}");
    for (file, linked) in
        [(format!("{entry}/elf"), true), (entry.clone(), true), (format!("{entry}/elf"), false)]
    {
        let scratch = Scratch::new();
        scratch.write(&file, app.elf());
        if linked {
            fs::create_dir_all(scratch.path(&link).parent().unwrap()).unwrap();
            symlink(scratch.path(&entry), scratch.path(&link)).unwrap();
        }
        found(&on_host(&scratch), "/opt/app", id(&app)).unwrap();
    }
}

#[test]
fn perf_reads_what_is_added_to_the_cache_and_the_reverse() {
    if !oracle::available("perf") {
        return;
    }
    let (scratch, ours, theirs) = (Scratch::new(), program(1), program(2));
    let folder = scratch.path("home/.debug");
    // perf lists only entries whose original is still there.
    let original = scratch.write("ours", ours.elf()).display().to_string();
    cache::add(&folder, &original, &ours.elf()).unwrap();
    let perf = format!("perf --buildid-dir {} buildid-cache", folder.display());
    assert_says(
        &scratch.tool(&format!("{perf} --list")),
        &[&format!("{} {original}", id(&ours).unwrap())],
    );

    let path = scratch.write("theirs", theirs.elf());
    scratch.tool(&format!("{perf} --add theirs"));
    fs::remove_file(&path).unwrap();
    found(&on_host(&scratch), path.to_str().unwrap(), id(&theirs)).unwrap();
}

#[test]
fn a_short_id_that_perf_padded_still_matches() {
    let padded = [&[7; 8][..], &[0; 12]].concat();
    assert_eq!(BuildId::new(&padded), BuildId::new(&[7; 8]));
    assert_eq!(BuildId::new(&[9; 32]), BuildId::new(&[9; 20]));
    assert_ne!(BuildId::new(&[7; 16]), BuildId::new(&[7; 8]));
    assert_eq!(BuildId::new(&[0; 20]), None);
}

#[test]
fn symfs_hides_the_host_and_cannot_be_left() {
    let (scratch, app) = (Scratch::new(), program(1));
    let outside = scratch.write("outside", app.elf());
    scratch.write("symfs/unrelated", "text");
    let images = under(&scratch.path("symfs"));
    for path in [outside.to_str().unwrap(), "/../outside", "../outside", "/a/../../outside"] {
        found(&images, path, id(&app)).unwrap_err();
        found(&images, path, None).unwrap_err();
    }
    assert!(cache::add(&scratch.path("cache"), "/../../escaped", &app.elf()).is_err());
}

#[test]
fn a_build_tree_is_searched_by_id_but_not_by_name_alone() {
    let (scratch, app, other) = (Scratch::new(), program(1), program(2));
    scratch.write("libapp.so", other.elf());
    let wanted = scratch.write("obj/arm64/unstripped/libapp_intermediate.so", app.elf());
    let images = under(&scratch.path(""));
    assert_eq!(found(&images, "/system/lib64/libapp.so", id(&app)), Ok(wanted));
    found(&images, "/system/lib64/libapp.so", None).unwrap_err();
}

#[test]
fn what_is_no_regular_file_is_refused_without_blocking() {
    let scratch = Scratch::new();
    scratch.tool("mkfifo fifo");
    let fifo = scratch.path("fifo");
    let miss = found(&on_host(&scratch), fifo.to_str().unwrap(), None).unwrap_err();
    assert_says(&miss, &["not a regular file"]);
    found(&under(&scratch.path("")), "/fifo", id(&program(1))).unwrap_err();
    assert_says(
        &given(&[format!("{}@0x1000", fifo.display())]).err().unwrap(),
        &["not a regular file"],
    );
}

#[test]
fn a_replaced_file_is_used_only_if_its_id_vouches_for_it() {
    let (scratch, app) = (Scratch::new(), program(1));
    scratch.write("app", app.elf());
    found(&under(&scratch.path("")), "/app (deleted)", id(&app)).unwrap();
    found(&under(&scratch.path("")), "/app (deleted)", None).unwrap_err();
}

#[test]
fn a_cut_or_damaged_file_is_refused_or_safe_to_use() {
    let (scratch, app) = (Scratch::new(), program(1));
    let elf = app.elf();
    scratch.write("app", &elf[..Program::FILE_OFFSET as usize + 8]);
    assert_says(&found(&under(&scratch.path("")), "/app", None).unwrap_err(), &["cut short"]);

    let tables = Program::FILE_OFFSET as usize + app.code.len();
    for (at, value) in
        (0..0x100).chain(tables..elf.len() - 8).step_by(4).zip([u64::MAX, 0, 1 << 63].repeat(1000))
    {
        let mut damaged = elf.clone();
        damaged[at..at + 8].copy_from_slice(&value.to_le_bytes());
        scratch.write("app", damaged);
        if let Ok(image) = under(&scratch.path("")).binary("/app", None).image() {
            for placement in image.placements(1 << 63) {
                assert!(placement.offset + placement.len <= image.code().bytes().len() as u64);
                image.symbol(placement.offset);
                image.line(placement.offset);
            }
        }
    }
}

#[test]
fn a_given_file_stands_in_by_id_or_name_or_else_is_placed() {
    let (scratch, app, other) = (Scratch::new(), program(1), program(2));
    let name =
        |name: &str, program: &Program| scratch.write(name, program.elf()).display().to_string();

    let images = given(&[name("service@1.0", &app)]).unwrap();
    assert_eq!(images.placed()[0].start, app.base);
    found(&images, "/bin/app", id(&app)).unwrap();
    assert!(images.placed().is_empty());

    let images = given(&[name("app", &other)]).unwrap();
    assert_says(&found(&images, "/bin/app", id(&app)).unwrap_err(), &["another build"]);
    assert!(images.placed().is_empty(), "the other build must not load at its own addresses");
    found(&images, "/bin/app", None).unwrap();

    let images = given(&[name("app", &app) + "@0x7000"]).unwrap();
    let placed = &images.placed()[0];
    assert_eq!((placed.start, placed.offset), (0x7000, Program::FILE_OFFSET));
}

#[test]
fn mistakes_in_the_options_are_errors() {
    let scratch = Scratch::new();
    let flat = scratch.write("flash.bin", [0; 64]).display().to_string();
    assert_says(&given(&[flat]).err().unwrap(), &["flash.bin", "FILE@"]);
    assert_says(&given(&["absent.elf".into()]).err().unwrap(), &["absent.elf: no such file"]);
    let symfs = vec![scratch.path("absent")];
    assert!(Images::new(Search { symfs, ..Search::default() }).is_err());
}

#[test]
fn one_build_is_one_image_for_all_threads_paths_and_captures() {
    let (scratch, app) = (Scratch::new(), program(1));
    scratch.write("a", app.elf());
    scratch.write("b", app.elf());
    let first = under(&scratch.path(""));
    let second = first.for_capture(None);
    let asked =
        [(&first, "/a", id(&app)), (&first, "/b", None), (&second, "/b", id(&app))].repeat(8);
    let load =
        |&(images, path, id): &(&Images, &str, _)| images.binary(path, id).image().unwrap().clone();
    let loaded: Vec<_> = asked.par_iter().map(load).collect();
    assert!(loaded.iter().all(|image| Arc::ptr_eq(image, &loaded[0])));
}

#[test]
fn ten_thousand_files_are_open_at_once() {
    let (scratch, app) = (Scratch::new(), program(1));
    let mut elf = app.elf();
    let at = elf.windows(20).position(|it| it == app.build_id()).unwrap();
    let images = under(&scratch.path(""));
    for number in 1..=10_000_u32 {
        elf[at..at + 4].copy_from_slice(&number.to_le_bytes());
        fs::write(scratch.path(&number.to_string()), &elf).unwrap();
        let id = BuildId::new(&elf[at..at + 20]);
        assert_eq!(images.binary(&format!("/{number}"), id).image().unwrap().build_id(), id);
    }
}

#[test]
fn the_right_build_is_taken_from_whichever_symfs_has_it() {
    let (scratch, ran, other) = (Scratch::new(), program(1), program(2));
    scratch.write("old/opt/app", other.elf());
    let right = scratch.write("new/opt/app", ran.elf());
    for folders in [["old", "new"], ["new", "old"]] {
        let symfs = folders.map(|name| scratch.path(name)).into();
        let images = Images::new(Search { symfs, ..Search::default() }).unwrap();
        assert_eq!(found(&images, "/opt/app", id(&ran)), Ok(right.clone()));
        let miss = found(&images, "/opt/app", id(&program(3))).unwrap_err();
        assert_says(&miss, &["old/opt/app: another build", "new/opt/app: another build"]);
    }
}

#[test]
fn a_store_by_build_id_is_looked_up_before_any_tree_is_read_through() {
    let app = program(1);
    let hex = id(&app).unwrap().to_string();
    let split = format!("{}/{}", &hex[..2], &hex[2..]);
    for name in [
        format!(".build-id/{split}"),
        format!(".build-id/{split}.debug"),
        format!(".build-id/{split}/elf"),
        format!("{split}/executable"),
        format!("buildid/{hex}/executable"),
        format!("{hex}/executable"),
        format!("{hex}/app"),
        hex.clone(),
    ] {
        let scratch = Scratch::new();
        scratch.write("tree/deep/down/copy", app.elf());
        let stored = scratch.write(&format!("store/{name}"), app.elf());
        let symfs = vec![scratch.path("tree"), scratch.path("store")];
        let images = Images::new(Search { symfs, ..Search::default() }).unwrap();
        assert_eq!(found(&images, "/opt/app", id(&app)), Ok(stored));
    }
}
