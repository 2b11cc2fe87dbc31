//! Starts commands with fewer privileges or in their own namespaces, without affecting other processes.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// `CAP_PERFMON`
pub const CAP_PERFMON: u32 = 38;
/// `CAP_BPF`
pub const CAP_BPF: u32 = 39;

/// Takes something away from a command that is yet to start.
pub trait Confine {
    /// It runs as `nobody`, with these capabilities alone.
    fn as_nobody(&mut self, capabilities: &[u32]) -> &mut Self;
    /// A seccomp filter fails one system call with `errno`, as a container's profile would.
    fn refusing(&mut self, system_call: libc::c_long, errno: i32) -> &mut Self;
    /// Its soft and hard limits on open files.
    fn with_file_limits(&mut self, soft: u64, hard: u64) -> &mut Self;
}

fn check(result: impl Into<i64>) -> std::io::Result<()> {
    if result.into() < 0 { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

impl Confine for Command {
    fn as_nobody(&mut self, capabilities: &[u32]) -> &mut Self {
        const NOBODY: u32 = 65534;
        let capabilities = capabilities.to_vec();
        let mask = capabilities.iter().fold(0u64, |mask, capability| mask | 1 << capability);
        let (header, sets) = ([0x2008_0522u32, 0], [[mask as u32; 3], [(mask >> 32) as u32; 3]]);
        // SAFETY: the child makes system calls only, and `capset` gets its version 3 layout.
        unsafe {
            self.pre_exec(move || {
                check(libc::prctl(libc::PR_SET_KEEPCAPS, 1u64))?;
                check(libc::setgid(NOBODY))?;
                check(libc::setuid(NOBODY))?;
                check(libc::syscall(libc::SYS_capset, &header, &sets))?;
                capabilities.iter().try_for_each(|&capability| {
                    let raise = libc::PR_CAP_AMBIENT_RAISE as u64;
                    check(libc::prctl(libc::PR_CAP_AMBIENT, raise, u64::from(capability), 0u64, 0u64))
                })
            })
        }
    }

    fn refusing(&mut self, system_call: libc::c_long, errno: i32) -> &mut Self {
        let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut filter = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ, system_call as u32, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        ];
        // SAFETY: the child makes one system call, which is given the filter's length.
        unsafe {
            self.pre_exec(move || {
                let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
                check(libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &program))
            })
        }
    }

    fn with_file_limits(&mut self, soft: u64, hard: u64) -> &mut Self {
        let limit = libc::rlimit { rlim_cur: soft, rlim_max: hard };
        // SAFETY: the child makes one system call, with the address of an `rlimit`.
        unsafe { self.pre_exec(move || check(libc::setrlimit(libc::RLIMIT_NOFILE, &limit))) }
    }
}

/// As the systemd unit does, for this process and its children.
pub fn lift_locked_memory_limit() {
    let limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the address is of an `rlimit`.
    check(unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit) }).unwrap();
}

/// `slicestat ARGUMENTS` after the shell command `first`, in its own mount namespace and any others that
/// `unshare`'s options ask for.
pub fn unshared(options: &str, first: &str, arguments: &str) -> Command {
    let mut command = Command::new("unshare");
    command.arg("-m").args(options.split_whitespace());
    command.args(["sh", "-ec", &format!("{first}; exec slicestat \"$@\""), "sh"]).args(arguments.split_whitespace());
    command.env_remove("SUDO_USER");
    command
}

/// `slicestat ARGUMENTS` on a kernel whose BTF seems to lack everything named `name`. It writes that BTF to `scratch`.
pub fn without_kernel_field(name: &str, scratch: &crate::Scratch, arguments: &str) -> Command {
    const BTF: &str = "/sys/kernel/btf/vmlinux";
    let (mut types, wanted) = (std::fs::read(BTF).unwrap(), format!("\0{name}\0"));
    if let Some(at) = types.windows(wanted.len()).rposition(|window| window == wanted.as_bytes()) {
        types[at + 1] = b'Z';
    }
    std::fs::write(scratch.path(name), types).unwrap();
    unshared("", &format!("mount --bind {} {BTF}", scratch.path(name)), arguments)
}
