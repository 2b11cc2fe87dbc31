//! Turns a trace into the two files of a dump: Perfetto's protobuf, and JSON that explains it.

use std::io;
use std::time::SystemTime;

use serde::Serialize;

use super::pieces::pieces;
use super::screen::{began_ns, stall_of};
use super::trigger::{SIGNAL, Trigger};
use crate::analysis::explain::Explainer;
use crate::collect::Triggered;
use crate::model::{Explanation, MOST_STALLS, Root, Stall, ThreadGroup, Trace, Victim, timestamp};
use crate::output::explanation::{sentences, stall_sentence, who};
use crate::output::human;
use crate::output::perfetto::PerfettoWriter;
use crate::report::Explained;

pub enum Cause {
    Signal,
    /// `stall` is there if the stretch has been explained already.
    Stretch {
        trigger: Trigger,
        stretch: Triggered,
        stall: Option<Box<Stall>>,
    },
}

impl Cause {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Signal => SIGNAL,
            Self::Stretch { trigger, .. } => trigger.state.name(),
        }
    }
}

/// What a dump is made of, other than its trace.
pub struct Occasion {
    pub cause: Cause,
    pub at: SystemTime,
    /// The share of the time for which the trace's hooks are meant to be attached.
    pub duty: f64,
}

pub struct Dump {
    pub perfetto: Vec<u8>,
    pub json: Vec<u8>,
}

#[derive(Serialize)]
struct Document {
    version: &'static str,
    trigger: TriggerRow,
    from: String,
    to: String,
    duration_ns: u64,
    events: usize,
    duty_ratio: f64,
    sentences: Vec<String>,
    notes: Vec<String>,
    explanation: Explained,
}

#[derive(Serialize)]
struct TriggerRow {
    name: &'static str,
    /// When the stretch began, or the signal was taken.
    at: String,
    #[serde(flatten)]
    stretch: Option<StretchRow>,
}

#[derive(Serialize)]
struct StretchRow {
    threshold_ns: u64,
    time_ns: u64,
    thread: Victim,
    /// None unless it was a stall.
    root: Option<Root>,
}

impl Dump {
    /// The oldest events are left out if the files would take more than `max_bytes` together.
    pub fn of(mut trace: Trace, occasion: &Occasion, max_bytes: u64) -> io::Result<Self> {
        let mut is_cut = false;
        loop {
            let (mut perfetto, mut writer) = (Vec::new(), PerfettoWriter::default());
            pieces(&trace, trace.from_ns, trace.to_ns).try_for_each(|piece| writer.write(&piece, &mut perfetto))?;
            let mut json = Vec::new();
            if perfetto.len() as u64 <= max_bytes {
                json = serde_json::to_vec_pretty(&Document::of(&trace, occasion, is_cut))?;
                json.push(b'\n');
            }
            let dump = Self { perfetto, json };
            if dump.bytes() <= max_bytes {
                return Ok(dump);
            }
            let kept = (0.8 * trace.events.len() as f64 * max_bytes as f64 / dump.bytes() as f64) as usize;
            let Some(first) = trace.events.get(trace.events.len() - kept) else {
                return Err(io::Error::other("no part of it fits within --trace-retain-size"));
            };
            (trace.start, trace.from_ns, is_cut) = (trace.wall_time(first.time_ns), first.time_ns, true);
            trace.events.drain(..trace.events.len() - kept);
        }
    }

    pub fn bytes(&self) -> u64 {
        (self.perfetto.len() + self.json.len()) as u64
    }
}

