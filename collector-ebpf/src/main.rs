//! slicestat's kernel programs.
//!
//! `hooks` holds the entry points. They read the kernel's structures through `task` and `cgroup`, keep one
//! `account` per thread in the `table`, and `publish` it to user space. Work that does not fit in the table, or
//! cannot be sent, is added to the totals by `remainder`.

#![no_std]
#![no_main]
#![feature(asm_experimental_arch)]

mod account;
mod cgroup;
mod counters;
mod delays;
mod dormant;
mod false_waits;
mod hooks;
mod kernel;
mod maps;
mod publish;
mod remainder;
mod scope;
mod sleep_reason;
mod sleeps;
mod table;
mod task;
mod triggers;
mod waker;

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects this, so a program that could panic never loads.
    loop {}
}
