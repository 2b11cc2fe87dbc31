//! Writes the tracks that are ours: the instructions of each CPU's slices, and the gaps in the trace.

use std::io::{Result, Write};

use super::protos::{
    CounterDescriptor, Data, TYPE_COUNTER, TYPE_SLICE_BEGIN, TYPE_SLICE_END, TrackDescriptor, TrackEvent, UNIT_COUNT,
};

const GAPS_UUID: u64 = 1;
const FIRST_CPU_UUID: u64 = 2;

/// Perfetto draws the last known states straight through a gap, so a slice says that they are not known there.
pub fn write_gap(from_ns: u64, to_ns: u64, out: &mut impl Write) -> Result<()> {
    let track = TrackDescriptor { uuid: GAPS_UUID, name: "Gaps in the trace".into(), counter: None };
    Data::TrackDescriptor(track).write(None, out)?;
    let edge = |kind, name| Data::TrackEvent(TrackEvent { kind, track_uuid: GAPS_UUID, name, counter_value: None });
    edge(TYPE_SLICE_BEGIN, Some("not traced".into())).write(Some(from_ns), out)?;
    edge(TYPE_SLICE_END, None).write(Some(to_ns), out)
}

/// A counter that stands at a slice's instructions for as long as the slice lasts, and at zero between such slices.
pub struct InstructionTrack {
    cpu: u32,
    is_described: bool,
    /// When the running slice began, if the trace has that.
    slice_began_ns: Option<u64>,
    is_raised: bool,
}

impl InstructionTrack {
    pub fn new(cpu: u32) -> Self {
        Self { cpu, is_described: false, slice_began_ns: None, is_raised: false }
    }

    pub fn end_slice(&mut self, time_ns: u64, instructions: Option<u64>, out: &mut impl Write) -> Result<()> {
        match self.slice_began_ns.replace(time_ns) {
            Some(began_ns) if instructions.is_some() || self.is_raised => self.set(began_ns, instructions, out),
            _ => Ok(()),
        }
    }

    /// Ends the last value where its slice ends, in case no more follows.
    pub fn lower(&mut self, out: &mut impl Write) -> Result<()> {
        match self.slice_began_ns {
            Some(began_ns) if self.is_raised => self.set(began_ns, None, out),
            _ => Ok(()),
        }
    }

    pub fn note_gap(&mut self) {
        self.slice_began_ns = None;
    }

    fn set(&mut self, time_ns: u64, instructions: Option<u64>, out: &mut impl Write) -> Result<()> {
        let track_uuid = FIRST_CPU_UUID + u64::from(self.cpu);
        if !std::mem::replace(&mut self.is_described, true) {
            let name = format!("CPU {} instructions of counted slices", self.cpu);
            let counter = Some(CounterDescriptor { unit: UNIT_COUNT });
            Data::TrackDescriptor(TrackDescriptor { uuid: track_uuid, name, counter }).write(None, out)?;
        }
        self.is_raised = instructions.is_some();
        let counter_value = Some(instructions.unwrap_or(0));
        let event = TrackEvent { kind: TYPE_COUNTER, track_uuid, name: None, counter_value };
        Data::TrackEvent(event).write(Some(time_ns), out)
    }
}
