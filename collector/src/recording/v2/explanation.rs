//! The sections that hold an interval's explanation. Only the header of a collection that explains lists them.

use std::time::SystemTime;

use super::codec::{Decoder, Encoder};
use super::schema::{Column, Schema};
use crate::model::{Chain, Explanation, MOST_STALLS, Root, Stall, Step, ThreadGroup, ThreadState, Victim};
use crate::recording::limits::{MAX_CHAINS, MAX_STEPS, TextCopies};
use crate::recording::record::Time;

pub const SECTIONS: [&str; 4] = ["explanation", "chains", "stalls", "critical_path"];

pub struct ExplanationColumns {
    covered_ns: Column,
    chains: ChainColumns,
    stalls: StallColumns,
    steps: StepColumns,
}

struct ChainColumns {
    victim: GroupColumns,
    reason: StateColumn,
    /// Both texts are none if there is no waker.
    waker: GroupColumns,
    root: RootColumns,
    time_ns: Column,
}

struct StallColumns {
    /// From the interval's start. A stall may have begun before that.
    start_ns: Column,
    victim: GroupColumns,
    pid: Column,
    tid: Column,
    state: StateColumn,
    time_ns: Column,
    root: RootColumns,
    threads: Column,
}

struct StepColumns {
    group: GroupColumns,
    /// One more than the value, or zero for none.
    pid: Column,
    state: StateColumn,
    time_ns: Column,
    folded: Column,
}

struct RootColumns(GroupColumns, StateColumn);

/// A thread's name, and its process's.
struct GroupColumns([Column; 2]);

struct StateColumn(Column);

impl ExplanationColumns {
    /// Call it last, so that a header can leave these sections out without moving the tags of the others.
    pub fn declare(schema: &mut Schema) -> Self {
        let [whole, chains, stalls, steps] = SECTIONS;
        Self {
            covered_ns: schema.optional(whole, "covered_ns"),
            chains: ChainColumns {
                victim: GroupColumns::declare(schema, chains, "victim"),
                reason: StateColumn(schema.optional(chains, "reason")),
                waker: GroupColumns::declare(schema, chains, "waker"),
                root: RootColumns::declare(schema, chains),
                time_ns: schema.optional(chains, "time_ns"),
            },
            stalls: StallColumns {
                start_ns: schema.optional(stalls, "start_ns"),
                victim: GroupColumns::declare(schema, stalls, "victim"),
                pid: schema.optional(stalls, "pid"),
                tid: schema.optional(stalls, "tid"),
                state: StateColumn(schema.optional(stalls, "state")),
                time_ns: schema.optional(stalls, "time_ns"),
                root: RootColumns::declare(schema, stalls),
                threads: schema.optional(stalls, "threads"),
            },
            steps: StepColumns {
                group: GroupColumns::declare(schema, steps, "group"),
                pid: schema.optional(steps, "pid"),
                state: StateColumn(schema.optional(steps, "state")),
                time_ns: schema.optional(steps, "time_ns"),
                folded: schema.optional(steps, "folded"),
            },
        }
    }

    /// `start` is the interval's.
    pub fn write<'a>(&self, explanation: &'a Explanation, start: SystemTime, out: &mut Encoder<'a>) {
        let Explanation { covered_ns, chains, stalls, critical_path } = explanation;
        out.number(self.covered_ns, *covered_ns);
        chains.iter().for_each(|(chain, &time_ns)| self.chains.write(chain, time_ns, out));
        stalls.iter().for_each(|stall| self.stalls.write(stall, since_1970_ns(start), out));
        critical_path.iter().for_each(|step| self.steps.write(step, out));
    }

    /// None if it is invalid, or larger than any collection makes it.
    pub fn read(&self, time: Time, from: &mut Decoder) -> Option<Explanation> {
        let (Self { covered_ns, chains, stalls, steps }, names) = (self, &mut TextCopies::default());
        let mut explanation = Explanation {
            covered_ns: from.number(*covered_ns)?,
            stalls: rows(from, stalls.time_ns, MOST_STALLS, |from| stalls.read(time.start_ns, names, from))?,
            critical_path: rows(from, steps.time_ns, MAX_STEPS, |from| steps.read(names, from))?,
            ..Explanation::default()
        };
        for (chain, time_ns) in rows(from, chains.time_ns, MAX_CHAINS, |from| chains.read(names, from))? {
            explanation.add_chain(chain, time_ns);
        }
        Some(explanation)
    }
}

/// Reads the section of `column`. None if it has more than `most` rows.
fn rows<T>(
    from: &mut Decoder,
    column: Column,
    most: usize,
    mut read: impl FnMut(&mut Decoder) -> Option<T>,
) -> Option<Vec<T>> {
    let mut rows = Vec::new();
    while from.has_more(column) {
        rows.push(read(from).filter(|_| rows.len() < most)?);
    }
    Some(rows)
}

