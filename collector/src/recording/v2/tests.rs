//! Tests compatibility with earlier and later releases, by editing the current writer's output.

use serde_json::{Value, json};
use slicestat_common::record::Sum;

use super::VERSION;
use crate::model::{
    Arguments, End, EventCode, Granularity, Incompleteness, Interval, Life, PmuFormat, Process, Stats, TaskIdentity,
    Thread, stored_fields,
};
use crate::recording::frame::{self, Frames};
use crate::recording::record::{Record, Time, compress, decompress, serialize, whole};
use crate::recording::tests::{example, intervals, read, written};

/// An interval's sections, each with its tag.
type Sections = Vec<(usize, Vec<u8>)>;

/// The example, with its headers and the sections of its intervals edited.
fn edited(
    edit_header: impl Fn(&mut Value, &mut super::schema::Names),
    edit_interval: impl Fn(&mut Sections),
) -> Vec<u8> {
    let (original, mut file) = (example::file(), Vec::new());
    let mut frames = Frames::new(&original[..]);
    while let Some(frame) = frames.next(u64::MAX).unwrap() {
        let frame = match Record::parse(frame.body).unwrap() {
            Record::Header(bytes) => {
                let mut header: Value = serde_json::from_slice(&decompress(bytes).unwrap()).unwrap();
                let mut sections = names();
                edit_header(&mut header, &mut sections);
                // A `Value` sorts its keys, and the order of the sections matters.
                header["sections"] = json!("SECTIONS");
                let text = header.to_string().replace("\"SECTIONS\"", &serde_json::to_string(&sections).unwrap());
                Record::Header(&compress(text.as_bytes()).unwrap()).frame(VERSION)
            }
            Record::Interval { run, time, counts } => {
                let mut sections = whole(&decompress(counts).unwrap()).unwrap();
                edit_interval(&mut sections);
                Record::Interval { run, time, counts: &compress(&serialize(&sections).unwrap()).unwrap() }
                    .frame(VERSION)
            }
            end => end.frame(VERSION),
        };
        file.extend(frame.unwrap());
    }
    file
}

/// The example has no explanation.
fn names() -> super::schema::Names {
    super::header::sections(false)
}

fn edit_stats(sections: &mut Sections, edit: impl FnOnce(&mut Vec<Vec<u8>>)) {
    let (_, bytes) = sections.iter_mut().find(|(tag, _)| Some(*tag) == names().get_index_of("stats")).unwrap();
    let mut columns = whole(bytes).unwrap();
    edit(&mut columns);
    *bytes = serialize(&columns).unwrap();
}

/// The example as a release would write it that lacks these columns of `stats`.
fn without(is_left_out: impl Fn(&String) -> bool) -> Vec<u8> {
    let edit_interval = |sections: &mut Sections| {
        let mut names = names()["stats"].clone().into_iter();
        edit_stats(sections, |columns| columns.retain(|_| !is_left_out(&names.next().unwrap())));
    };
    edited(|_, sections| sections["stats"].retain(|name| !is_left_out(name)), edit_interval)
}

#[test]
fn an_unknown_column_section_key_and_record_are_skipped() {
    let file = edited(
        |header, sections| {
            header["later_key"] = json!({ "a": [1] });
            header["options"]["later_option"] = json!(true);
            sections["stats"].insert(1, "later_ns".into());
            sections.insert("later_section".into(), vec!["later_column".into()]);
        },
        |sections| {
            edit_stats(sections, |columns| columns.insert(1, vec![0xff; 30]));
            sections.insert(0, (names().len(), b"in some later encoding".into()));
        },
    );
    let file = [file, frame::encode(VERSION, b"\x09a later kind of record")].concat();
    assert_eq!(read(&file).unwrap(), (example::header(), example::items(), String::new()));
}

