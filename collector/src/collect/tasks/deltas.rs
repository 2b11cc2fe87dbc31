//! Computes each thread's growth from the records of the task iterator, the ring buffer and the backlog.
//!
//! An account can appear in both the iterator and the ring or, briefly, in neither. So a missing record means no
//! change, and a thread is forgotten only after its close record.

use foldhash::HashMap;
use slicestat_common::record::{Header, Identity, ThreadId, kind};
use slicestat_common::table::SegmentId;

use super::quotas::QuotaTracker;
use super::sleeps::{SleepTracker, add_dormant};
use crate::collect::identity;
use crate::collect::record::{Layout, Values};
use crate::collect::source::State;
use crate::model::{Granularity, Interval, Stats, TaskIdentity};

struct Tracked {
    identity: Identity,
    task: TaskIdentity,
    seen: Stats,
    /// Only where sleeps are timed.
    sleeps: Option<Box<SleepTracker>>,
    /// Records of earlier segments are out of date.
    segment: u32,
    /// The last pass in which there was a record.
    pass: u32,
}

pub struct DeltaTracker {
    layout: Layout,
    /// Whether a thread that did nothing still gets an entry.
    keeps_idle: bool,
    /// Boxed, because up to half of a hash table's buckets are empty.
    threads: HashMap<ThreadId, Box<Tracked>>,
    /// The growth of the latest record.
    growth: Stats,
    /// Accounts that have closed. The current pass may still deliver older records for them.
    closed: Vec<ThreadId>,
    /// The number of segments that have ended in the current interval.
    pub ended: usize,
    quotas: QuotaTracker,

    pub pass: u32,
    /// When that pass began, by the monotonic clock.
    pub pass_began_ns: u64,
    last_full_pass: u32,
}

impl DeltaTracker {
    pub fn new(layout: Layout, keeps_idle: bool) -> Self {
        Self {
            layout,
            keeps_idle,
            threads: HashMap::default(),
            growth: Stats::default(),
            closed: Vec::new(),
            ended: 0,
            quotas: QuotaTracker::default(),

            pass: 0,
            pass_began_ns: 0,
            last_full_pass: 0,
        }
    }

    /// Ingests whole records from both streams, in any order. The ring must have been drained after the other records
    /// were read, so that any earlier segment that is still missing can only be in the `backlog`.
    pub fn ingest(&mut self, streams: [&[u64]; 2], backlog: impl Fn(SegmentId) -> Option<Vec<u64>>, state: &mut State) {
        let layout = self.layout;
        let records = streams.iter().flat_map(|words| words.chunks_exact(layout.record_words()));
        let mut records: Vec<_> = records.map(|words| layout.split(words)).collect();
        records.sort_by_key(|(header, _)| (header.segment, header.kind));
        for record @ (&Header { thread, segment, .. }, _) in records {
            let first_due =
                if segment == 0 { 0 } else { self.threads.get(&thread).map_or(0, |tracked| tracked.segment) };
            for earlier in (first_due..segment).filter_map(|it| backlog(SegmentId { thread, segment: it.into() })) {
                self.ingest_record(layout.split(&earlier), state);
            }
            self.ingest_record(record, state);
        }
    }

    fn ingest_record(&mut self, (header, values): (&Header, Values), state: &mut State) {
        let State { interval, cgroups, processes_read } = state;
        let tracked = self.threads.entry(header.thread).or_insert_with(|| {
            Box::new(Tracked {
                identity: header.identity,
                task: identity::of_thread(header, cgroups),
                seen: Stats::default(),
                sleeps: self.layout.sleeps.then(Box::default),
                segment: 0,
                pass: 0,
            })
        });
        tracked.pass = self.pass;
        if header.kind == kind::CLOSE {
            self.closed.push(header.thread);
        } else if header.segment < tracked.segment {
            return;
        }
        self.ended += usize::from(header.kind != kind::SNAPSHOT);
        tracked.segment = header.segment + u32::from(header.kind != kind::SNAPSHOT);
        if tracked.identity != header.identity {
            (tracked.identity, tracked.task) = (header.identity, identity::of_thread(header, cgroups));
        }
        let growth = &mut self.growth;
        self.layout.advance(&mut tracked.seen, values, growth);
        let sleeps = tracked.sleeps.as_mut().zip(values.sleeps);
        if header.identity.outside != 0 {
            return sleeps.into_iter().for_each(|(tracker, now)| tracker.skip(now));
        }
        if let Some((tracker, now)) = sleeps {
            tracker.advance(now, (header.kind == kind::SNAPSHOT).then_some(self.pass_began_ns), growth);
        }
        self.quotas.ingest(header, &tracked.task, cgroups, interval);
        let page_bytes = rustix::param::page_size() as u64;
        (growth.peak_bytes, growth.final_bytes) = (header.peak_pages * page_bytes, header.final_pages * page_bytes);
        tracked.seen.peak_bytes = growth.peak_bytes;
        let entry = (self.keeps_idle || !growth.is_idle()).then(|| interval.add_stats_copy(&tracked.task, growth));
        processes_read.iter_mut().for_each(|read| read.push((header.identity.process_key, entry)));
    }

