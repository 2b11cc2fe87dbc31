//! Says who the process of a row is.

use serde::Serialize;

use crate::model::{End, Interval, Life};

/// The parent, start, end and arguments of a row's process. What is not known is None, as is everything in other rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ProcessDetails {
    /// Its parent's pid when it was first seen. It is zero if the parent is outside the reader's pid namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ppid: Option<u32>,
    /// When it was created, from the report's start, if that falls in the report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_ns: Option<u64>,
    /// When it exited, in the same way. Only the row of its last program has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_ns: Option<u64>,
    /// Its exit code, or 128 plus the signal that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_status: Option<u8>,
    /// Its arguments, if they were collected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// Whether `args` lacks their end, because they are longer than 4,096 bytes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub args_cut: bool,
}

impl ProcessDetails {
    pub(crate) fn of(Life { ppid, started_ns, end, arguments }: &Life, interval: &Interval) -> Self {
        let within = |ns: u64| Some(ns.wrapping_sub(interval.clock_ns)).filter(|&ns| ns <= interval.duration_ns);
        let exit = if let Some(End::Exit { at_ns, status }) = *end { Some((at_ns, status)) } else { None };
        Self {
            ppid: *ppid,
            started_ns: started_ns.and_then(within),
            ended_ns: exit.and_then(|(at_ns, _)| within(at_ns)),
            exit_status: exit.map(|(_, status)| status),
            args: arguments.as_ref().map(|arguments| arguments.words().map(String::from).collect()),
            args_cut: arguments.as_ref().is_some_and(|arguments| arguments.is_cut),
        }
    }
}
