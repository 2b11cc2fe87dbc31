//! Records of the iterator, the ring buffer and the backlog in, each thread's growth out.
//!
//! An account can be in both streams or, briefly, in neither. So absence means no change, and a
//! thread is forgotten only after its close.

use std::sync::Arc;

use foldhash::HashMap;
use slicestat_common::record::{Header, Identity, ThreadId, kind};
use slicestat_common::table::SegmentId;

use super::cgroups::Cgroups;
use super::limits::Limits;
use super::record::{Layout, Values};
use crate::probes::Probing;
use crate::sample::{Interval, Process, Tally, Thread, Who, text};

struct Page {
    identity: Identity,
    who: Who,
    seen: Tally,
    /// Records of earlier segments are out of date.
    segment: u32,
    /// The last pass in which there was a record.
    pass: u32,
}

pub struct Ledger {
    layout: Layout,
    /// Whether a thread that did nothing still gets an entry.
    keeps_idle: bool,
    /// Boxed, because a table has up to half of its places empty.
    pages: HashMap<ThreadId, Box<Page>>,
    /// That of the latest record.
    growth: Tally,
    /// Closed accounts, which the pass under way may still hold older records of.
    closed: Vec<ThreadId>,
    /// The segments that have ended since this was last taken.
    pub ended: usize,
    limits: Limits,
    pub probing: Probing,
    pub pass: u32,
    audited_pass: u32,
}

impl Ledger {
    pub fn new(layout: Layout, keeps_idle: bool) -> Self {
        Self {
            layout,
            keeps_idle,
            pages: HashMap::default(),
            growth: Tally::default(),
            closed: Vec::new(),
            ended: 0,
            limits: Limits::default(),
            probing: Probing::default(),
            pass: 0,
            audited_pass: 0,
        }
    }

    /// Credits whole records of either stream, in any order. The ring must have been emptied after
    /// the other records were read, so that an earlier segment is nowhere but in the `backlog`.
    pub fn post(
        &mut self,
        streams: [&[u64]; 2],
        backlog: impl Fn(SegmentId) -> Option<Vec<u64>>,
        cgroups: &mut Cgroups,
        interval: &mut Interval,
    ) {
        let layout = self.layout;
        let records = streams.iter().flat_map(|words| words.chunks_exact(layout.record_words()));
        let mut records: Vec<_> = records.map(|words| layout.split(words)).collect();
        records.sort_by_key(|(header, _)| (header.segment, header.kind));
        for record @ (&Header { thread, segment, .. }, _) in records {
            let first_due = if segment == 0 { 0 } else { self.pages.get(&thread).map_or(0, |page| page.segment) };
            for earlier in (first_due..segment).filter_map(|it| backlog(SegmentId { thread, segment: it.into() })) {
                self.enter(layout.split(&earlier), cgroups, interval);
            }
            self.enter(record, cgroups, interval);
        }
    }

    fn enter(&mut self, (header, values): (&Header, Values), cgroups: &mut Cgroups, interval: &mut Interval) {
        let page = self.pages.entry(header.thread).or_insert_with(|| {
            Box::new(Page {
                identity: header.identity,
                who: who(header, cgroups),
                seen: Tally::default(),
                segment: 0,
                pass: 0,
            })
        });
        page.pass = self.pass;
        if header.kind == kind::CLOSE {
            self.closed.push(header.thread);
        } else if header.segment < page.segment {
            return;
        }
        self.ended += usize::from(header.kind != kind::SNAPSHOT);
        page.segment = header.segment + u32::from(header.kind != kind::SNAPSHOT);
        if page.identity != header.identity {
            (page.identity, page.who) = (header.identity, who(header, cgroups));
        }
        let growth = &mut self.growth;
        self.layout.advance(&mut page.seen, values, growth);
        if header.identity.outside != 0 {
            return;
        }
        self.limits.credit(header, &page.who, cgroups, interval);
        growth.coverage = self.probing.coverage(header.identity.party);
        if self.keeps_idle || !growth.is_idle() {
            let page_bytes = rustix::param::page_size() as u64;
            (growth.peak_bytes, growth.final_bytes) = (header.peak_pages * page_bytes, header.final_pages * page_bytes);
            interval.credit_copy(&page.who, growth);
        }
    }

    /// Call it when no pass is under way.
    pub fn forget_closed(&mut self) {
        for thread in self.closed.drain(..) {
            self.pages.remove(&thread);
        }
    }

