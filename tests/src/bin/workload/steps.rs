//! The steps that are system calls.

fn check(result: i32) {
    assert!(result >= 0, "{}", std::io::Error::last_os_error());
}

pub fn thread_cpu_ns() -> i64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a `timespec`.
    check(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) });
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

pub fn spin(ms: f64) {
    let end_ns = thread_cpu_ns() + (ms * 1e6) as i64;
    while thread_cpu_ns() < end_ns {
        count(200);
    }
}

pub fn count(rounds: u64) {
    (0..rounds).for_each(|round| _ = std::hint::black_box(round));
}

pub fn zeros() -> ! {
    let (mut zeros, mut buffer) = (std::fs::File::open("/dev/zero").unwrap(), vec![0; 1 << 20]);
    loop {
        std::io::Read::read_exact(&mut zeros, &mut buffer).unwrap();
    }
}

pub fn touch(pages: usize) {
    // SAFETY: the mapping is new, is written within its length, and is not used after it is freed.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let memory = libc::mmap(std::ptr::null_mut(), pages * page, libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(memory, libc::MAP_FAILED);
        libc::madvise(memory, pages * page, libc::MADV_NOHUGEPAGE);
        (0..pages).for_each(|index| memory.cast::<u8>().add(index * page).write_volatile(1));
        check(libc::munmap(memory, pages * page));
    }
}

pub fn nice(level: i32) {
    // SAFETY: it takes numbers only.
    check(unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, level) });
}

pub fn realtime() {
    // SAFETY: the address is of a `sched_param`.
    check(unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &libc::sched_param { sched_priority: 1 }) });
}

pub fn pin(cpus: &str) {
    // SAFETY: zeros are an empty set, whose size is given.
    unsafe {
        let mut set = std::mem::zeroed();
        cpus.split(',').for_each(|cpu| libc::CPU_SET(cpu.parse().unwrap(), &mut set));
        check(libc::sched_setaffinity(0, size_of_val(&set), &set));
    }
}

/// A name is itself, or any bytes as `0x` and hexadecimal digits.
pub fn name(name: &str) {
    let bytes = |digits: &str| {
        (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
    };
    let name = std::ffi::CString::new(name.strip_prefix("0x").map_or_else(|| name.as_bytes().to_vec(), bytes)).unwrap();
    // SAFETY: the name is a C string.
    check(unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) });
}

/// Takes one byte, with no buffer, so that each of several threads or processes can have one.
pub fn hear() {
    // SAFETY: the buffer has the given length.
    unsafe { libc::read(0, [0u8].as_mut_ptr().cast(), 1) };
}

pub fn fork(child: impl FnOnce()) -> i32 {
    // SAFETY: workloads fork while no other thread holds a lock, and the child never returns.
    unsafe {
        let pid = libc::fork();
        check(pid);
        if pid == 0 {
            child();
            libc::_exit(0);
        }
        pid
    }
}
