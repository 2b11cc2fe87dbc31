//! The columns that say who a process is. A file without them reads as if nothing were known.

use std::sync::Arc;

use super::codec::{Decoder, Encoder};
use super::schema::{Column, Schema};
use crate::model::{Arguments, End, Life, Process};

/// A row for each identity that has a process. Times count from the process's `start_ns`.
pub struct LifeColumns {
    /// One more than the value, or zero for none.
    ppid: Column,
    /// The same.
    started_ns: Column,
    /// Zero for none, and then exit, exec, and exec after a fork.
    end: Column,
    /// Only for an exit.
    exit: [Column; 2],
    arguments: Column,
    /// Only with arguments.
    arguments_cut: Column,
}

impl LifeColumns {
    pub fn declare(schema: &mut Schema) -> Self {
        let mut column = |name| schema.optional("lives", name);
        Self {
            ppid: column("ppid"),
            started_ns: column("started_ns"),
            end: column("end"),
            exit: ["ended_ns", "exit_status"].map(&mut column),
            arguments: column("arguments"),
            arguments_cut: column("arguments_cut"),
        }
    }

    pub fn write<'a>(&self, Process { start_ns, life, .. }: &'a Process, out: &mut Encoder<'a>) {
        let Life { ppid, started_ns, end, arguments } = life;
        out.step(self.ppid, ppid.map_or(0, |ppid| u64::from(ppid) + 1));
        out.number(self.started_ns, started_ns.map_or(0, |ns| ns.wrapping_sub(*start_ns).wrapping_add(1)));
        let end: u8 = match *end {
            None => 0,
            Some(End::Exit { at_ns, status }) => {
                out.number(self.exit[0], at_ns.wrapping_sub(*start_ns));
                out.number(self.exit[1], status);
                1
            }
            Some(End::Exec) => 2,
            Some(End::ExecAfterFork) => 3,
        };
        out.number(self.end, end);
        out.text(self.arguments, arguments.as_ref().map(|arguments| &*arguments.text));
        arguments.iter().for_each(|arguments| out.number(self.arguments_cut, arguments.is_cut));
    }

    pub fn read(&self, start_ns: u64, from: &mut Decoder) -> Option<Life> {
        let ppid = from.step::<u64>(self.ppid)?.checked_sub(1).map(u32::try_from).transpose().ok()?;
        let started_ns = from.number::<u64>(self.started_ns)?.checked_sub(1).map(|ns| start_ns.wrapping_add(ns));
        let end = match from.number::<u64>(self.end)? {
            1 => Some(End::Exit {
                at_ns: start_ns.wrapping_add(from.number(self.exit[0])?),
                status: from.number(self.exit[1])?,
            }),
            2 => Some(End::Exec),
            3 => Some(End::ExecAfterFork),
            _ => None,
        };
        let arguments = match from.text(self.arguments)? {
            Some(text) => Some(Arc::new(Arguments { text, is_cut: from.number(self.arguments_cut)? })),
            None => None,
        };
        Some(Life { ppid, started_ns, end, arguments })
    }
}
