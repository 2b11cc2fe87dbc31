//! A Perfetto file, as the reference protobuf classes read it.

use std::collections::HashMap;
use std::process::Command;

use serde_json::Value;
use slicestat_tests::outcome;

const RUNNING: usize = 0;
const WAITING: usize = 1;
const ASLEEP: usize = 2;

pub struct Decoded {
    pub packets: Vec<Value>,
    /// The ftrace events in the order of their times, each with its bundle's `cpu`.
    pub events: Vec<Value>,
}

/// Protobuf's JSON has 64-bit numbers as strings.
#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("{value} is no number"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Decoded {
    #[track_caller]
    pub fn open(path: &str) -> Self {
        let ended = outcome(Command::new("python-perfetto").args(["-c", include_str!("decode.py"), path]));
        assert_eq!(ended.status, 0, "{}", ended.stderr);
        let packets: Vec<Value> = serde_json::from_str(&ended.stdout).unwrap();
        let mut events = Vec::new();
        for bundle in packets.iter().map(|packet| &packet["ftrace_events"]) {
            for mut event in items(&bundle["event"]).cloned() {
                event["cpu"] = bundle["cpu"].clone();
                events.push(event);
            }
        }
        events.sort_by_key(|event| number(&event["timestamp"]));
        Self { packets, events }
    }

    /// The packets that have this field.
    pub fn with(&self, field: &str) -> impl Iterator<Item = &Value> {
        self.packets.iter().filter(move |packet| !packet[field].is_null())
    }

    /// The process tree's entries for threads.
    pub fn threads(&self) -> impl Iterator<Item = &Value> {
        self.packets.iter().flat_map(|packet| items(&packet["process_tree"]["threads"]))
    }

    #[track_caller]
    pub fn tid(&self, name: &str) -> u64 {
        number(&self.threads().find(|thread| thread["name"] == name).unwrap_or_else(|| panic!("no {name}"))["tid"])
    }

    /// When a thread entered each state, from its creation to its exit.
    fn states(&self, tid: u64) -> Vec<(usize, u64)> {
        let mut states: Vec<(usize, u64)> = Vec::new();
        for event in &self.events {
            let switch = &event["sched_switch"];
            let is_asleep = states.last().is_some_and(|&(state, _)| state == ASLEEP);
            let state = if switch["next_pid"] == tid {
                RUNNING
            } else if switch["prev_pid"] == tid {
                if number(&switch["prev_state"]) == 0 { WAITING } else { ASLEEP }
            } else if event["task_newtask"]["pid"] == tid || (event["sched_waking"]["pid"] == tid && is_asleep) {
                WAITING
            } else {
                continue;
            };
            states.push((state, number(&event["timestamp"])));
        }
        states
    }

    /// Whether each of a thread's states can follow the one before it.
    pub fn is_whole(&self, tid: u64) -> bool {
        self.states(tid).windows(2).all(|pair| {
            matches!((pair[0].0, pair[1].0), (WAITING, RUNNING) | (RUNNING, WAITING | ASLEEP) | (ASLEEP, WAITING))
        })
    }

    /// For how long a thread ran, waited and slept.
    pub fn times_ns(&self, tid: u64) -> [f64; 3] {
        let mut times_ns = [0.0; 3];
        for pair in self.states(tid).windows(2) {
            times_ns[pair[0].0] += (pair[1].1 - pair[0].1) as f64;
        }
        times_ns
    }

    /// How often each task woke a thread. None stands for interrupts.
    pub fn wakers(&self, tid: u64) -> HashMap<Option<u64>, usize> {
        let mut counts = HashMap::new();
        for event in self.events.iter().filter(|event| event["sched_waking"]["pid"] == tid) {
            *counts.entry((event["common_flags"] == 0).then(|| number(&event["pid"]))).or_default() += 1;
        }
        counts
    }
}
