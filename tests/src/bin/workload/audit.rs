//! Prints the kernel's own figures for a child, which tests compare with slicestat's.

/// Reaps a child. With `audits`, prints what `wait4` and procfs say of it, as a line of JSON.
pub fn reap(pid: i32, audits: bool) {
    let schedstat = audits.then(|| last_schedstat(pid));
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and both addresses are of the right types.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        assert_eq!(libc::wait4(pid, &mut status, 0, &mut usage), pid);
        usage
    };
    assert_eq!(status, 0, "child {pid} failed");
    let Some([runtime_ns, wait_ns]) = schedstat else { return };
    let [user_ns, system_ns] =
        [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec * 1_000_000_000 + time.tv_usec * 1000);
    let figures = serde_json::json!({
        "pid": pid,
        "cpu_ns": user_ns + system_ns,
        "user_ns": user_ns,
        "system_ns": system_ns,
        "runtime_ns": runtime_ns,
        "wait_ns": wait_ns,
        "voluntary_switches": usage.ru_nvcsw,
        "involuntary_switches": usage.ru_nivcsw,
        "minor_faults": usage.ru_minflt,
        "major_faults": usage.ru_majflt,
        "max_rss_bytes": usage.ru_maxrss * 1024,
    });
    println!("{figures}");
}

/// A parent hears of an exit before the child's last switch, and until then the figures still grow.
fn last_schedstat(pid: i32) -> [u64; 2] {
    // SAFETY: zeros are a valid `siginfo_t`.
    unsafe { libc::waitid(libc::P_PID, pid as u32, &mut std::mem::zeroed(), libc::WEXITED | libc::WNOWAIT) };
    // The kernel tells which system call a task is in only once it is off its CPU.
    while std::fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap().starts_with("running") {
        std::thread::sleep(std::time::Duration::from_micros(50));
    }
    let schedstat = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    let mut fields = schedstat.split(' ').map(|field| field.parse().unwrap());
    [(); 2].map(|()| fields.next().unwrap())
}
