//! A store keeps the newest intervals within its limits, and nothing that is not its own is touched.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{example, intervals, read_all};
use crate::model::Interval;
use crate::recording::exercise::VERSION_1;
use crate::recording::{Header, Recording, Store, Window};

const DAY: Duration = Duration::from_hours(24);

fn fill(directory: &Path, header: Header, max_bytes: u64, seconds: std::ops::Range<u64>) {
    let mut store = Store::open(directory, header, DAY, max_bytes).unwrap();
    seconds.for_each(|second| store.append(&example::interval(second)).unwrap());
}

fn read(directory: &Path, from: Option<SystemTime>) -> (Vec<Interval>, String) {
    let (_, items, notes) = read_all(&Recording::open(directory).unwrap(), Window { from, to: None }).unwrap();
    (intervals(items), notes)
}

#[test]
fn the_oldest_files_go_to_keep_within_the_size() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("mine.slicestat"), "").unwrap();
    fill(directory.path(), example::header(), 100_000, 0..400);
    let bytes: u64 = directory.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!((80_000..102_000).contains(&bytes), "{bytes}");
    let (kept, notes) = read(directory.path(), None);
    assert_eq!((400 - kept.len() as u64..400).map(example::interval).collect::<Vec<_>>(), kept);
    assert!(notes.is_empty() && directory.path().join("mine.slicestat").exists(), "{notes}");
}

#[test]
fn a_file_goes_when_its_last_interval_is_too_old() {
    let directory = tempfile::tempdir().unwrap();
    for (second, age) in [(0, 2 * DAY), (1, DAY / 2), (2, Duration::ZERO)] {
        fill(directory.path(), example::header(), u64::MAX, second..second + 1);
        let newest = Recording::open(directory.path()).unwrap().files.pop().unwrap();
        File::open(newest).unwrap().set_modified(SystemTime::now() - age).unwrap();
    }
    assert_eq!(read(directory.path(), None).0, [1, 2].map(example::interval));
}

#[test]
fn a_restart_leaves_a_gap_and_other_settings_begin_another_report() {
    let directory = tempfile::tempdir().unwrap();
    fill(directory.path(), example::header(), u64::MAX, 0..2);
    fill(directory.path(), example::header(), u64::MAX, 62..63);
    fill(directory.path(), Header { command: None, ..example::header() }, u64::MAX, 70..71);
    let (found, notes) = read(directory.path(), None);
    assert_eq!(found, [0, 1, 62].map(example::interval));
    assert!(notes.contains("gaps of 1m") && notes.contains("--from 2026-01-05T10:01:10.000Z"), "{notes}");
    assert_eq!(read(directory.path(), Some(example::interval(70).start)).0, [example::interval(70)]);
}

#[test]
fn a_directory_with_both_versions_is_one_recording() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("000001-20260105T100000Z.slicestat"), VERSION_1).unwrap();
    let mut reworded = example::header();
    reworded.setup.unavailable.values_mut().for_each(|reason| *reason = "in a later release's words".into());
    fill(directory.path(), reworded, u64::MAX, 6..8);
    assert_eq!(read(directory.path(), None), ((0..8).map(example::interval).collect(), String::new()));
}

#[test]
fn a_directory_takes_one_store_which_outlives_its_files() {
    let directory = tempfile::tempdir().unwrap();
    let open = || Store::open(directory.path(), example::header(), DAY, u64::MAX);
    let mut store = open().unwrap();
    assert!(open().err().unwrap().to_string().contains("another slicestat"));
    store.append(&example::interval(0)).unwrap();
    fs::remove_file(&Recording::open(directory.path()).unwrap().files[0]).unwrap();
    store.append(&example::interval(1)).unwrap();
    assert_eq!(read(directory.path(), None).0, [example::interval(1)]);
}

#[test]
fn a_quantity_that_an_upgrade_makes_available_does_not_split_the_recording() {
    let mut lacking = example::header();
    lacking.setup.unavailable.insert("wait_ns".into(), "this release cannot measure it".into());
    let directory = tempfile::tempdir().unwrap();
    fill(directory.path(), lacking.clone(), u64::MAX, 0..2);
    fill(directory.path(), example::header(), u64::MAX, 2..4);
    let (header, items, notes) = read_all(&Recording::open(directory.path()).unwrap(), Window::default()).unwrap();
    assert_eq!((header, intervals(items).len(), &*notes), (lacking.clone(), 4, ""));

    // The other way round, a sum over both would be too low.
    fill(directory.path(), lacking, u64::MAX, 4..6);
    let (found, notes) = read(directory.path(), Some(example::interval(2).start));
    assert!(found.len() == 2 && notes.contains("other settings"), "{notes}");
}

#[test]
fn files_that_are_joined_out_of_order_do_not_overlap() {
    let joined = |parts: &[std::ops::Range<u64>]| {
        let files = parts.iter().map(|part| super::written(&example::header(), part.clone().map(example::interval)));
        super::read(&files.collect::<Vec<_>>().concat()).unwrap().2
    };
    assert_eq!(joined(&[4..6, 0..2, 2..4]), "");
    assert!(joined(&[0..4, 2..6]).contains("overlaps itself for 2.000 s"));
}
