//! Reads the backlog: the map in which the kernel keeps records when the ring buffer is too full.

use anyhow::Result;
use slicestat_common::table::{SegmentId, TableCounts};

use crate::bpf::Kernel;
use crate::collect::record::Layout;
use crate::sys::{RawMap, RecordMap};

pub struct Backlog {
    records: RecordMap<SegmentId>,
    table_counts: RawMap<u32, TableCounts>,
    /// The total number of records ever inserted, as of the start of the latest round over the map.
    seen: u64,
    is_amid_round: bool,
}

impl Backlog {
    pub fn new(kernel: &Kernel, layout: Layout) -> Result<Self> {
        Ok(Self {
            records: RecordMap::new(kernel.map_fd("BACKLOG")?, layout.record_words())?,
            table_counts: RawMap::new(kernel.map_fd("TABLE_COUNTS")?)?,
            seen: 0,
            is_amid_round: false,
        })
    }

    fn ever_put(&self) -> u64 {
        self.table_counts.get(&0).map_or(self.seen, |table_counts| table_counts[0].backlogged)
    }

    pub fn may_hold_any(&self) -> bool {
        self.is_amid_round || self.ever_put() != self.seen
    }

    pub fn take(&self, id: SegmentId) -> Option<Vec<u64>> {
        self.records.take(&id)
    }

    /// Takes the next batch of records, and returns whether it ends a round over the map. A round covers every record
    /// that was there when it began.
    pub fn take_batch(&mut self) -> (Vec<u64>, bool) {
        if !self.is_amid_round {
            self.seen = self.ever_put();
        }
        let (records, ends_round) = self.records.take_batch();
        self.is_amid_round = !ends_round;
        (records, ends_round)
    }
}
