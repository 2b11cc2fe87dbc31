//! The ways in which a probe can miss a process. Each must give the count, a mark or the true reason, and never a
//! plain zero.

use slicestat_tests::{Cgroup, Report, Sandbox, Watch, Workload, is_in_state, outcome, signal, unshared, wait_until};

/// `new` and `libapp.so.2` are other files with the same code.
const APP: &str = "gcc -o app $SOURCES/serve.c; gcc -shared -fPIC -o libapp.so.1 $SOURCES/serve.c
                   cp app new; cp libapp.so.1 libapp.so.2; ln -s libapp.so.1 libapp.so";
const CALLS: &str = "--probe calls=uprobe:@/app:serve";

fn shell(sandbox: &Sandbox, script: &str) -> std::process::Command {
    let mut command = sandbox.command("env -C @ sh -ec");
    command.arg(sandbox.expand(script));
    command
}

fn change(sandbox: &Sandbox, script: &str) {
    assert_eq!(outcome(&mut shell(sandbox, script)).status, 0);
}

/// Watches the app while it makes its calls. `PID` stands for its pid.
fn watch_calls(sandbox: &Sandbox, app: &mut Workload, options: &str) -> Report {
    let watch = Watch::start(&sandbox.expand(options).replace("PID", &app.pid().to_string()));
    app.tell();
    app.listen();
    watch.stop()
}

/// Gives the reason.
#[track_caller]
fn assert_unavailable<'a>(report: &'a Report, metric: &str, words: &str) -> &'a str {
    let reason = report["unavailable"][metric].as_str().unwrap_or_default();
    assert!(report.total().has_null(metric) && reason.contains(words), "{reason:?} in {}", report.0);
    reason
}

#[track_caller]
fn assert_count(report: &Report, count: f64, how: Option<&str>) {
    let total = report.total();
    assert_eq!((total.get("calls"), total["estimated"]["calls"]["how"].as_str()), (count, how), "{}", report.0);
}

#[test]
fn a_replaced_file_gives_a_reason_whose_advice_gives_the_count() {
    for (command, replace, probe) in [
        ("@/app 9", "mv new app", "uprobe:@/app:serve"),
        ("@/app 9", "mv new app", "usdt:@/app:app:served"),
        ("@/app 9 @/libapp.so", "mv libapp.so.2 libapp.so.1", "uprobe:@/libapp.so:serve"),
        ("@/app 9 @/libapp.so", "ln -sf libapp.so.2 libapp.so; rm libapp.so.1", "uprobe:@/libapp.so:serve"),
    ] {
        let sandbox = Sandbox::prepare(APP);
        let mut app = Workload::spawn(&mut sandbox.command(command));
        change(&sandbox, replace);
        let report = Watch::start(&sandbox.expand(&format!("-p {} --probe calls={probe}", app.pid()))).stop();
        let (_, advice) = assert_unavailable(&report, "calls", "runs a deleted").rsplit_once(' ').unwrap();
        let options = format!("-p PID --probe calls=uprobe:{advice}:serve");
        assert_count(&watch_calls(&sandbox, &mut app, &options), 9.0, None);
    }
}

#[test]
fn a_target_on_the_wrong_file_gets_no_verdict() {
    let sandbox = Sandbox::prepare(APP);
    let [replaced, unrelated] = ["@/app 9", "@/new 9"].map(|line| Workload::spawn(&mut sandbox.command(line)));
    change(&sandbox, "rm app; cp new app");
    for (app, words) in [(replaced, "runs a deleted"), (unrelated, "was seen running the probed file")] {
        let goal = "--rate calls --target 100 --rate-window 20ms -i 100ms";
        let mut watch = Watch::start(&sandbox.expand(&format!("-p {} {CALLS} {goal}", app.pid())));
        let report =
            std::iter::repeat_with(|| watch.next_report()).find(|it| it["rate"]["unmeasured"].as_u64() > Some(3));
        let report = report.unwrap();
        assert_unavailable(&report, "calls", words);
        assert!(report["rate"]["verdict"].is_null() && report["rate"]["notes"].to_string().contains(words));
        signal(watch.pid(), libc::SIGINT);
        assert_eq!(watch.outcome().status, 125);
    }
}