    /// Adds the sleep, up to `ended_ns`, of the threads that have not woken since their last record.
    pub fn carry_sleeps_on(&mut self, interval: &mut Interval, ended_ns: u64) {
        // Finding an entry is most of the cost, so it is done once for all of a process's threads where they share one.
        let (mut entries, granularity) = (HashMap::default(), interval.granularity);
        for Tracked { identity, task, seen, sleeps, .. } in self.threads.values_mut().map(Box::as_mut) {
            let Some((reason, slept_ns)) = sleeps.as_mut().and_then(|sleeps| sleeps.carry_on(ended_ns)) else {
                continue;
            };
            // Only the main thread is sure to know its process's present name, so the others change no entry's.
            let is_main = identity.tid == identity.process_key.pid;
            let mut find = || {
                let known = (!is_main).then(|| interval.entries.get_index_of(&task.key_at(granularity))).flatten();
                known.unwrap_or_else(|| interval.add_stats_copy(task, &Stats::default()))
            };
            let index = if is_main || granularity == Granularity::Thread {
                find()
            } else {
                *entries.entry(identity.process_key).or_insert_with(find)
            };
            let stats = &mut interval.entries[index].stats;
            stats.peak_bytes = stats.peak_bytes.max(seen.peak_bytes);
            add_dormant(stats, reason, slept_ns);
        }
    }

    /// Carries no sleep on until its thread's next record.
    pub fn suspend_sleeps(&mut self) {
        self.threads.values_mut().filter_map(|tracked| tracked.sleeps.as_mut()).for_each(|sleeps| sleeps.suspend());
    }

    /// Call it when no pass is under way.
    pub fn forget_closed(&mut self) {
        for thread in self.closed.drain(..) {
            self.threads.remove(&thread);
        }
    }

    /// Forgets threads whose close record was lost: those with no record since before the previous full pass. Call it
    /// after a full pass. One pass is not enough to tell, since it can miss a thread that is exiting.
    pub fn forget_unseen(&mut self) {
        let previous = std::mem::replace(&mut self.last_full_pass, self.pass);
        self.threads.retain(|_, tracked| tracked.pass >= previous);
        self.quotas.retain_seen();
    }

    pub fn identities_mut(&mut self) -> impl Iterator<Item = &mut TaskIdentity> {
        self.threads.values_mut().map(|tracked| &mut tracked.task)
    }

    pub fn threads(&self) -> impl ExactSizeIterator<Item = &TaskIdentity> {
        self.threads.values().map(|tracked| &tracked.task)
    }

    /// Whether the last pass found no open account.
    pub fn is_empty(&self) -> bool {
        self.threads.values().all(|tracked| tracked.pass != self.pass)
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use bytemuck::Zeroable;
    use slicestat_common::record::Sum;

    use super::*;

    /// A record of one thread, whose segments are successive execs.
    fn record(kind: u32, segment: u32, cpu_ns: u64) -> Vec<u64> {
        let mut header = Header { kind, segment, ..Header::zeroed() };
        (header.identity.process_key.exec_id, header.sums[Sum::CpuNs]) = (segment, cpu_ns);
        let mut words = bytemuck::cast_slice(bytemuck::bytes_of(&header)).to_vec();
        words.resize(Layout::default().record_words(), 0);
        words
    }

    fn cpu_ns_per_entry(batches: &[[Vec<u64>; 2]]) -> Vec<u64> {
        cpu_ns_with_backlog(batches, |_| None)
    }

    fn cpu_ns_with_backlog(batches: &[[Vec<u64>; 2]], backlog: fn(SegmentId) -> Option<Vec<u64>>) -> Vec<u64> {
        let (mut tracker, interval) =
            (DeltaTracker::new(Layout::default(), false), Interval::new(SystemTime::UNIX_EPOCH, Granularity::Thread));
        let mut state = State { interval, cgroups: Default::default(), processes_read: None };
        for [iterator, ring] in batches {
            tracker.ingest([iterator, ring], backlog, &mut state);
        }
        state.interval.entries.values().map(|entry| entry.stats.sums[Sum::CpuNs]).collect()
    }

    #[test]
    fn an_account_in_both_streams_counts_once() {
        assert_eq!(cpu_ns_per_entry(&[[record(kind::SNAPSHOT, 0, 70), record(kind::CLOSE, 0, 100)]]), [100]);
        assert_eq!(
            cpu_ns_per_entry(&[[vec![], record(kind::CLOSE, 0, 100)], [record(kind::SNAPSHOT, 0, 70), vec![]]]),
            [100]
        );
    }

    #[test]
    fn work_goes_to_its_segment_whichever_stream_is_ahead() {
        assert_eq!(cpu_ns_per_entry(&[[record(kind::SNAPSHOT, 1, 100), record(kind::CHECKPOINT, 0, 30)]]), [30, 70]);
        assert_eq!(cpu_ns_per_entry(&[[record(kind::SNAPSHOT, 0, 30), record(kind::CLOSE, 1, 100)]]), [30, 70]);
    }

    #[test]
    fn segments_in_the_backlog_come_before_a_later_one() {
        let backlog = |id: SegmentId| Some(record(kind::CHECKPOINT, id.segment as u32, 10 + 20 * id.segment));
        assert_eq!(cpu_ns_with_backlog(&[[vec![], record(kind::CLOSE, 2, 100)]], backlog), [10, 20, 70]);
    }

    #[test]
    fn sums_beyond_32_bits_are_exact() {
        let batches = [3_000_000_000, 6_000_000_000].map(|cpu_ns| [record(kind::SNAPSHOT, 0, cpu_ns), vec![]]);
        assert_eq!(cpu_ns_per_entry(&batches), [6_000_000_000]);
    }
}
