//! Fills in the table that tells the kernel programs why a task sleeps in each system call.

use slicestat_common::sleeps::{CallReasons, RESUMED, Reason};
#[cfg(target_arch = "aarch64")]
use syscalls::arm::Sysno as Call32;
#[cfg(not(target_arch = "aarch64"))]
use syscalls::x86::Sysno as Call32;

/// Not every architecture has each of these calls.
const CALLS: [(u8, &str); 7] = [
    (Reason::Futex as u8, "futex futex_time64 futex_wait futex_waitv"),
    (
        Reason::Poll as u8,
        "poll ppoll ppoll_time64 select _newselect pselect6 pselect6_time64 epoll_wait epoll_pwait epoll_pwait2 \
         io_uring_enter",
    ),
    (
        Reason::Stream as u8,
        "read readv preadv2 write writev pwritev2 recv recvfrom recvmsg recvmmsg recvmmsg_time64 send sendto sendmsg \
         sendmmsg sendfile sendfile64 splice tee vmsplice accept accept4 connect socketcall",
    ),
    (
        Reason::Disk as u8,
        "fsync fdatasync sync syncfs msync sync_file_range arm_sync_file_range io_getevents \
         io_pgetevents io_pgetevents_time64",
    ),
    (Reason::Timer as u8, "nanosleep clock_nanosleep clock_nanosleep_time64"),
    (Reason::Child as u8, "wait4 waitid waitpid"),
    (RESUMED, "restart_syscall"),
];

pub fn call_reasons() -> CallReasons {
    let mut tables: CallReasons = [[Reason::Other as u8; _]; _];
    for (reason, name) in CALLS.iter().flat_map(|(reason, names)| names.split(' ').map(|name| (*reason, name))) {
        let numbers = [name.parse().map(|call: syscalls::Sysno| call.id()), name.parse().map(|call: Call32| call.id())];
        for (table, number) in tables.iter_mut().zip(numbers) {
            number.into_iter().for_each(|number| table[number as usize] = reason);
        }
    }
    tables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_a_call_of_some_architecture_and_the_numbers_are_those_of_libc() {
        for name in CALLS.iter().flat_map(|(_, names)| names.split(' ')) {
            let is_known = name.parse::<syscalls::x86::Sysno>().is_ok() || name.parse::<syscalls::arm::Sysno>().is_ok();
            assert!(is_known || name.parse::<syscalls::Sysno>().is_ok(), "{name}");
        }
        let calls = [libc::SYS_futex, libc::SYS_ppoll, libc::SYS_accept, libc::SYS_wait4, libc::SYS_getpid];
        let reasons = [Reason::Futex, Reason::Poll, Reason::Stream, Reason::Child, Reason::Other];
        assert_eq!(calls.map(|call| call_reasons()[0][call as usize]), reasons.map(|reason| reason as u8));
    }
}
