//! Splits a change in blocking by its reason.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::model::{Reason, reason_metric, reason_name};
use crate::report::MetricSamples;

/// Why a thread neither ran nor waited for a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Blocking {
    Asleep(Reason),
    Steal,
    Irq,
}

impl Blocking {
    fn name(self) -> &'static str {
        match self {
            Self::Asleep(reason) => reason_name(reason),
            Self::Steal => "steal",
            Self::Irq => "irq",
        }
    }

    fn metric(self) -> String {
        if let Self::Asleep(reason) = self { reason_metric(reason) } else { format!("{}_ns", self.name()) }
    }
}

impl Serialize for Blocking {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// Each kind's mean time in a run, before and after, summed over the threads.
pub struct BlockingTimes {
    times_ns: IndexMap<Blocking, [f64; 2]>,
    lifetime_ns: [f64; 2],
}

impl BlockingTimes {
    /// None unless both sides have the set `sleep`.
    pub fn of(before: &MetricSamples, after: &MetricSamples) -> Option<Self> {
        let means = |metric: &str| Some([before.mean(metric)?, after.mean(metric)?]);
        let kinds = Reason::ALL.map(Blocking::Asleep).into_iter().chain([Blocking::Steal, Blocking::Irq]);
        let times_ns = kinds.filter_map(|kind| Some((kind, means(&kind.metric())?))).collect();
        Some(Self { times_ns, lifetime_ns: means("lifetime_ns")? })
    }

    /// The kinds whose time changed. For a command with one thread, these add up to its change in blocking.
    pub fn changes_ns(&self) -> IndexMap<Blocking, f64> {
        let changes = self.times_ns.iter().map(|(&kind, [before_ns, after_ns])| (kind, after_ns - before_ns));
        changes.filter(|&(_, change_ns)| change_ns != 0.0).collect()
    }

    /// The kind that explains most of a change in the wall time of `added_ns`, if one does.
    ///
    /// With several threads, an idle one sleeps longer whenever the command takes longer, whatever the cause. So there
    /// it is the kind whose share of the threads' time changed most.
    pub fn main(&self, added_ns: f64, is_one_thread: bool) -> Option<Blocking> {
        let [before_life_ns, after_life_ns] = if is_one_thread { [1.0; 2] } else { self.lifetime_ns };
        let change = |[before_ns, after_ns]: [f64; 2]| {
            added_ns.signum() * (after_ns / after_life_ns - before_ns / before_life_ns)
        };
        let changes = self.times_ns.iter().map(|(&kind, &times_ns)| (kind, change(times_ns)));
        let (kind, _) = changes.filter(|&(_, change)| change > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let [before_ns, after_ns] = self.times_ns[&kind];
        ((after_ns - before_ns) / added_ns >= 0.5).then_some(kind)
    }
}