#[test]
fn an_old_process_beside_a_new_one_makes_the_total_partial_also_in_a_recording() {
    let (sandbox, cgroup) = (Sandbox::prepare(APP), Cgroup::create());
    for scope in [format!("--cgroup {}", cgroup.path), String::new()] {
        let mut old = Workload::spawn(&mut sandbox.command("@/app 5"));
        change(&sandbox, "rm app; cp new app");
        let mut new = Workload::spawn(&mut sandbox.command("@/app 9"));
        [&old, &new].into_iter().for_each(|app| cgroup.admit(app.pid()));
        let watch = Watch::start(&sandbox.expand(&format!("{scope} {CALLS} --force --record @/recording")));
        for app in [&mut old, &mut new] {
            app.tell();
            app.listen();
            app.wait_until_still();
        }
        let live = watch.stop();
        let replayed = outcome(&mut sandbox.command("slicestat report @/recording --format json"));
        for report in [live, Report::parse(&replayed.stdout)] {
            assert_count(&report, 9.0, Some("partial"));
            let (old, new) = (report.row("pid", old.pid()), report.row("pid", new.pid()));
            assert!(old.has_null("calls") && old["unavailable"]["calls"].to_string().contains("runs a deleted"));
            assert!(new.get("calls") == 9.0 && new["estimated"].get("calls").is_none());
            assert!(report["notes"].to_string().contains("calls may be too low"), "{}", report["notes"]);
        }
    }
}

#[test]
fn a_file_that_is_replaced_meanwhile_spoils_only_the_counts_of_new_processes() {
    let sandbox = Sandbox::prepare(APP);
    let mut app = Workload::spawn(&mut sandbox.command("@/app 9"));
    let watch = Watch::start(&sandbox.expand(&format!("-p {} {CALLS}", app.pid())));
    change(&sandbox, "rm app; cp new app");
    app.tell();
    app.finish();
    assert_count(&watch.finish()[0], 9.0, None);

    let run = |script: &str| {
        std::fs::write(sandbox.expand("@/script"), script).unwrap();
        sandbox.run(CALLS, "env -C @ sh -e script").0
    };
    assert_unavailable(&run("rm app; cp new app; ./app 9"), "calls", "/app");
    assert_count(&run("./app 5; rm app; cp new app; ./app 9; rm app"), 5.0, Some("partial"));
}

