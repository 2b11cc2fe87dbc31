//! The records that wait in the kernel because the ring buffer was crowded.

use anyhow::Result;
use slicestat_common::table::{SegmentId, TableCounts};

use crate::bpf::Kernel;
use crate::collect::record::Layout;
use crate::sys::{RawMap, RecordMap};

pub struct Backlog {
    records: RecordMap<SegmentId>,
    table_counts: RawMap<u32, TableCounts>,
    /// How many records had ever been put in when the latest round of the map began.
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

    /// The next few records, and whether they end a round. That has all that were there when it began.
    pub fn take_batch(&mut self) -> (Vec<u64>, bool) {
        if !self.is_amid_round {
            self.seen = self.ever_put();
        }
        let (records, ends_round) = self.records.take_batch();
        self.is_amid_round = !ends_round;
        (records, ends_round)
    }
}
