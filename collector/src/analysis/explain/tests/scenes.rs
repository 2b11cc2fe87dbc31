//! Stages stalls, idleness and builds whose explanation is known. Each thread has a CPU of its own, and times are in ms.

use std::time::{Duration, UNIX_EPOCH};

use super::Script;
use crate::analysis::explain::{BATCH, Explainer};
use crate::model::Reason::{Child, Disk, Futex, Poll, Stream, Timer};
use crate::model::{Actor, Departure, Explanation, Reason, Switch, Throttling, WakeCause};

const MS: u64 = 1_000_000;

impl Script {
    fn leaves(&mut self, thread: u32, ms: u64, departure: Departure) {
        self.switch(ms * MS, thread, Actor::Thread(thread), departure, Actor::Idle);
    }

    fn arrives(&mut self, thread: u32, ms: u64) -> &mut Switch {
        self.switch(ms * MS, thread, Actor::Idle, Departure::Preempted, Actor::Thread(thread))
    }

    fn wakes(&mut self, waker: u32, cause: WakeCause, thread: u32, ms: u64) {
        self.wakeup(ms * MS, waker, Actor::Thread(waker), cause, thread);
        self.arrives(thread, ms);
    }

    /// Without a waker, an interrupt ends the sleep.
    fn sleeps(&mut self, thread: u32, reason: Reason, [from_ms, to_ms]: [u64; 2], waker: Option<u32>) {
        self.leaves(thread, from_ms, Departure::Sleeps(reason));
        if let Some(waker) = waker {
            self.wakes(waker, WakeCause::Task, thread, to_ms);
        } else {
            self.wakeup(to_ms * MS, thread, Actor::Idle, WakeCause::Interrupt, thread);
            self.arrives(thread, to_ms);
        }
    }

    /// Short sleeps, as those of a worker between requests.
    fn ticks(&mut self, thread: u32, [from_ms, to_ms]: [u64; 2]) {
        (from_ms..to_ms).step_by(5).for_each(|ms| self.sleeps(thread, Timer, [ms, ms + 4], None));
    }
}

fn chains(explanation: &Explanation) -> Vec<String> {
    let mut lines = Vec::from_iter(explanation.chains.iter().map(|(chain, time_ns)| {
        let (waker, root) = (chain.waker.as_ref().map_or("-", |waker| &waker.name), &chain.root);
        format!(
            "{} {} {waker} {} {} {}",
            chain.victim.name,
            chain.reason.name(),
            root.group.name,
            root.state.name(),
            time_ns / MS
        )
    }));
    lines.sort();
    lines
}

fn stalls(explanation: &Explanation) -> Vec<String> {
    let lines = explanation.stalls.iter().map(|it| {
        let (victim, root) = (format!("{} x{} {}", it.victim.name, it.threads, it.state.name()), &it.root);
        format!("{victim} {} {} {}", it.time_ns / MS, root.group.name, root.state.name())
    });
    lines.collect()
}

/// Two workers queue for a lock whose holder sleeps for 300 ms.
fn held_lock(holder: Reason) -> Explanation {
    let mut script = Script::new(&["holder", "worker-1", "worker-2", "pool", "feeder"]);
    script.sleeps(0, holder, [1000, 1300], None);
    for worker in [1, 2] {
        script.ticks(worker, [0, 1000]);
        script.sleeps(worker, Futex, [1000 + u64::from(worker), 1300 + u64::from(worker)], Some(worker - 1));
    }
    for from_ms in [0, 700] {
        script.sleeps(4, Timer, [from_ms, from_ms + 600], None);
        script.sleeps(3, Futex, [from_ms, from_ms + 601], Some(4));
        script.ticks(3, [from_ms + 610, from_ms + 690]);
    }
    script.explain(1400 * MS)
}

#[test]
fn a_held_lock_is_one_stall_and_the_idle_pool_is_none() {
    let explanation = held_lock(Timer);
    assert_eq!(stalls(&explanation), ["worker-1 x2 futex 300 holder timer"]);
    assert_eq!(explanation.stalls[0].at, UNIX_EPOCH + Duration::from_millis(1001));
    assert!(chains(&explanation).contains(&"worker-* futex worker-* holder timer 298".into()));
}

#[test]
fn a_thread_that_always_sleeps_long_is_not_judged_by_its_busy_namesakes() {
    let mut script = Script::new(&["app", "app", "app", "app"]);
    for busy in 0..3 {
        (0..1000).step_by(4).for_each(|ms| script.sleeps(busy, Poll, [ms, ms + 1], None));
    }
    script.sleeps(3, Poll, [0, 902], Some(0));
    script.sleeps(1, Futex, [1000, 1100], Some(0));
    assert_eq!(stalls(&script.explain(1200 * MS)), ["app x1 futex 100 app running"]);
}

#[test]
fn a_pause_behind_threads_that_take_turns_is_no_stall() {
    let mut script = Script::new(&["backend-0", "backend-1", "backend-2", "writer"]);
    script.ticks(3, [0, 300]);
    for turn in 0..30 {
        let ms = 300 + 2 * u64::from(turn);
        script.sleeps(turn % 3, Futex, [ms - 3, ms], Some((turn + 2) % 3));
    }
    script.sleeps(3, Poll, [300, 359], Some(2));
    assert_eq!(stalls(&script.explain(400 * MS)), [""; 0]);
}

#[test]
fn a_root_that_waits_for_work_from_outside_makes_no_stall() {
    assert_eq!(stalls(&held_lock(Poll)), [""; 0]);
    assert_eq!(stalls(&held_lock(Disk)), ["holder x1 disk 300 holder disk", "worker-1 x2 futex 300 holder disk"]);
}

