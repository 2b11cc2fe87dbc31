//! What is written is read back, whatever has happened to the rest of the file.

pub mod example;
pub mod explained;
mod store;

use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::exercise::{VERSION_1, VERSION_2, as_file, exercise};
use super::frame::{self, Frames, MAX_BYTES};
use super::record::{Record, Time, decompress};
use super::*;
use crate::error::Result;
use crate::model::{Bins, Counting, Granularity, Histogram, HistogramKind, Interval, Setup, Stats};

fn read_all(recording: &Recording, window: Window) -> Result<(Header, Vec<Item>, String)> {
    let mut reader = Reader::open(recording, window)?;
    let items = std::iter::from_fn(|| reader.next().transpose()).collect::<Result<_>>()?;
    Ok((reader.header.clone(), items, reader.notes().join("\n")))
}

pub fn read(bytes: &[u8]) -> Result<(Header, Vec<Item>, String)> {
    as_file(bytes, |recording| read_all(recording, Window::default()))
}

pub fn intervals(items: Vec<Item>) -> Vec<Interval> {
    items.into_iter().filter_map(|item| if let Item::Interval(it) = item { Some(*it) } else { None }).collect()
}

/// Where each interval lies.
fn places(bytes: &[u8]) -> Vec<Range<usize>> {
    let (mut frames, mut places) = (Frames::new(bytes), Vec::new());
    while let Some(frame) = frames.next(u64::MAX).unwrap() {
        if let Some(Record::Interval { .. }) = Record::parse(frame.body) {
            places.push(frame.place.start as usize..frame.place.end as usize);
        }
    }
    places
}

pub fn written(header: &Header, intervals: impl IntoIterator<Item = Interval>) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), header).unwrap();
    intervals.into_iter().for_each(|interval| writer.append(&interval).unwrap());
    writer.end(None).unwrap();
    writer.file().clone()
}

#[test]
fn todays_writer_and_each_earlier_one_are_read_back_whole() {
    for file in [&example::file(), VERSION_1, VERSION_2] {
        let (mut header, items, notes) = read(file).unwrap();
        // A fixture lacks the quantities that came after it.
        std::mem::take(&mut header.unrecorded).into_iter().for_each(|name| drop(header.setup.unavailable.remove(name)));
        assert_eq!((header, items, notes), (example::header(), example::items(), String::new()));
    }
}

#[test]
fn each_granularity_and_counting_mode_is_read_back() {
    for granularity in [Granularity::Process, Granularity::Cgroup] {
        let header = Header { granularity, ..Header::default() };
        let mut interval = Interval::new(std::time::UNIX_EPOCH, granularity);
        interval.extend(Interval { counting: Counting::Sampled, ..example::interval(1) });
        let (found, items, _) = read(&written(&header, [interval.clone()])).unwrap();
        assert_eq!((found, intervals(items)), (header, vec![interval]));
    }
}

/// A file short enough to spoil at every byte, and its intervals.
fn short() -> (Vec<u8>, Vec<Interval>) {
    let empty = |duration_ns| Interval { duration_ns, ..Interval::new(std::time::UNIX_EPOCH, Granularity::Thread) };
    let all: Vec<_> = (1..=3).map(empty).collect();
    (written(&Header::default(), all.clone()), all)
}

#[test]
fn a_file_cut_at_any_byte_gives_every_whole_interval_and_says_so() {
    let (file, all) = short();
    let places = places(&file);
    for length in 0..file.len() {
        let whole = places.iter().filter(|place| place.end <= length).count();
        match read(&file[..length]) {
            Ok((_, items, notes)) => {
                assert_eq!((&intervals(items)[..], notes.contains("cut short")), (&all[..whole], true), "at {length}");
            }
            Err(error) => assert!(whole == 0 && !error.to_string().contains("not a slicestat"), "{length}: {error}"),
        }
    }
}

#[test]
fn a_changed_or_missing_byte_anywhere_costs_only_its_own_record() {
    let (file, all) = short();
    let places = places(&file);
    for at in 0..file.len() {
        let intact = all.iter().zip(&places).filter(|(_, place)| !place.contains(&at));
        let intact: Vec<_> = intact.map(|(interval, _)| interval.clone()).collect();
        for replacement in [&[file[at] ^ 0x10][..], &[]] {
            let (_, items, notes) = read(&[&file[..at], replacement, &file[at + 1..]].concat()).unwrap();
            assert_eq!((&intervals(items), notes.contains("Skipped")), (&intact, true), "at {at}");
        }
    }
}

