//! Why a rate missed its target, and the figures that show it.

use std::ops::{Index, IndexMut};

use serde::{Serialize, Serializer};

use crate::model::Root;
use crate::report::Label;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    CpuBound,
    CpuContention,
    Throttled,
    Gc,
    IoWait,
    ProbeOverhead,
    Asleep,
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    /// The finding, in a few sentences.
    pub summary: String,
    /// Of the threads that produce the metric, the busiest in the missed windows. None if no thread ever ran, or
    /// threads were not told apart.
    pub thread: Option<Label>,
    /// For contention, the process that it waited for most.
    pub culprit: Option<TopCulprit>,
    /// If the lost time went to sleep, the reason that took most of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'static str>,
    /// With an explanation, the largest root of the time that was lost to that reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<Root>,
    pub missed: WindowSummary,
    pub held: Option<WindowSummary>,
    /// Each activity's share of the lost time.
    pub lost: TimeBreakdown,
}

#[derive(Clone, Debug, Serialize)]
pub struct TopCulprit {
    #[serde(flatten)]
    pub label: Label,
    /// How long it kept the thread's process waiting in the missed windows.
    pub wait_ns: u64,
}

/// The windows that missed the target, or those that held it.
#[derive(Clone, Debug, Serialize)]
pub struct WindowSummary {
    pub windows: u64,
    pub rate: f64,
    /// Each activity's share of the judged thread's time.
    pub time: TimeBreakdown,
    pub instructions_per_count: Option<f64>,
    pub ipc: Option<f64>,
}

/// What a thread is doing. At any moment exactly one of these applies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Running,
    Probes,
    Gc,
    /// In an uninterruptible sleep.
    Blocked,
    /// Runnable, behind other tasks.
    Waiting,
    Throttled,
    Asleep,
    /// Not running or waiting here, and not known to be asleep.
    Unaccounted,
    /// A hypervisor or interrupts had its CPU.
    Stolen,
}

impl Activity {
    pub const ALL: [Self; 9] = [
        Self::Running,
        Self::Probes,
        Self::Gc,
        Self::Blocked,
        Self::Waiting,
        Self::Throttled,
        Self::Asleep,
        Self::Unaccounted,
        Self::Stolen,
    ];
}

/// A time, or a share of time, for each activity.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeBreakdown([f64; Activity::ALL.len()]);

impl TimeBreakdown {
    pub fn from_fn(amount: impl FnMut(Activity) -> f64) -> Self {
        Self(Activity::ALL.map(amount))
    }

    pub fn sum(&self) -> f64 {
        self.0.iter().sum()
    }

    /// Each positive amount as a share of them all.
    pub fn shares(&self) -> Self {
        let positive = Self::from_fn(|activity| self[activity].max(0.0));
        Self::from_fn(|activity| positive[activity] / positive.sum().max(f64::MIN_POSITIVE))
    }
}

impl Index<Activity> for TimeBreakdown {
    type Output = f64;

    fn index(&self, activity: Activity) -> &f64 {
        &self.0[activity as usize]
    }
}

impl IndexMut<Activity> for TimeBreakdown {
    fn index_mut(&mut self, activity: Activity) -> &mut f64 {
        &mut self.0[activity as usize]
    }
}

impl Serialize for TimeBreakdown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Activity::ALL.iter().zip(self.0))
    }
}