impl Document {
    fn of(trace: &Trace, Occasion { cause, at, duty }: &Occasion, is_cut: bool) -> Self {
        let (mut explanation, stall) = explain(trace, cause);
        let duration_ns = trace.to_ns.saturating_sub(trace.from_ns);
        let mut notes = Vec::new();
        let (at, stretch, mut lead) = match cause {
            Cause::Signal => (*at, None, vec!["SIGUSR1 asked for this dump.".to_owned()]),
            Cause::Stretch { trigger, stretch, .. } => {
                let held_ns = stretch.ended_ns.saturating_sub(trace.from_ns);
                if held_ns < stretch.time_ns {
                    let held = human::duration(held_ns as f64);
                    notes.push(format!("The trace holds only the last {held} of the stretch that set it off."));
                }
                let Triggered { name, process, pid, tid, time_ns, .. } = stretch;
                let row = StretchRow {
                    threshold_ns: trigger.time.as_nanos() as u64,
                    time_ns: *time_ns,
                    thread: Victim { name: name.clone(), process: process.clone(), pid: *pid, tid: *tid },
                    root: stall.as_ref().map(|stall| stall.root.clone()),
                };
                let lead = vec![row.sentence(*trigger)];
                (trace.wall_time(began_ns(stretch)), Some(row), lead)
            }
        };
        if is_cut {
            notes.push("Older events were left out, to stay within --trace-retain-size.".into());
        }
        if *duty < 1.0 {
            notes.push(format!(
                "The agent traces only {} of the time, in windows. This dump is of the latest window, and stalls \
                 that do not fit within a window are missed.",
                human::percent(*duty)
            ));
        }
        if let Some(stall) = stall {
            let (what, why) = stall_sentence(&stall);
            lead.push(what + &why);
            keep_listed(&mut explanation, stall);
        }
        let explanation = Explained::of(&explanation, duration_ns);
        let (from, to) = (timestamp(trace.start), timestamp(trace.wall_time(trace.to_ns)));
        lead.push(format!("This dump spans the {} from {from} to {to}.", human::duration(duration_ns as f64)));
        lead.extend(Vec::from_iter(sentences(&explanation).into_iter().filter(|it| !lead.contains(it))));
        Self {
            version: env!("CARGO_PKG_VERSION"),
            trigger: TriggerRow { name: cause.name(), at: timestamp(at), stretch },
            from,
            to,
            duration_ns,
            events: trace.events.len(),
            duty_ratio: *duty,
            sentences: lead,
            notes,
            explanation,
        }
    }
}

impl StretchRow {
    fn sentence(&self, trigger: Trigger) -> String {
        let Victim { name, process, tid, .. } = self.thread.clone();
        let (thread, time) = (who(&ThreadGroup { name, process }), human::duration(self.time_ns as f64));
        format!("Thread {tid}, {thread}, was {} for {time}, which met {trigger}.", trigger.state.phrase())
    }
}

/// Explains a trace, and finds the stall that set off the dump. An explanation lists only its longest stalls, so the
/// trace's end is explained by itself, where that stall has few rivals.
fn explain(trace: &Trace, cause: &Cause) -> (Explanation, Option<Stall>) {
    let mut explainer = Explainer::new();
    let mut explain = |from_ns, to_ns| {
        pieces(trace, from_ns, to_ns).for_each(|piece| explainer.push(&piece));
        explainer.take()
    };
    let Cause::Stretch { stretch, stall: known, .. } = cause else {
        return (explain(trace.from_ns, trace.to_ns), None);
    };
    let middle_ns = stretch.ended_ns.saturating_sub(stretch.time_ns / 2).clamp(trace.from_ns, trace.to_ns);
    let (mut explanation, of_end) = (explain(trace.from_ns, middle_ns), explain(middle_ns, trace.to_ns));
    let stall = stall_of(stretch, &of_end.stalls, trace).or(known.as_deref()).cloned();
    explanation.extend(of_end);
    (explanation, stall)
}

/// Lists a stall in place of the shortest, unless it is there or another thread's stands for it.
fn keep_listed(explanation: &mut Explanation, stall: Stall) {
    let stalls = &mut explanation.stalls;
    let stands_for_it = |listed: &Stall| {
        (listed.state, listed.victim.group()) == (stall.state, stall.victim.group())
            && !listed.overlap(stall.at, stall.time_ns).is_zero()
    };
    if !stalls.iter().any(stands_for_it) {
        stalls.truncate(MOST_STALLS - 1);
        stalls.insert(stalls.partition_point(|listed| listed.time_ns >= stall.time_ns), stall);
    }
}
