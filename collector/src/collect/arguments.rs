//! The source of `--args`. The kernel programs send a process's arguments at its fork, exec and exit. Those of a process
//! that is still running are read from `/proc`, since it may be older than the collection or have changed its title.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{MapData, RingBuf};
use foldhash::{HashMap, HashSet};
use slicestat_common::processes::{ARGUMENT_BYTES, ArgumentsHeader};

use slicestat_common::record::Sum;

use super::source::{Source, State};
use crate::bpf::Kernel;
use crate::host::procfs;
use crate::model::{Arguments, Entry, Process};

/// For how long the arguments of a process that has no entry are kept.
const PATIENCE: Duration = Duration::from_secs(60);

/// See [`Process::key`].
type Program = (u32, u64, u32);

pub struct ProcessArguments {
    ring: RingBuf<MapData>,
    /// With the time at which they were last of use.
    known: HashMap<Program, (Arc<Arguments>, Instant)>,
}

impl ProcessArguments {
    pub fn new(kernel: &mut Kernel) -> Result<Self> {
        if !kernel.features.exits_with_memory
            && let Err(error) = kernel.attach_kprobe("arguments_before_exit", "do_exit")
        {
            log::info!("a title that a process sets is seen only if it lives until a snapshot: {error:#}");
        }
        Ok(Self { ring: kernel.take_map("ARGUMENTS")?.try_into()?, known: HashMap::default() })
    }

    /// Empties the ring. Returns the pids that it had messages about.
    fn drain(&mut self, now: Instant) -> HashSet<u32> {
        let mut pids = HashSet::default();
        // Producers could keep the ring from ever running empty, so this reads at most one ring's worth.
        for _ in 0..1 << 13 {
            let Some(message) = self.ring.next() else { break };
            let (header, bytes) = message.split_at(size_of::<ArgumentsHeader>());
            let ArgumentsHeader { start_ns, pid, exec_id, length } = bytemuck::pod_read_unaligned(header);
            let arguments = Arguments::parse(bytes, length as usize);
            self.known.extend(arguments.map(|arguments| ((pid, start_ns, exec_id), (Arc::new(arguments), now))));
            pids.insert(pid);
        }
        pids
    }
}

impl Source for ProcessArguments {
    fn poll(&mut self, _: &mut State, now: Instant) -> Result<Option<Instant>> {
        self.drain(now);
        Ok(None)
    }

    fn end_interval(&mut self, State { interval, .. }: &mut State, _: u64) -> Result<()> {
        let now = Instant::now();
        let processes = || interval.entries.values().filter_map(|entry| entry.task.process.as_ref());
        let ended: HashSet<_> = processes().filter(|process| process.life.end.is_some()).map(Process::key).collect();
        // A process that has not run cannot have changed its arguments.
        let may_have_changed = |entry: &&Entry| {
            entry.stats.sums[Sum::CpuNs] > 0
                || entry.task.process.as_ref().is_some_and(|it| !self.known.contains_key(&it.key()))
        };
        let running =
            interval.entries.values().filter(may_have_changed).filter_map(|entry| entry.task.process.as_ref());
        let running = running.map(|process| (process.key(), &*process.name));
        let running: HashMap<_, _> = running.filter(|(program, _)| !ended.contains(program)).collect();
        self.drain(now);
        let read = |(program @ (pid, ..), name): (Program, &str)| Some((program, read_from_proc(pid, name)?));
        let mut read: Vec<_> = running.into_iter().filter_map(read).collect();
        // What was read is of no use if the pid has gone on to another program or process since the snapshot.
        let changed = self.drain(now);
        let mut latest = HashMap::default();
        for &(pid, start_ns, exec_id) in self.known.keys() {
            let newest = latest.entry(pid).or_insert((start_ns, exec_id));
            *newest = (start_ns, exec_id).max(*newest);
        }
        read.retain(|&((pid, start_ns, exec_id), _)| {
            !changed.contains(&pid) && latest.get(&pid).is_none_or(|&newest| newest <= (start_ns, exec_id))
        });
        self.known.extend(read.into_iter().map(|(program, arguments)| (program, (Arc::new(arguments), now))));

        for process in interval.entries.values_mut().filter_map(|entry| entry.task.process.as_mut()) {
            if let Some((arguments, used)) = self.known.get_mut(&process.key()) {
                (process.life.arguments, *used) = (Some(arguments.clone()), now);
            }
        }
        self.known.retain(|program, (_, used)| !ended.contains(program) && now - *used < PATIENCE);
        Ok(())
    }
}

/// None unless the process still has this name, which an exec changes before it sets the arguments.
fn read_from_proc(pid: u32, name: &str) -> Option<Arguments> {
    let (folder, mut bytes) = (procfs::folder(pid).ok()?, Vec::with_capacity(ARGUMENT_BYTES + 1));
    File::open(folder.join("cmdline")).ok()?.take(ARGUMENT_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    let arguments = Arguments::parse(&bytes, bytes.len())?;
    (procfs::name_of(pid)? == name).then_some(arguments)
}