#[test]
fn what_depends_on_a_missing_column_is_unavailable() {
    let (header, items, notes) =
        read(&without(|name| name == "major_faults" || name.starts_with("slice_ns."))).unwrap();
    assert_eq!(Vec::from_iter(header.unrecorded), ["major_faults", "page_faults", "slice_ns"]);
    assert_eq!(header.setup.unavailable["page_faults"], "the recording does not hold it");
    let cpu_ns = |intervals: Vec<Interval>| intervals.iter().map(|it| it.total().sums[Sum::CpuNs]).collect::<Vec<_>>();
    assert_eq!((cpu_ns(intervals(items)), notes), (cpu_ns(intervals(example::items())), String::new()));
}

#[test]
fn a_later_file_may_have_more_columns_but_not_fewer() {
    let (earlier, later) = (without(|name| name == "migrations"), example::file());
    let (header, items, notes) = read(&[&earlier[..], &later].concat()).unwrap();
    assert_eq!((intervals(items).len(), notes.contains("other settings")), (12, false));
    assert!(header.setup.unavailable.contains_key("migrations"));
    let (_, items, notes) = read(&[later, earlier].concat()).unwrap();
    assert_eq!((intervals(items).len(), notes.contains("other settings")), (6, true));
}

#[test]
fn every_stored_quantity_and_each_mark_of_lost_work_is_read_back() {
    let mut stats = Stats::incomplete();
    stored_fields().zip(1..).for_each(|((_, field), value)| stats.set(field, value));
    let mut interval = Interval::new(std::time::UNIX_EPOCH, Granularity::Thread);
    interval.incompleteness = Incompleteness { marked_rows: true, ..Incompleteness::default() };
    interval.add_stats(TaskIdentity::default(), stats);
    let (header, items, _) = read(&written(&example::header(), [interval.clone()])).unwrap();
    assert_eq!((header.unrecorded.len(), intervals(items)), (0, vec![interval]));
}

#[test]
fn who_a_process_is_is_read_back() {
    let arguments = Arguments::parse(b"cc\0a b.c\0", 9).map(Into::into);
    let cut = Arguments::parse(&[b'x'; 5000], 5000).map(Into::into);
    let lives = [
        Life::default(),
        Life { ppid: Some(0), started_ns: Some(100), end: Some(End::ExecAfterFork), arguments: cut },
        Life { ppid: Some(7), started_ns: Some(130), end: Some(End::Exit { at_ns: 150, status: 137 }), arguments },
        Life { ppid: Some(u32::MAX), end: Some(End::Exec), ..Life::default() },
    ];
    let mut interval = Interval { clock_ns: 90, ..Interval::new(std::time::UNIX_EPOCH, Granularity::Thread) };
    for (pid, life) in (1..).zip(lives) {
        let thread = Some(Thread { tid: pid, has_exited: life.has_exited(), ..Thread::default() });
        let process = Some(Process { pid, start_ns: 100, life, ..Process::default() });
        interval.add_stats(TaskIdentity { thread, process, cgroup: None }, Stats::default());
    }
    let mut header = example::header();
    header.setup.arguments = true;
    let (stored, items, _) = read(&written(&header, [interval.clone()])).unwrap();
    assert_eq!((stored, intervals(items)), (header, vec![interval]));
}

#[test]
fn an_event_keeps_its_second_word_and_its_pmu() {
    let code = EventCode { config1: 0x3f_ffc0_0001, pmu: Some(10), ..EventCode::raw(0x01b7) };
    let mut header = example::header();
    header.setup.plan.groups[0][0].code = code;
    let terms = [("event".into(), "config:0-7".into())].into();
    header.pmu_formats = vec![PmuFormat { name: "cpu_atom".into(), perf_type: 10, terms }];
    let (stored, mapping) = super::read_header(&super::write_header(header.clone()).unwrap()).unwrap();
    assert_eq!((stored.cpu().unwrap().formats, &stored), (header.pmu_formats.clone(), &header));

    let mut interval = Interval::new(std::time::UNIX_EPOCH, Granularity::Thread);
    interval.missing_events = [(code, "one reason".into()), (EventCode::raw(0x01b7), "another".into())].into();
    let bytes = super::write_interval(&interval, false).unwrap();
    let stored = super::read_interval(&bytes, &mapping, Time::new(interval.start, 0), Granularity::Thread).unwrap();
    assert_eq!(stored.missing_events, interval.missing_events);
}
