//! Declares the messages of Perfetto's `perfetto_trace.proto` that we write, with only the fields that we fill.
//!
//! They are proto2, where a zero differs from an absent field. `required` makes prost write the zero.

use prost::{Message, Oneof};

/// A file is any number of these, one after the other.
#[derive(Message)]
pub struct Trace {
    #[prost(message, required, tag = "1")]
    pub packet: TracePacket,
}

#[derive(Message)]
pub struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, required, tag = "10")]
    pub trusted_packet_sequence_id: u32,
    #[prost(oneof = "Data", tags = "1, 2, 6, 11, 60")]
    pub data: Option<Data>,
}

#[derive(Oneof)]
pub enum Data {
    #[prost(message, tag = "1")]
    FtraceEvents(FtraceEventBundle),
    #[prost(message, tag = "2")]
    ProcessTree(ProcessTree),
    #[prost(message, tag = "6")]
    ClockSnapshot(ClockSnapshot),
    #[prost(message, tag = "11")]
    TrackEvent(TrackEvent),
    #[prost(message, tag = "60")]
    TrackDescriptor(TrackDescriptor),
}

#[derive(Message)]
pub struct FtraceEventBundle {
    #[prost(uint32, required, tag = "1")]
    pub cpu: u32,
    #[prost(message, repeated, tag = "2")]
    pub event: Vec<FtraceEvent>,
    #[prost(bool, tag = "3")]
    pub lost_events: bool,
}

#[derive(Message)]
pub struct FtraceEvent {
    #[prost(uint64, required, tag = "1")]
    pub timestamp: u64,
    /// Here and in the events, a `pid` is a thread's id, as in the kernel.
    #[prost(uint32, required, tag = "2")]
    pub pid: u32,
    #[prost(uint32, optional, tag = "5")]
    pub common_flags: Option<u32>,
    #[prost(oneof = "Event", tags = "4, 18, 20, 235")]
    pub event: Option<Event>,
}

#[derive(Oneof)]
pub enum Event {
    #[prost(message, tag = "4")]
    SchedSwitch(SchedSwitch),
    #[prost(message, tag = "18")]
    SchedBlockedReason(SchedBlockedReason),
    #[prost(message, tag = "20")]
    SchedWaking(SchedWaking),
    #[prost(message, tag = "235")]
    TaskNewtask(TaskNewtask),
}

#[derive(Message)]
pub struct SchedSwitch {
    #[prost(string, required, tag = "1")]
    pub prev_comm: String,
    #[prost(uint32, required, tag = "2")]
    pub prev_pid: u32,
    #[prost(int64, required, tag = "4")]
    pub prev_state: i64,
    #[prost(string, required, tag = "5")]
    pub next_comm: String,
    #[prost(uint32, required, tag = "6")]
    pub next_pid: u32,
}

#[derive(Message)]
pub struct SchedBlockedReason {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint32, required, tag = "3")]
    pub io_wait: u32,
}

#[derive(Message)]
pub struct SchedWaking {
    #[prost(string, required, tag = "1")]
    pub comm: String,
    #[prost(uint32, required, tag = "2")]
    pub pid: u32,
}

#[derive(Message)]
pub struct TaskNewtask {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(string, required, tag = "2")]
    pub comm: String,
    #[prost(uint64, required, tag = "3")]
    pub clone_flags: u64,
}

#[derive(Message)]
pub struct ProcessTree {
    #[prost(message, repeated, tag = "1")]
    pub processes: Vec<Process>,
    #[prost(message, repeated, tag = "2")]
    pub threads: Vec<Thread>,
}

#[derive(Message)]
pub struct Process {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint32, optional, tag = "2")]
    pub ppid: Option<u32>,
    #[prost(string, repeated, tag = "3")]
    pub cmdline: Vec<String>,
}

#[derive(Message)]
pub struct Thread {
    #[prost(uint32, required, tag = "1")]
    pub tid: u32,
    #[prost(string, required, tag = "2")]
    pub name: String,
    #[prost(uint32, required, tag = "3")]
    pub tgid: u32,
}

#[derive(Message)]
pub struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    pub clocks: Vec<Clock>,
}

pub const BUILTIN_CLOCK_REALTIME: u32 = 1;
pub const BUILTIN_CLOCK_BOOTTIME: u32 = 6;

#[derive(Message)]
pub struct Clock {
    #[prost(uint32, required, tag = "1")]
    pub clock_id: u32,
    #[prost(uint64, required, tag = "2")]
    pub timestamp: u64,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, required, tag = "1")]
    pub uuid: u64,
    #[prost(string, required, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
}

pub const UNIT_COUNT: u32 = 2;

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(uint32, required, tag = "3")]
    pub unit: u32,
}

pub const TYPE_SLICE_BEGIN: u32 = 1;
pub const TYPE_SLICE_END: u32 = 2;
pub const TYPE_COUNTER: u32 = 4;

#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint32, required, tag = "9")]
    pub kind: u32,
    #[prost(uint64, required, tag = "11")]
    pub track_uuid: u64,
    #[prost(string, optional, tag = "23")]
    pub name: Option<String>,
    #[prost(uint64, optional, tag = "30")]
    pub counter_value: Option<u64>,
}

impl Data {
    /// Appends a packet that holds it.
    pub fn write(self, time_ns: Option<u64>, out: &mut impl std::io::Write) -> std::io::Result<()> {
        let packet = TracePacket { timestamp: time_ns, trusted_packet_sequence_id: 1, data: Some(self) };
        out.write_all(&Trace { packet }.encode_to_vec())
    }
}
