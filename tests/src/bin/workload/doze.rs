//! Sleeps in each way that slicestat tells apart, and times that by the wall clock and procfs.

use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use crate::steps::fork;

/// Prints the way, and the time in which this thread was neither running nor waiting, as a line of JSON.
pub fn doze(way: &str, ms: f64) {
    let length = Duration::from_secs_f64(ms / 1e3);
    let timeout = libc::timespec { tv_sec: length.as_secs() as _, tv_nsec: length.subsec_nanos().into() };
    let pause = || std::thread::sleep(length);
    // SAFETY: each call gets numbers, nulls where they are allowed, and addresses of live values of the right types.
    let slept_ns = unsafe {
        match way {
            "futex" => timed(|| _ = libc::syscall(libc::SYS_futex, &0u32, libc::FUTEX_WAIT, 0, &timeout)),
            "poll" => timed(|| _ = libc::poll(null_mut(), 0, ms as i32)),
            "stream" => {
                let (mut socket, _peer) = quiet_socket(length);
                timed(|| _ = socket.read(&mut [0]))
            }
            "timer" => timed(pause),
            #[cfg(target_arch = "x86_64")]
            "timer32" => timed(|| nanosleep_32(length)),
            "child" => {
                let child = fork(pause);
                timed(|| _ = libc::waitpid(child, null_mut(), 0))
            }
            "vfork" => timed(|| {
                if libc::syscall(libc::SYS_clone, libc::CLONE_VFORK | libc::SIGCHLD, 0, 0, 0, 0) == 0 {
                    pause();
                    libc::_exit(0);
                }
            }),
            "stopped" => {
                let parent = libc::getpid();
                let is_stopped = || std::fs::read_to_string(format!("/proc/{parent}/stat")).unwrap().contains(") T ");
                fork(|| {
                    while !is_stopped() {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    pause();
                    libc::kill(parent, libc::SIGCONT);
                });
                timed(|| _ = libc::raise(libc::SIGSTOP))
            }
            "kernel" => on_locked_pipe(length),
            "other" => timed(|| _ = libc::sigtimedwait(&std::mem::zeroed(), null_mut(), &timeout)),
            path => on_disk(path, length),
        }
    };
    println!("{}", serde_json::json!({"way": way, "pid": std::process::id(), "slept_ns": slept_ns}));
}

fn timed(sleep: impl FnOnce()) -> u64 {
    let off_cpu_ns = off_cpu_clock();
    sleep();
    off_cpu_ns()
}

/// Returns a clock of the time in which this thread neither runs nor waits for a CPU.
fn off_cpu_clock() -> impl Fn() -> u64 {
    let schedstat = std::fs::File::open("/proc/thread-self/schedstat").unwrap();
    let wait_ns = move || {
        let mut text = [0; 100];
        let length = schedstat.read_at(&mut text, 0).unwrap();
        str::from_utf8(&text[..length]).unwrap().split(' ').nth(1).unwrap().parse::<i64>().unwrap()
    };
    let origin = Instant::now();
    // A wait between the readings would be in one of them only.
    let read_ns = move || loop {
        let (waited_ns, now_ns) = (wait_ns(), origin.elapsed().as_nanos() as i64 - crate::steps::thread_cpu_ns());
        if wait_ns() == waited_ns {
            break now_ns - waited_ns;
        }
    };
    let start_ns = read_ns();
    move || (read_ns() - start_ns).max(0) as u64
}

fn quiet_socket(timeout: Duration) -> (UnixStream, UnixStream) {
    let pair = UnixStream::pair().unwrap();
    pair.0.set_read_timeout(Some(timeout)).unwrap();
    pair
}

/// A splice from a socket holds the pipe's mutex while it waits for data.
fn on_locked_pipe(length: Duration) -> u64 {
    let ((socket, _peer), (reader, writer)) = (quiet_socket(length), std::io::pipe().unwrap());
    // SAFETY: it takes descriptors and nulls.
    let child =
        fork(|| unsafe { _ = libc::splice(socket.as_raw_fd(), null_mut(), writer.as_raw_fd(), null_mut(), 1, 0) });
    let call = || std::fs::read_to_string(format!("/proc/{child}/syscall")).unwrap();
    while !call().starts_with(&format!("{} ", libc::SYS_splice)) {
        std::thread::sleep(Duration::from_millis(1));
    }
    // SAFETY: the address is of an `int`.
    timed(|| unsafe { _ = libc::ioctl(reader.as_raw_fd(), libc::FIONREAD, &mut 0i32) })
}

/// Reads past the page cache until that has taken `length` of sleep.
fn on_disk(path: &str, length: Duration) -> u64 {
    #[repr(align(4096))]
    struct Block([u8; 4096]);
    let file = std::fs::OpenOptions::new().read(true).custom_flags(libc::O_DIRECT).open(path).unwrap();
    let (mut block, off_cpu_ns) = (Block([0; _]), off_cpu_clock());
    while off_cpu_ns() < length.as_nanos() as u64 {
        file.read_exact_at(&mut block.0, 0).unwrap();
    }
    off_cpu_ns()
}

/// Makes the call as a 32-bit program does. Its number is that of `sync` for a 64-bit one.
#[cfg(target_arch = "x86_64")]
fn nanosleep_32(length: Duration) {
    // SAFETY: the page is new, and lies where 32 bits can address it. `rbx` is restored.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_32BIT;
        let timeout = libc::mmap(null_mut(), 4096, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0).cast::<[u32; 2]>();
        timeout.write([length.as_secs() as u32, length.subsec_nanos()]);
        std::arch::asm!(
            "xchg rbx, {0}", "int 0x80", "xchg rbx, {0}",
            inout(reg) timeout => _, inout("eax") 162 => _, in("ecx") 0,
            out("r8") _, out("r9") _, out("r10") _, out("r11") _,
        );
    }
}
