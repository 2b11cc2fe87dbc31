//! `caller N`: prints `ready` and waits for a line. Then thread `caller-K`, for K from 1 to 4, calls
//! `caller::serve` K × N times. Each call makes one `getpgid` system call.

use std::sync::Mutex;
use std::{env, io, thread};

/// Since Linux 7.0, a thread that is preempted in a tracepoint makes the kernel skip the hits of the others.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[inline(never)]
fn serve() {
    let _turn = ONE_AT_A_TIME.lock().unwrap();
    // SAFETY: it takes no address.
    unsafe { libc::getpgid(0) };
}

fn main() {
    let calls: u32 = env::args().nth(1).and_then(|calls| calls.parse().ok()).expect("a count");
    println!("ready");
    io::stdin().read_line(&mut String::new()).unwrap();
    thread::scope(|scope| {
        for share in 1..=4 {
            let caller = thread::Builder::new().name(format!("caller-{share}"));
            caller.spawn_scoped(scope, move || (0..share * calls).for_each(|_| serve())).unwrap();
        }
    });
}
