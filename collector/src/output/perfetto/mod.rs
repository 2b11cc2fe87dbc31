//! Writes a trace in Perfetto's protobuf format, as the scheduler events that its UI shows as CPU and thread tracks.

mod cpu;
mod protos;
mod sink;
mod tasks;
#[cfg(test)]
mod tests;
mod tracks;

use std::collections::BTreeMap;
use std::io::{Result, Write};
use std::time::SystemTime;

use self::cpu::{Context, CpuWriter};
use self::protos::{BUILTIN_CLOCK_BOOTTIME, BUILTIN_CLOCK_REALTIME, Clock, ClockSnapshot, Data};
pub use self::sink::PerfettoSink;
use self::tasks::Tasks;
use crate::model::{Trace, TraceEventKind};

/// Writes one file. The file is whole after each piece of the trace.
#[derive(Default)]
pub struct PerfettoWriter {
    cpus: BTreeMap<u32, CpuWriter>,
    tasks: Tasks,
    /// Where the previous piece ended.
    written_to_ns: Option<u64>,
}

impl PerfettoWriter {
    /// Appends the packets of the next piece. It makes many small writes, so `out` should have a buffer.
    pub fn write(&mut self, trace: &Trace, out: &mut impl Write) -> Result<()> {
        write_clocks(trace, out)?;
        if let Some(gap_from_ns) = self.written_to_ns.replace(trace.to_ns).filter(|&to_ns| to_ns < trace.from_ns) {
            tracks::write_gap(gap_from_ns, trace.from_ns, out)?;
            self.cpus.values_mut().for_each(CpuWriter::note_gap);
        }
        let mut context = Context { trace, tasks: &mut self.tasks, out };
        for event in &trace.events {
            let cpu = self.cpus.entry(event.cpu).or_insert_with(|| CpuWriter::new(event.cpu));
            match &event.kind {
                TraceEventKind::Switch(switch) => cpu.switch(event.time_ns, switch, &mut context)?,
                TraceEventKind::Wakeup(wakeup) => cpu.wakeup(event.time_ns, wakeup, &mut context)?,
            }
        }
        self.cpus.values_mut().try_for_each(|cpu| cpu.flush(out))
    }
}

/// Perfetto has no way to say that ftrace events are on the monotonic clock, so ours stands in for its boot clock.
/// The two differ only by the time for which the machine was suspended.
fn write_clocks(trace: &Trace, out: &mut impl Write) -> Result<()> {
    let wall_ns = trace.start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let clocks = [(BUILTIN_CLOCK_BOOTTIME, trace.from_ns), (BUILTIN_CLOCK_REALTIME, wall_ns)];
    let clocks = clocks.map(|(clock_id, timestamp)| Clock { clock_id, timestamp }).into();
    Data::ClockSnapshot(ClockSnapshot { clocks }).write(None, out)
}
