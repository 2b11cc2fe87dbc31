//! Runs the reader on arbitrary bytes, for the fuzzer and the tests. Any panic is a bug.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use super::frame::Frames;
use super::record::{Record, compress, decompress};
use super::{Index, Item, Reader, Recording, Window};
use crate::analysis::diff::{self, Basis, Recorded, Rules};
use crate::analysis::rate::{Goal, RateAnalysis};
use crate::error::Result;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{By, HistogramKind};
use crate::output::{self, Markup, table};
use crate::report::{MetricSamples, Reporter, View};

pub const VERSION_1: &[u8] = include_bytes!("../../tests/fixtures/version-1.slicestat");
pub const VERSION_2: &[u8] = include_bytes!("../../tests/fixtures/version-2.slicestat");
pub const EXPLAINED: &[u8] = include_bytes!("../../tests/fixtures/version-2-explained.slicestat");

/// Reads `bytes` as a recording. Random bytes never pass a checksum, so it also applies them as edits to the contents
/// of a valid recording, and reads the result.
pub fn exercise(bytes: &[u8]) {
    for file in [bytes, &edited(VERSION_1, bytes), &edited(VERSION_2, bytes), &edited(EXPLAINED, bytes)] {
        let _ = as_file(file, report_every_way);
    }
}

pub fn as_file<T>(bytes: &[u8], read: impl FnOnce(&Recording) -> Result<T>) -> Result<T> {
    let mut file = File::from(rustix::fs::memfd_create("recording", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    read(&Recording::open(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())))?)
}

fn edited(good: &[u8], edits: &[u8]) -> Vec<u8> {
    let (mut frames, mut file) = (Frames::new(good), Vec::new());
    let mut number = 0;
    while let Some(frame) = frames.next(u64::MAX).unwrap() {
        let repack = |packed: &[u8]| compress(&edit(decompress(packed).unwrap(), number, edits)).unwrap();
        let frame = match Record::parse(frame.body).unwrap() {
            Record::Header(packed) => Record::Header(&repack(packed)).frame(frame.version),
            Record::Interval { run, time, counts } => {
                Record::Interval { run, time, counts: &repack(counts) }.frame(frame.version)
            }
            end => end.frame(frame.version),
        };
        file.extend(frame.unwrap());
        number += 1;
    }
    file
}

/// Each edit is four bytes: a record number with an action, a two-byte offset, and a value.
fn edit(mut bytes: Vec<u8>, record: u8, edits: &[u8]) -> Vec<u8> {
    const LARGEST: [u8; 10] = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
    for &[action, low, high, byte] in edits.as_chunks().0.iter().take(256).filter(|edit| edit[0] % 16 == record) {
        let Some(at) = usize::from(u16::from_le_bytes([low, high])).checked_rem(bytes.len()) else { break };
        let replacements: [&[u8]; 4] = [&[byte], &LARGEST, &[byte, bytes[at]], &[]];
        bytes.splice(at..=at, replacements[usize::from(action >> 6)].iter().copied());
    }
    bytes
}

fn report_every_way(recording: &Recording) -> Result<()> {
    recording.extent(Window::default())?;
    let mut reader = Reader::open(recording, Window::default())?;
    let setup = reader.header.setup.clone();
    let cpu = Cpu::named(&setup.host.cpu_model)?.with_events(reader.header.events.clone());
    let metrics = Catalogue::with_inputs(&cpu, setup.probes.iter().map(String::as_str))?.all();
    let mut sides = [MetricSamples::new(setup.clone(), &metrics)?, MetricSamples::new(setup.clone(), &metrics)?];
    let view = |by| View { by, metrics: metrics.clone(), sort: "cpu_ns".into(), top: Some(2) };
    let (of_windows, metric) =
        (Reporter::new(setup.clone(), view(By::Thread))?, metrics.iter().find(|it| it.name == "switches"));
    let goal = |metric| Goal { metric, target: Some(1e6), guarantee_percent: 99.0, window_ns: 1 << 29, warmup_ns: 0 };
    let mut rate = metric.filter(|_| setup.explains).cloned().map(goal).map(RateAnalysis::new);
    let mut whole = crate::model::Interval::new(std::time::UNIX_EPOCH, reader.header.granularity);
    while let Some(item) = reader.next()? {
        match item {
            Item::Interval(interval) => {
                sides.iter_mut().for_each(|samples| samples.extend(&interval));
                // A verdict takes three windows.
                rate.iter_mut().for_each(|rate| (0..2).for_each(|_| rate.push(&interval, &of_windows)));
                whole.extend(*interval);
            }
            Item::End { is_whole, .. } => sides.iter_mut().for_each(|samples| samples.end(is_whole)),
        }
    }
    let extras = table::Extras { metrics: Vec::new(), histograms: HistogramKind::ALL.into() };
    for by in [By::Thread, By::Process, By::Cgroup, By::Cpu] {
        let reporter = Reporter::new(setup.clone(), view(by))?;
        let mut report = output::LazyReport::new(&reporter, &whole);
        report.outline.runs = sides[0].spread();
        report.outline.rate = rate.as_ref().map(RateAnalysis::rate);
        let markup = if by == By::Process { Markup::Markdown } else { Markup::Terminal };
        table::render(&report, &extras, markup, &mut Default::default());
        let report = report.complete();
        let delays = report.delays.clone().map(Vec::into_iter);
        output::csv::write(&report, report.rows.iter().cloned(), delays, true, std::io::sink()).unwrap();
        output::json(&report).unwrap();
    }
    let (has_failure, notes) = (false, reader.notes());
    let side = |samples| Recorded {
        path: None,
        stretch: None,
        setup: setup.clone(),
        command: None,
        samples,
        has_failure,
        notes: notes.clone(),
    };
    let rules = Rules { basis: Basis::Runs, are_interleaved: setup.explains, limits: &[], is_strict: false };
    output::diff::render(&diff::compare(sides.map(side), &rules), Markup::Terminal);
    let mut index = Index::new(recording.clone(), Window::default(), &reader.header)?;
    index.times().count().checked_sub(1).map(|last| index.read(last)).transpose()?;
    Ok(())
}
