//! Tests a kernel that preempts tasks anywhere. It skips a BPF program on a CPU where a task was preempted inside it.

use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use slicestat::{Collector, Scope};
use slicestat_tests::{Report, Watch, Workload, is_in_state, wait_until};

const ROUNDS: usize = 400;

/// Has a real-time process do `work` under the name `quick`, at ever-changing moments of a process
/// that does it under the name `slow`. Gives the report, and how often a program for new tasks was skipped.
fn interrupt(options: &str, work: impl Fn(&str) -> String, slow_rounds: usize) -> (Report, u64) {
    let quick: String = (0..ROUNDS).map(|round| format!("sleep 1.{round:03} {} ", work("quick"))).collect();
    let slow = format!("repeat {slow_rounds} [ {} ]", work("slow"));
    let mut workload =
        Workload::start(&format!("pin 0 say hear fork [ {slow} ] fork [ realtime {quick} ] wait say hear"));
    let watch = Watch::start(&format!("{options} -p {}", workload.pid()));
    workload.tell();
    workload.listen();
    let skipped = skipped_runs(watch.pid());
    (watch.stop(), skipped)
}

/// By the kernel's own count, of the programs that a process has for new tasks.
fn skipped_runs(pid: u32) -> u64 {
    const PROG_GET_FD_BY_ID: i32 = 13;
    let field =
        |info: &str, name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u64>().ok());
    let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
    let infos = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    let of_program = |id: u64| {
        // SAFETY: the argument has the size that is given, and the new descriptor is nobody else's.
        let program = unsafe {
            OwnedFd::from_raw_fd(libc::syscall(libc::SYS_bpf, PROG_GET_FD_BY_ID, &id, size_of_val(&id)) as i32)
        };
        field(&fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd())).ok()?, "recursion_misses:")
    };
    infos
        .filter(|info| info.contains("tp_name:\ttask_newtask"))
        .filter_map(|info| of_program(field(&info, "prog_id:")?))
        .sum()
}

#[test]
fn no_thread_is_lost_to_a_skipped_program() {
    let is_staged = |_| {
        let (report, skipped) = interrupt("--by thread", |name| format!("thread [ name {name} ] wait"), 1500);
        let counts = ["quick", "slow"].map(|name| report.rows().filter(|row| row["name"] == name).count());
        println!("{skipped} skipped");
        assert_eq!(counts, [ROUNDS, 1500], "{}", report["lost"]);
        skipped > 0
    };
    assert!((0..5).any(is_staged), "no program was skipped");
}

#[test]
fn a_tracepoint_whose_hits_were_skipped_is_marked() {
    let is_staged = |_| {
        let probe = "--probe calls=tracepoint:syscalls:sys_enter_setpriority";
        let work = |name: &str| format!("repeat {} [ nice 0 ]", if name == "slow" { 100 } else { 1 });
        let (report, _) = interrupt(probe, work, 1000);
        let missing = (100_000 + ROUNDS) as f64 - report.total().get("calls");
        let is_marked = report.rows().chain([report.total()]).all(|row| row["estimated"]["calls"]["how"] == "partial");
        println!("{missing} missing");
        assert!(missing == 0.0 || missing > 0.0 && is_marked, "{}", report.0);
        missing > 0.0
    };
    assert!((0..5).any(is_staged), "no hit was skipped");
}

/// No pass of the iterator finds a task that has been reaped, and its account closes only at its last switch.
#[test]
fn a_sleep_is_not_carried_on_for_a_task_that_is_reaped_before_its_last_switch() {
    let mut parent = Workload::start("fork [ say hear spin 200 ] realtime wait say hear");
    let [child] = parent.children().try_into().unwrap();
    wait_until("the child sleeps", || is_in_state(child, 'S'));
    let mut collector = Collector::builder(Scope::Pids(vec![child])).metric("sleep").start().unwrap();
    collector.reset().unwrap();
    // The parent takes the only CPU as soon as it hears of the exit, and this thread has it next.
    let reader = std::thread::spawn(move || {
        // SAFETY: the address is of a `sched_param`.
        let result = unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 }) };
        assert_eq!(result, 0);
        parent.tell();
        parent.listen();
        collector.collect().unwrap()
    });
    let report = reader.join().unwrap();
    let [cpu_ns, sleep_ns] = ["cpu_ns", "sleep_ns"].map(|metric| report.get(metric).unwrap().as_f64());
    let most_ns = report.duration().as_nanos() as f64 - 190e6;
    assert!(cpu_ns >= 190e6 && sleep_ns <= most_ns, "{cpu_ns} ns on a CPU and {sleep_ns} asleep, of {most_ns} at most");
}
