//! Any seek, direction, part, selection, thread count and chunk size gives the rows of a whole decode.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow;

use auxtrace::profile::Counts;
use auxtrace::{
    Batch, Cursor, Decoder, Element, Flow, Opener, Output, Reader, Stretch, Thread, View,
};
use auxtrace_synth::{Arch, Odds, etm, pt};
use fastrand::Rng;

use crate::harness::{Case, random_setup, seeds};
use crate::maker::{Setup, Sink, Unit, Workload};

#[derive(Clone, Debug, PartialEq)]
struct Row {
    thread: Thread,
    /// The thread's instructions before it.
    number: u64,
    time: Option<u64>,
    element: Element,
}

fn add_rows(flow: &Flow, rows: &mut Vec<Row>) {
    let (mut addresses, mut number) = (flow.instructions().peekable(), flow.numbers().start);
    for element in flow.elements() {
        rows.push(Row {
            thread: flow.thread(),
            number,
            time: flow.time(),
            element: element.clone(),
        });
        if let Element::Range(range) = element {
            let mut next = range.start;
            while let Some(address) = addresses.next_if(|it| (next..range.end).contains(it)) {
                (number, next) = (number + 1, address + 1);
            }
        }
    }
    assert_eq!(number, flow.numbers().end);
}

fn pushed(decoder: &Decoder) -> Vec<Row> {
    let mut rows = Vec::new();
    decoder.for_each(|flow| add_rows(flow, &mut rows)).unwrap();
    rows
}

fn rows(batch: Option<Batch>) -> Vec<Row> {
    let mut rows = Vec::new();
    batch.inspect(|batch| batch.for_each(|flow| add_rows(flow, &mut rows)));
    rows
}

fn lines(decoder: &Decoder, view: &View) -> Vec<String> {
    let mut out = Vec::new();
    decoder.write_text(view, &mut out).unwrap();
    String::from_utf8(out).unwrap().lines().map(String::from).collect()
}

fn fields(names: &str) -> Vec<String> {
    names.split(' ').map(String::from).collect()
}

#[track_caller]
fn assert_rows<T: PartialEq + std::fmt::Debug>(got: &[T], wanted: &[T], about: &str) {
    let index = got.iter().zip(wanted).take_while(|(a, b)| a == b).count();
    assert_eq!(got.get(index), wanted.get(index), "row {index} of {} in {about}", wanted.len());
}

/// Short captures of every kind, each with a way to divide the work.
fn each_case(count: u64, mut check: impl FnMut(Decoder, &mut Rng, &str)) {
    for (arch, seed) in seeds(count).flat_map(|seed| [(Arch::A64, seed), (Arch::X86_64, seed)]) {
        let mut rng = Rng::with_seed(seed);
        let (threads, odds) = (rng.usize(1..4), Odds::WILD);
        let workload =
            Workload { threads, slices: 12, slice_length: 800, odds, ..Workload::default() };
        let (case, _) = Case::record(random_setup(arch, seed), |maker| workload.record(maker));
        let (jobs, chunk) = (rng.usize(1..4), 16 << rng.u32(2..7));
        let about = format!("chunks of {chunk} on {jobs} threads: {case}");
        check(case.open().decoder().jobs(jobs).chunk_bytes(Some(chunk)), &mut rng, &about);
    }
}

/// Captures that are long enough for most of their trace to be skipped.
fn each_long_case(mut check: impl FnMut(Decoder, &mut Rng, &str)) {
    let pt = Unit::Pt(pt::Options { psb_period: 512, ..pt::Options::default() });
    let etm = Unit::Etm(etm::Options { sync_period: 512, ..etm::Options::default() }, Sink::Own);
    let setups = [
        (Setup::per_thread(pt.clone()), 1),
        (Setup::per_cpu(pt, 2), 2),
        (Setup::per_cpu(etm, 2), 2),
    ];
    for (setup, threads) in setups {
        let workload = Workload { threads, slices: 40, slice_length: 8000, ..Workload::default() };
        let (case, ()) = Case::record(setup, |maker| workload.stream(maker, |_, _| {}));
        let capture = case.open();
        check(
            capture.decoder().jobs(2).chunk_bytes(Some(4096)),
            &mut Rng::with_seed(1),
            &case.to_string(),
        );
    }
}

/// Goes a few batches either way from the row with the index `at`.
fn wander(cursor: &mut Cursor, all: &[Row], mut at: usize, rng: &mut Rng, about: &str) {
    for _ in 0..4 {
        let (batch, is_forward) = match rng.bool() {
            true => (cursor.next_batch().unwrap(), true),
            false => (cursor.previous_batch().unwrap(), false),
        };
        assert!(batch.is_some() || at == if is_forward { all.len() } else { 0 }, "{about}");
        let got = rows(batch);
        let first = if is_forward { at } else { at - got.len() };
        assert_rows(&got, &all[first..all.len().min(first + got.len())], about);
        at = if is_forward { at + got.len() } else { first };
    }
}