    /// `pass` has written every account. Forgets the threads that have had no record since before
    /// the previous such pass: their closes were lost.
    pub fn audit(&mut self, pass: u32) {
        let previous = std::mem::replace(&mut self.audited_pass, pass);
        self.pages.retain(|_, page| page.pass >= previous);
        self.limits.retain_seen();
    }

    pub fn whos_mut(&mut self) -> impl Iterator<Item = &mut Who> {
        self.pages.values_mut().map(|page| &mut page.who)
    }

    pub fn threads(&self) -> impl ExactSizeIterator<Item = &Who> {
        self.pages.values().map(|page| &page.who)
    }

    /// Whether the last pass found no open account.
    pub fn is_empty(&self) -> bool {
        self.pages.values().all(|page| page.pass != self.pass)
    }
}

fn who(header: &Header, cgroups: &mut Cgroups) -> Who {
    let Identity { party, tid, name, process_name, .. } = header.identity;
    let thread_name: Arc<str> = text(&name).into();
    let process_name = if process_name == name { thread_name.clone() } else { text(&process_name).into() };
    Who {
        thread: Some(Thread { tid, start_ns: header.thread.start_ns, name: thread_name }),
        process: Some(Process { pid: party.pid, start_ns: party.start_ns, exec_id: party.exec_id, name: process_name }),
        cgroup: cgroups.find(party.cgroup_id),
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use bytemuck::Zeroable;
    use slicestat_common::record::sum;

    use super::*;
    use crate::sample::Grain;

    /// A record of one thread, whose segments are successive execs.
    fn record(kind: u32, segment: u32, cpu_ns: u64) -> Vec<u64> {
        let mut header = Header { kind, segment, ..Header::zeroed() };
        (header.identity.party.exec_id, header.sums[sum::CPU_NS]) = (segment, cpu_ns);
        let mut words = bytemuck::cast_slice(bytemuck::bytes_of(&header)).to_vec();
        words.resize(Layout::default().record_words(), 0);
        words
    }

    fn cpu_ns_per_row(posts: &[[Vec<u64>; 2]]) -> Vec<u64> {
        cpu_ns_with_backlog(posts, |_| None)
    }

    fn cpu_ns_with_backlog(posts: &[[Vec<u64>; 2]], backlog: fn(SegmentId) -> Option<Vec<u64>>) -> Vec<u64> {
        let (mut ledger, mut interval) =
            (Ledger::new(Layout::default(), false), Interval::new(SystemTime::UNIX_EPOCH, Grain::Thread));
        for [iterator, ring] in posts {
            ledger.post([iterator, ring], backlog, &mut Cgroups::default(), &mut interval);
        }
        interval.entries.values().map(|entry| entry.tally.sums[sum::CPU_NS]).collect()
    }

    #[test]
    fn an_account_in_both_streams_counts_once() {
        assert_eq!(cpu_ns_per_row(&[[record(kind::SNAPSHOT, 0, 70), record(kind::CLOSE, 0, 100)]]), [100]);
        assert_eq!(
            cpu_ns_per_row(&[[vec![], record(kind::CLOSE, 0, 100)], [record(kind::SNAPSHOT, 0, 70), vec![]]]),
            [100]
        );
    }

    #[test]
    fn work_goes_to_its_segment_whichever_stream_is_ahead() {
        assert_eq!(cpu_ns_per_row(&[[record(kind::SNAPSHOT, 1, 100), record(kind::CHECKPOINT, 0, 30)]]), [30, 70]);
        assert_eq!(cpu_ns_per_row(&[[record(kind::SNAPSHOT, 0, 30), record(kind::CLOSE, 1, 100)]]), [30, 70]);
    }

    #[test]
    fn segments_in_the_backlog_come_before_a_later_one() {
        let backlog = |id: SegmentId| Some(record(kind::CHECKPOINT, id.segment as u32, 10 + 20 * id.segment));
        assert_eq!(cpu_ns_with_backlog(&[[vec![], record(kind::CLOSE, 2, 100)]], backlog), [10, 20, 70]);
    }

    #[test]
    fn sums_beyond_32_bits_are_exact() {
        let posts = [3_000_000_000, 6_000_000_000].map(|cpu_ns| [record(kind::SNAPSHOT, 0, cpu_ns), vec![]]);
        assert_eq!(cpu_ns_per_row(&posts), [6_000_000_000]);
    }
}