#[test]
fn a_run_that_lost_an_interval_or_its_end_is_not_whole() {
    let (mut file, places) = (VERSION_1.to_vec(), places(VERSION_1));
    (file[places[0].start], file[places[3].end]) = (0, 0);
    let ends: Vec<_> = read(&file).unwrap().1.into_iter().filter(|item| matches!(item, Item::End { .. })).collect();
    let expected = [(Some(0), false), (None, false), (Some(0), true)];
    assert_eq!(ends, expected.map(|(exit_status, is_whole)| Item::End { exit_status, is_whole }));
}

#[test]
fn a_later_header_stands_in_for_a_lost_first_block() {
    let mut file = written(&example::header(), (0..300).map(example::interval));
    let intact = places(&file).iter().filter(|place| place.start >= 4096).count();
    file[..4096].fill(0);
    let (_, items, notes) = read(&file).unwrap();
    assert_eq!(intervals(items).len(), intact);
    assert!(notes.contains("from byte 0 on"), "{notes}");
}

#[test]
fn foreign_empty_and_newer_files_are_named_as_such() {
    let cases = [
        (b"{\"schema\": 1}\n".repeat(200_000), "is not a slicestat recording"),
        (Vec::new(), "is empty"),
        (frame::encode(3, b"anything"), "format version 3"),
    ];
    for (file, expected) in cases {
        let error = read(&file).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn values_that_no_collection_gives_are_refused() {
    let all_stats = [
        Stats { counters: vec![1; 146], ..Stats::default() },
        Stats {
            histograms: [(); HistogramKind::COUNT].map(|()| Histogram { bins: vec![(160, 1)], ..Histogram::default() }),
            ..Stats::default()
        },
    ];
    for remainder in all_stats {
        let file = written(&example::header(), [Interval { remainder, ..example::interval(0) }, example::interval(1)]);
        let (_, items, notes) = read(&file).unwrap();
        assert_eq!((intervals(items), notes.contains("Skipped")), (vec![example::interval(1)], true));
    }
    let changes: [fn(&mut Setup); 3] = [
        |setup| setup.instruction_bins = Bins::Linear { width: u64::MAX },
        |setup| setup.plan.fixed = vec![setup.plan.fixed[0].clone(); 7],
        |setup| setup.plan.groups = vec![Vec::new(); 16],
    ];
    for change in changes {
        let mut header = example::header();
        change(&mut header.setup);
        assert!(read(&written(&header, [example::interval(0)])).unwrap_err().to_string().contains("no intact header"));
    }
}

#[test]
fn sizes_beyond_the_limit_are_passed_over() {
    let bomb = zstd::bulk::compress(&vec![0; MAX_BYTES + 1], 1).unwrap();
    assert_eq!(decompress(&bomb), None);
    let bomb = Record::Interval { run: 0, time: Time { start_ns: 0, duration_ns: 1 }, counts: &bomb }.frame(1).unwrap();
    let mut long = frame::encode(1, b"");
    long[10..14].fill(0xff);
    let checksum = frame::crc32(&long[..18]);
    long[18..].copy_from_slice(&checksum.to_le_bytes());
    assert_eq!(read(&[&bomb, &long, VERSION_1].concat()).unwrap().1, example::items());
}

#[test]
fn a_window_takes_the_intervals_whose_middles_it_holds() {
    let at = |ms| Some(example::interval(0).start + std::time::Duration::from_millis(ms));
    let within = |from, to| as_file(VERSION_1, |recording| read_all(recording, Window { from: at(from), to: at(to) }));
    assert_eq!(intervals(within(1400, 3500).unwrap().1), [1, 2].map(example::interval));
    assert!(within(7000, 8000).unwrap_err().to_string().contains("runs from 2026-01-05T10:00:00.000Z to"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn nothing_in_a_file_makes_a_report_panic(bytes in prop::collection::vec(any::<u8>(), 0..48)) {
        exercise(&bytes);
    }
}