/// The same bytes are written, so the breakpoints stay where they belong.
#[test]
fn a_file_that_is_overwritten_in_place_is_not_trusted() {
    let sandbox = Sandbox::prepare(APP);
    let watch = Watch::start(&sandbox.expand(&format!("-p {} {CALLS}", std::process::id())));
    change(&sandbox, "cp new app");
    let mut app = Workload::spawn(&mut sandbox.command("@/app 0"));
    app.tell();
    app.listen();
    let report = watch.stop();
    assert_unavailable(&report, "calls", "was replaced or changed");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_system_calls_of_a_32_bit_program_are_not_zero() {
    // It writes a newline, and pauses.
    let sandbox = Sandbox::prepare(
        "echo '.globl _start; _start: push $10; mov $4, %eax; mov $1, %ebx; mov %esp, %ecx; mov $1, %edx; int $0x80
               mov $29, %eax; int $0x80' | gcc -m32 -nostdlib -static -x assembler -o app -",
    );
    let app = Workload::spawn(&mut sandbox.command("@/app"));
    let watch = Watch::start(&format!("-p {} --probe writes=tracepoint:syscalls:sys_enter_write", app.pid()));
    assert_unavailable(&watch.stop(), "writes", "32-bit");
}

#[test]
fn zero_means_that_the_file_ran_and_nothing_was_hit() {
    let sandbox = Sandbox::prepare(APP);
    assert_count(&sandbox.run(CALLS, "@/app 0").0, 0.0, None);
    assert_count(&sandbox.run("--probe calls=uprobe:@/libapp.so:serve", "@/app 0 @/libapp.so").0, 0.0, None);
    assert_unavailable(&sandbox.run(CALLS, "@/new 9").0, "calls", "was seen running the probed file");
    let mut app = Workload::spawn(&mut sandbox.command("@/app 0"));
    assert_count(&watch_calls(&sandbox, &mut app, &format!("-p PID {CALLS}")), 0.0, None);
}

#[test]
fn a_containers_file_is_told_from_the_hosts_and_an_overlay_from_neither() {
    let sandbox = Sandbox::prepare(&format!("{APP}; mkdir empty image; cp app image"));
    let contained =
        |script: &str| Workload::spawn(sandbox.command("unshare --mount sh -ec").arg(sandbox.expand(script)));
    let mut app = contained("mount --bind @/new @/app; exec @/app 9");
    assert_unavailable(&watch_calls(&sandbox, &mut app, &format!("-p PID {CALLS}")), "calls", "runs another");

    let app = contained("mount -t overlay none -o lowerdir=@/empty:@/image @/image; exec @/image/app 0");
    for path in ["@/image/app", "/proc/PID/root@/image/app"] {
        let options = sandbox.expand(&format!("-p PID --probe calls=uprobe:{path}:serve"));
        assert_count(&Watch::start(&options.replace("PID", &app.pid().to_string())).stop(), 0.0, None);
    }
}

#[test]
fn code_that_gets_no_breakpoint_gives_the_reason() {
    let sandbox = Sandbox::prepare(APP);
    let mut app = Workload::spawn(&mut sandbox.command("env WRITABLE=1 @/app 9"));
    assert_unavailable(
        &watch_calls(&sandbox, &mut app, &format!("-p PID {CALLS}")),
        "calls",
        "without the breakpoints",
    );
}

#[test]
fn the_exit_of_a_main_thread_is_reported() {
    let sandbox = Sandbox::prepare(APP);
    let mut app = Workload::spawn(&mut sandbox.command("env ORPHAN=1 @/app 9"));
    let options = sandbox.expand(&format!("-p {} -m gc {CALLS}", app.pid()));
    let watch = Watch::start(&options);
    app.tell();
    app.listen();
    wait_until("the main thread has exited", || is_in_state(app.pid(), 'Z'));
    assert_eq!(watch.stop().total()["estimated"]["calls"]["how"], "partial");
    let report = Watch::start(&options).stop();
    for metric in ["calls", "gc_count"] {
        assert_unavailable(&report, metric, "main thread has exited");
    }
}

#[test]
fn a_process_that_cannot_be_read_gives_the_true_reason() {
    let sandbox = Sandbox::prepare(&format!("{APP}; chmod 755 ."));
    let app = Workload::spawn(&mut sandbox.command("setpriv --reuid 65534 @/app 9"));
    let watch = format!("exec setpriv --bounding-set -sys_ptrace slicestat watch -v --format json -m gc {CALLS} -p");
    for (first, words) in
        [("true", "without CAP_SYS_PTRACE"), ("mount -t proc -o hidepid=2,gid=1 none /proc", "hidepid")]
    {
        let script = sandbox.expand(&format!("{first}; {watch} {}", app.pid()));
        let report = Watch::spawn(sandbox.command("unshare --mount sh -ec").arg(script)).stop();
        for metric in ["calls", "gc_count"] {
            assert_unavailable(&report, metric, words);
        }
    }
}

#[test]
fn a_pid_namespace_without_its_own_proc_gives_the_same_counts() {
    let sandbox = Sandbox::prepare(&format!("{APP}; cp $(which collects) .; echo '$1/app 9; $1/collects 7' > both"));
    let arguments = sandbox.expand(&format!("run --format json -m gc {CALLS} -- sh @/both @"));
    let (report, _) = slicestat_tests::measured(&mut unshared("--pid --fork", "true", &arguments));
    assert_count(&report, 9.0, None);
    assert_eq!(report.total().get("gc_count"), 7.0);
}
