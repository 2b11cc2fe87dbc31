//! Tests the sleeps that began before collection and outlast it. The guests run this too.

use std::time::{Duration, Instant};

use slicestat::{Collector, Report, Scope};
use slicestat_tests::{Cgroup, SLEEPS, Workload, assert_near, is_in_state, signal, wait_until};

fn figure(report: &Report, pid: u32, metric: &str) -> f64 {
    let row = report.rows().iter().find(|row| row.id() == Some(pid)).unwrap_or_else(|| panic!("no row of {pid}"));
    row.get(metric).unwrap().as_f64()
}

/// Waits until the process is in the state with this letter, and has stayed there for a while.
fn wait_until_settled(workload: &Workload, state: char) {
    wait_until("the sleep has begun", || {
        let before = workload.schedstat_ns();
        std::thread::sleep(Duration::from_millis(20));
        is_in_state(workload.pid(), state) && workload.schedstat_ns() == before
    });
}

#[test]
fn a_sleep_counts_for_its_part_of_each_report_and_follows_its_thread_to_another_cgroup() {
    let top = Cgroup::create();
    let [inside, outside] = ["inside", "outside"].map(|name| top.child(name));
    let mut sleepers = SLEEPS.map(|(way, reason)| {
        let sleeper = Workload::start(&format!("{} say doze {way} 600000", inside.join()));
        (sleeper, reason)
    });
    for ((sleeper, _), (way, _)) in sleepers.iter().zip(SLEEPS) {
        wait_until_settled(
            sleeper,
            if way == "stopped" {
                'T'
            } else if ["vfork", "kernel"].contains(&way) {
                'D'
            } else {
                'S'
            },
        );
    }
    let mut collector = Collector::builder(Scope::Cgroup(inside.path.clone().into())).metric("sleep").start().unwrap();
    // A thread is read when its account opens. In the later reports it is dormant.
    collector.reset().unwrap();
    let mut next = || {
        std::thread::sleep(Duration::from_millis(200));
        collector.collect_and_reset().unwrap()
    };
    for report in [next(), next()] {
        for (sleeper, reason) in &sleepers {
            for metric in [&format!("sleep_{reason}_ns"), "lifetime_ns"] {
                assert_near(metric, figure(&report, sleeper.pid(), metric), report.duration().as_nanos() as f64, 0.005);
            }
        }
    }

    // A call that is stopped and resumed keeps its reason.
    let [(futex, _), (poll, _), _, (timer, _), ..] = &mut sleepers;
    signal(timer.pid(), libc::SIGSTOP);
    wait_until_settled(timer, 'T');
    signal(timer.pid(), libc::SIGCONT);
    wait_until_settled(timer, 'S');
    // One sleeper leaves the scope and comes back, and one leaves for good.
    [&*futex, poll].iter().for_each(|sleeper| outside.admit(sleeper.pid()));
    next();
    let before = Instant::now();
    inside.admit(futex.pid());
    let moved = Instant::now();
    std::thread::sleep(Duration::from_millis(200));
    let (least, report, most) = (moved.elapsed(), collector.collect_and_reset().unwrap(), before.elapsed());
    assert_near("timer", figure(&report, timer.pid(), "sleep_timer_ns"), report.duration().as_nanos() as f64, 0.005);
    assert!(report.rows().iter().all(|row| row.id() != Some(poll.pid())));
    // The time of a move is known to a timer tick.
    let slept = Duration::from_nanos(figure(&report, futex.pid(), "sleep_futex_ns") as u64);
    assert!(
        (least.mul_f64(0.98)..most + Duration::from_millis(10)).contains(&slept),
        "{slept:?} for {least:?} to {most:?}"
    );
}