fn seeks(decoder: Decoder, rng: &mut Rng, about: &str) {
    let (all, mut cursor) = (pushed(&decoder), decoder.cursor().unwrap());
    let ranges: Vec<_> =
        (0..all.len()).filter(|&it| matches!(all[it].element, Element::Range(_))).collect();
    for _ in 0..6 {
        let wanted = ranges[rng.usize(..ranges.len())];
        let Row { thread, number, time, .. } = all[wanted];
        assert!(cursor.seek_instruction(thread, number).unwrap(), "{about}");
        let got = rows(cursor.next_batch().unwrap());
        let skipped = got.iter().position(|row| *row == all[wanted]).expect(about);
        assert!(got[..skipped].iter().all(|row| row.thread == thread) && skipped < 64, "{about}");
        wander(&mut cursor, &all, wanted - skipped + got.len(), rng, about);

        if let Some(time) = time {
            assert!(cursor.seek_time(time).unwrap(), "{about}");
            let first = all.iter().position(|row| row.time >= Some(time)).unwrap();
            wander(&mut cursor, &all, first, rng, about);
        }
    }
    assert!(!cursor.seek_instruction(all[ranges[0]].thread, u64::MAX).unwrap());
    wander(&mut cursor, &all, all.len(), rng, about);

    cursor.seek_end().unwrap();
    let mut batches: Vec<_> = std::iter::from_fn(|| cursor.previous_batch().unwrap()).collect();
    batches.reverse();
    assert_rows(
        &batches.into_iter().flat_map(|it| rows(Some(it))).collect::<Vec<_>>(),
        &all,
        about,
    );
    let forwards =
        std::iter::from_fn(|| cursor.next_batch().unwrap()).flat_map(|it| rows(Some(it)));
    assert_rows(&forwards.collect::<Vec<_>>(), &all, about);
    let instructions = decoder.report().unwrap().instructions;
    assert_eq!(cursor.report().unwrap().instructions, instructions, "{about}");
    assert_eq!(cursor.threads().unwrap().iter().map(|it| it.1).sum::<u64>(), instructions);
}

fn parts(decoder: Decoder, rng: &mut Rng, about: &str) {
    let count = rng.u32(2..7);
    let parts: Vec<_> = (0..count).map(|index| decoder.clone().part(index, count)).collect();
    let view = View::branches(&fields("tid cpu time from to")).unwrap();
    let joined: Vec<_> = parts.iter().flat_map(|part| lines(part, &view)).collect();
    assert_rows(&joined, &lines(&decoder, &view), about);

    let (mut whole, mut sum) = (Counts::default(), Counts::default());
    let report = decoder.count_branches(&mut whole).unwrap();
    let reports: Vec<_> = parts.iter().map(|part| part.count_branches(&mut sum).unwrap()).collect();
    let profile =
        |counts: &Counts| counts.profile(None, auxtrace::profile::Format::Llvm).unwrap().text;
    assert_rows(
        &Vec::from_iter(profile(&sum).lines()),
        &Vec::from_iter(profile(&whole).lines()),
        about,
    );
    let totals =
        |it: &auxtrace::Report| [it.instructions, it.branches, it.trace_bytes, it.gap_bytes];
    let added = reports.iter().map(totals).reduce(|a, b| std::array::from_fn(|it| a[it] + b[it]));
    assert_eq!(added, Some(totals(&report)), "{about}");

    let (part, mut pulled) = (&parts[1], Vec::new());
    let mut cursor = part.cursor().unwrap();
    cursor.seek_end().unwrap();
    while let Some(batch) = cursor.previous_batch().unwrap() {
        pulled.splice(..0, rows(Some(batch)));
    }
    assert_rows(&pulled, &pushed(part), about);
}

/// Gives the least of the trace that any view read.
fn last_rows(decoder: Decoder, rng: &mut Rng, about: &str) -> f64 {
    let views = [
        View::branches(&fields("tid time from to")),
        View::ranges(&fields("tid start end")),
        View::instructions(&fields("tid ip"), |_, _, _| String::new()),
        View::events(&fields("tid event ip"), "e".parse().unwrap()),
        View::calls(&fields("tid kind depth"), usize::MAX),
    ];
    let shares = views.map(|view| {
        let (view, count) = (view.unwrap(), 1 << rng.u32(..12) | 1);
        let (mut wanted, mut seen) = (lines(&decoder, &view), HashMap::<String, u64>::new());
        wanted.reverse();
        wanted.retain(|line| {
            let seen = seen.entry(line.split(' ').next().unwrap().into()).or_default();
            *seen += 1;
            *seen <= count
        });
        wanted.reverse();
        assert_rows(&lines(&decoder, &view.clone().last(count)), &wanted, about);
        let report = decoder.write_text(&view.last(1), &mut io::sink()).unwrap().report;
        report.trace_bytes as f64 / (report.trace_bytes + report.skipped_bytes) as f64
    });
    shares.into_iter().fold(1.0, f64::min)
}

#[test]
fn seeks_and_directions() {
    each_case(4, seeks);
    each_long_case(seeks);
}

#[test]
fn parts_merge_exactly() {
    each_case(10, parts);
    each_long_case(parts);
}

