//! Finds the time for which tasks outside the reader's pid namespace had each CPU. They have no states of their own.

use std::sync::Arc;

use foldhash::HashMap;

use crate::analysis::explain::{Span, SpanEnd};
use crate::model::{Actor, ThreadGroup, ThreadState, Trace, TraceEventKind, TracedThread};

/// The kernel's `PID_MAX_LIMIT`, from which on no task has an id.
pub const OTHER_TENANTS_TID: u32 = 1 << 22;

pub struct TenantSlices {
    party: Arc<TracedThread>,
    /// For each CPU that has switched, since when they have had it, if they do.
    since_ns: HashMap<u32, Option<u64>>,
    /// The time that the traces cover without a gap.
    from_ns: u64,
    to_ns: u64,
}

impl Default for TenantSlices {
    fn default() -> Self {
        let (ThreadGroup { name, process }, id) = (ThreadGroup::other_tenants(), OTHER_TENANTS_TID);
        let party = Arc::new(TracedThread { tid: id, pid: id, name, process, is_measured: false });
        Self { party, since_ns: HashMap::default(), from_ns: 0, to_ns: 0 }
    }
}

impl TenantSlices {
    /// Adds the slices that have ended, and returns whether there were any.
    pub fn push(&mut self, trace: &Trace, spans: &mut Vec<Span>) -> bool {
        let count = spans.len();
        if trace.from_ns != self.to_ns {
            self.close(spans);
            self.from_ns = trace.from_ns;
        }
        for event in &trace.events {
            let TraceEventKind::Switch(switch) = &event.kind else { continue };
            let arrived_ns = (switch.next == Actor::OtherTenants).then_some(event.time_ns);
            let since_ns = self.since_ns.insert(event.cpu, arrived_ns).unwrap_or(Some(self.from_ns));
            if let (Actor::OtherTenants, Some(since_ns)) = (switch.prev, since_ns) {
                spans.push(self.slice(event.cpu, since_ns, event.time_ns));
            }
        }
        self.to_ns = trace.to_ns;
        spans.len() > count
    }

    /// Adds those that are under way, cut at the end of the last trace.
    pub fn close(&mut self, spans: &mut Vec<Span>) {
        let open = std::mem::take(&mut self.since_ns).into_iter();
        spans.extend(open.filter_map(|(cpu, since_ns)| Some(self.slice(cpu, since_ns?, self.to_ns))));
    }

    fn slice(&self, cpu: u32, from_ns: u64, to_ns: u64) -> Span {
        let (thread, to_ns) = (self.party.clone(), to_ns.max(from_ns));
        Span { thread, state: ThreadState::Running, from_ns, to_ns, cpu, end: SpanEnd::NoWakeup }
    }
}