#[test]
fn a_sleep_that_an_exit_or_a_time_out_ends_is_no_stall() {
    let mut script = Script::new(&["main", "worker"]);
    script.ticks(1, [0, 1000]);
    script.sleeps(1, Futex, [1000, 1100], None);
    script.leaves(1, 1200, Departure::Sleeps(Futex));
    script.wakes(0, WakeCause::Exit, 1, 1300);
    assert_eq!(stalls(&script.explain(1400 * MS)), [""; 0]);
}

#[test]
fn a_sleep_behind_a_throttled_thread_leads_to_the_quota() {
    let mut script = Script::new(&["front", "!back"]);
    for period in 0..3 {
        let ms = 100 * period;
        (ms..ms + 8).step_by(2).for_each(|ms| script.sleeps(0, Stream, [ms, ms + 1], Some(1)));
        script.leaves(1, ms + 10, Departure::Preempted);
        script.arrives(1, ms + 98).throttling = Throttling { queue: 7, total_us: 85_000 * (period as u32 + 1) };
        script.sleeps(0, Stream, [ms + 10, ms + 99], Some(1));
    }
    let explanation = script.explain(300 * MS);
    let roots = ["running 15", "throttled 255", "waiting 9"].map(|root| format!("front stream !back !back {root}"));
    assert_eq!(chains(&explanation), roots);
    assert_eq!(stalls(&explanation), ["front x1 stream 89 !back throttled"; 3]);
}

#[test]
fn a_wakeup_that_comes_before_the_switch_ends_that_sleep() {
    let mut script = Script::new(&["sleeper", "waker"]);
    script.arrives(0, 0);
    script.wakeup(10 * MS - 1000, 1, Actor::Thread(1), WakeCause::Task, 0);
    script.leaves(0, 10, Departure::Sleeps(Futex));
    script.arrives(0, 50);
    let explanation = script.explain(60 * MS);
    assert!(explanation.chains.is_empty());
    assert_eq!(stalls(&explanation), ["sleeper x1 waiting 40 sleeper waiting"]);
}

#[test]
fn what_the_trace_does_not_show_is_unknown() {
    let mut script = Script::new(&["server", "hog"]);
    script.leaves(0, 0, Departure::Sleeps(Poll));
    script.wakeup(5 * MS, 1, Actor::Thread(1), WakeCause::Interrupt, 0);
    script.arrives(0, 5);
    script.leaves(0, 10, Departure::Sleeps(Stream));
    script.wakeup(12 * MS, 9, Actor::OtherTenants, WakeCause::Task, 0);
    script.arrives(0, 12);
    script.leaves(0, 20, Departure::Sleeps(Futex));
    script.arrives(0, 23);
    let expected = [
        "server futex - server unknown 3",
        "server poll - server poll 5",
        "server stream (other tenants) (other tenants) unknown 2",
    ];
    assert_eq!(chains(&script.explain(30 * MS)), expected);
}

#[test]
fn the_critical_path_takes_the_longest_chain_of_a_build() {
    let mut script = Script::new(&["make", "slow", "quick", "link"]);
    let job = |script: &mut Script, job: u32, [from_ms, to_ms]: [u64; 2]| {
        script.wakes(0, WakeCause::Fork, job, from_ms);
        script.wakes(job, WakeCause::Exit, 0, to_ms);
        script.leaves(job, to_ms, Departure::Exits);
    };
    job(&mut script, 1, [1, 100]);
    script.sleeps(1, Timer, [10, 70], None);
    job(&mut script, 2, [2, 40]);
    job(&mut script, 3, [102, 130]);
    [3, 41, 103].into_iter().for_each(|ms| script.leaves(0, ms, Departure::Sleeps(Child)));
    script.leaves(0, 132, Departure::Exits);
    let mut explainer = Explainer::of_command(1, 0);
    explainer.push(&script.trace(0, 140 * MS));
    let steps = explainer.take_critical_path(131 * MS).into_iter();
    let steps = Vec::from_iter(steps.map(|it| format!("{} {} {}", it.group.name, it.state.name(), it.time_ns / MS)));
    let jobs = "slow running 9, slow timer 60, slow running 30, make running 2, link running 28";
    assert_eq!(steps.join(", "), format!("make running 1, {jobs}, make running 1"));
}

#[test]
fn a_long_run_keeps_few_spans_and_steps_and_loses_no_time() {
    const END_MS: u64 = 200_000;
    let mut script = Script::new(&["ping", "pong", "idler"]);
    script.sleeps(2, Futex, [0, END_MS - 1], Some(0));
    for ms in (0..END_MS - 4).step_by(4) {
        script.sleeps(0, Stream, [ms, ms + 1], Some(1));
        script.sleeps(1, Stream, [ms + 2, ms + 3], Some(0));
    }
    script.leaves(0, END_MS - 1, Departure::Exits);
    let mut explainer = Explainer::of_command(1, 0);
    [0, 140_000, END_MS].windows(2).for_each(|ms| explainer.push(&script.trace(ms[0] * MS, ms[1] * MS)));
    let explanation = explainer.take();
    assert_eq!(explainer.spans.len(), BATCH);
    let of_idler = Vec::from_iter(explanation.chains.iter().filter(|(chain, _)| &*chain.victim.name == "idler"));
    assert_eq!(of_idler.iter().map(|(_, ns)| **ns).sum::<u64>(), (END_MS - 1) * MS);
    assert!(of_idler.iter().any(|(chain, _)| chain.root.state.name() == "unknown"), "{of_idler:?}");
    let steps = explainer.take_critical_path((END_MS - 1) * MS);
    assert!(steps.len() < 4000 && steps.iter().all(|step| step.state.name() == "running"), "{}", steps.len());
    assert!(!steps[0].is_folded && steps[steps.len() - 3].is_folded);
}