fn since_1970_ns(time: SystemTime) -> u64 {
    Time::new(time, 0).start_ns
}

impl ChainColumns {
    fn write<'a>(&self, Chain { victim, reason, waker, root }: &'a Chain, time_ns: u64, out: &mut Encoder<'a>) {
        self.victim.write(Some(victim), out);
        self.reason.write(*reason, out);
        self.waker.write(waker.as_ref(), out);
        self.root.write(root, out);
        out.number(self.time_ns, time_ns);
    }

    fn read(&self, names: &mut TextCopies, from: &mut Decoder) -> Option<(Chain, u64)> {
        let (victim, waker) = (self.victim.read(names, from)??, self.waker.read(names, from)?);
        let chain = Chain { victim, reason: self.reason.read(from)?, waker, root: self.root.read(names, from)? };
        Some((chain, from.number(self.time_ns)?))
    }
}

impl StallColumns {
    fn write<'a>(&self, stall: &'a Stall, origin_ns: u64, out: &mut Encoder<'a>) {
        let Stall { at, victim: Victim { name, process, pid, tid }, state, time_ns, root, threads } = stall;
        out.step(self.start_ns, since_1970_ns(*at).wrapping_sub(origin_ns));
        self.victim.0.into_iter().zip([name, process]).for_each(|(column, name)| out.text(column, Some(name)));
        out.step(self.pid, *pid);
        out.step(self.tid, *tid);
        self.state.write(*state, out);
        out.number(self.time_ns, *time_ns);
        self.root.write(root, out);
        out.number(self.threads, *threads);
    }

    fn read(&self, origin_ns: u64, names: &mut TextCopies, from: &mut Decoder) -> Option<Stall> {
        let start_ns = origin_ns.wrapping_add(from.step(self.start_ns)?);
        let ThreadGroup { name, process } = self.victim.read(names, from)??;
        Some(Stall {
            at: Time { start_ns, duration_ns: 0 }.start(),
            victim: Victim { name, process, pid: from.step(self.pid)?, tid: from.step(self.tid)? },
            state: self.state.read(from)?,
            time_ns: from.number(self.time_ns)?,
            root: self.root.read(names, from)?,
            threads: from.number(self.threads).filter(|&threads| threads > 0)?,
        })
    }
}

impl StepColumns {
    fn write<'a>(&self, Step { group, pid, state, time_ns, is_folded }: &'a Step, out: &mut Encoder<'a>) {
        self.group.write(Some(group), out);
        out.step(self.pid, pid.map_or(0, |pid| u64::from(pid) + 1));
        self.state.write(*state, out);
        out.number(self.time_ns, *time_ns);
        out.number(self.folded, *is_folded);
    }

    fn read(&self, names: &mut TextCopies, from: &mut Decoder) -> Option<Step> {
        Some(Step {
            group: self.group.read(names, from)??,
            pid: from.step::<u64>(self.pid)?.checked_sub(1).map(u32::try_from).transpose().ok()?,
            state: self.state.read(from)?,
            time_ns: from.number(self.time_ns)?,
            is_folded: from.number(self.folded)?,
        })
    }
}

impl RootColumns {
    fn declare(schema: &mut Schema, section: &'static str) -> Self {
        Self(GroupColumns::declare(schema, section, "root"), StateColumn(schema.optional(section, "root.state")))
    }

    fn write<'a>(&self, Root { group, state }: &'a Root, out: &mut Encoder<'a>) {
        self.0.write(Some(group), out);
        self.1.write(*state, out);
    }

    fn read(&self, names: &mut TextCopies, from: &mut Decoder) -> Option<Root> {
        Some(Root { group: self.0.read(names, from)??, state: self.1.read(from)? })
    }
}

impl GroupColumns {
    fn declare(schema: &mut Schema, section: &'static str, role: &str) -> Self {
        Self(["name", "process"].map(|part| schema.optional(section, &format!("{role}.{part}"))))
    }

    fn write<'a>(&self, group: Option<&'a ThreadGroup>, out: &mut Encoder<'a>) {
        out.text(self.0[0], group.map(|group| &*group.name));
        out.text(self.0[1], group.map(|group| &*group.process));
    }

    /// The names are shared here, but a report writes each out.
    fn read(&self, names: &mut TextCopies, from: &mut Decoder) -> Option<Option<ThreadGroup>> {
        let Some((name, process)) = from.text(self.0[0])?.zip(from.text(self.0[1])?) else { return Some(None) };
        names.count(name.len() + process.len())?;
        Some(Some(ThreadGroup { name, process }))
    }
}

impl StateColumn {
    fn write(&self, state: ThreadState, out: &mut Encoder) {
        out.text(self.0, Some(state.name()));
    }

    /// A state that a later release has added is unknown.
    fn read(&self, from: &mut Decoder) -> Option<ThreadState> {
        Some(ThreadState::named(&from.text(self.0)??).unwrap_or(ThreadState::Unknown))
    }
}