#[test]
fn each_thread_s_last_rows() {
    each_case(2, |decoder, rng, about| _ = last_rows(decoder, rng, about));
    let mut shares = Vec::new();
    each_long_case(|decoder, rng, about| shares.push(last_rows(decoder, rng, about)));
    assert!(shares[0] < 0.15 && shares.iter().all(|&share| share > 0.0), "{shares:?}");
}

#[test]
fn the_last_rows_before_a_time() {
    let mut shares = Vec::new();
    each_long_case(|decoder, rng, about| {
        let times = lines(&decoder, &View::branches(&fields("time")).unwrap());
        let end: u64 = times[times.len() * 3 / 4].parse().unwrap();
        // It is no timestamp, so that it cuts the flow between two.
        shares.push(last_rows(decoder.time(0..=end + 100), rng, about));
    });
    assert!(shares[..2].iter().all(|share| (0.01..0.4).contains(share)), "{shares:?}");
}

#[test]
fn a_selection_reads_little_and_gives_the_same_rows() {
    each_long_case(|decoder, rng, about| {
        let view = View::branches(&fields("time cpu tid from to")).unwrap();
        let all = lines(&decoder, &view);
        let field = |line: &str, index| line.split(' ').nth(index).unwrap().parse::<i64>().unwrap();
        let filtered = |index, range: std::ops::RangeInclusive<i64>| -> Vec<_> {
            all.iter().filter(|it| range.contains(&field(it, index))).cloned().collect()
        };
        for _ in 0..6 {
            let first = rng.usize(..all.len() - 500);
            let [start, end] = [first, first + 500].map(|it| field(&all[it], 0));
            let (start, end) = (start.min(end), start.max(end));
            let window = decoder.clone().time(start as u64..=end as u64);
            // It also has what each thread ran from its last timestamp before the start.
            let (mut got, mut rest) = (lines(&window, &view), all.iter());
            assert!(got.iter().all(|line| rest.any(|it| it == line)), "out of order in {about}");
            got.retain(|it| field(it, 0) >= start);
            assert_rows(&got, &filtered(0, start..=end), about);
            let report = window.report().unwrap();
            assert!(report.skipped_bytes > report.trace_bytes, "{report:?} in {about}");
        }
        let [cpu, tid] = [1, 2].map(|index| field(&all[0], index));
        assert_rows(
            &lines(&decoder.clone().tid(tid as i32), &view),
            &filtered(2, tid..=tid),
            about,
        );
        if let Ok(cpu) = u32::try_from(cpu) {
            let chosen = decoder.clone().cpus(cpu..=cpu);
            assert_rows(&lines(&chosen, &view), &filtered(1, cpu.into()..=cpu.into()), about);
            let skipped = chosen.write_text(&view, &mut io::sink()).unwrap().report.skipped_bytes;
            // Formatter frames can hold any CPU's trace.
            assert_eq!(skipped != 0, about.contains("Pt("), "{about}");
        }
    });
}

#[test]
fn a_cursor_outlives_its_capture_and_is_dropped_in_mid_flow() {
    let bytes = std::fs::read("testdata/pt/perf.data").unwrap();
    let capture = Opener::new().symfs("testdata/pt").open_bytes("memory", bytes).unwrap();
    let decoder = capture.decoder().chunk_bytes(Some(512));
    let (all, mut cursor) = (pushed(&decoder), decoder.cursor().unwrap());
    drop(capture);
    let first = std::thread::spawn(move || cursor.next_batch().unwrap()).join().unwrap();
    let first = rows(first);
    assert!((1..all.len()).contains(&first.len()));
    assert_rows(&first, &all[..first.len()], "the first batch");
}

/// Writes a byte for each batch, and ends after the third.
struct Three(fn() -> io::Result<ControlFlow<()>>);

impl Output for Three {
    type Carry = u8;
    type Prelude = u8;
    type Tally = ();

    fn batch_instructions(&self) -> u64 {
        100
    }

    fn proceed(&self, batches: &mut u8) -> io::Result<ControlFlow<()>> {
        if *batches < 3 { Ok(ControlFlow::Continue(())) } else { self.0() }
    }

    fn prepare(&self, batches: &mut u8, _: &[Stretch], _: &mut Reader) -> u8 {
        *batches += 1;
        *batches
    }

    fn render(&self, number: u8, _: &[Stretch], _: &mut Reader, (): &mut (), out: &mut Vec<u8>) {
        out.push(number);
    }
}

#[test]
fn an_output_stops_or_fails() {
    let capture = Opener::new().symfs("testdata/pt").open("testdata/pt/perf.data").unwrap();
    let (decoder, mut out) = (capture.decoder().chunk_bytes(Some(512)), Vec::new());
    let report = decoder.run(&Three(|| Ok(ControlFlow::Break(()))), &mut out).unwrap().report;
    assert!(out == [1, 2, 3] && report.skipped_bytes != 0, "{out:?} {report:?}");
    let error = decoder.run(&Three(|| Err(io::Error::other("full"))), &mut out).err().unwrap();
    assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "full");
}
