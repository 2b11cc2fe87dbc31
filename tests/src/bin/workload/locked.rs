//! The service of `runtimes/locked.c`, for guests, which have no compiler.

use std::sync::{Condvar, Mutex};
use std::thread::{Builder, JoinHandle, sleep};
use std::time::{Duration, Instant, SystemTime};

const HOLD: Duration = Duration::from_millis(300);

static CACHE: Mutex<u64> = Mutex::new(0);
static JOBS: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

pub fn serve(holder: &'static str, gap_ms: u64, holds: u64) {
    for number in 0..4 {
        start(format!("worker-{number}"), u64::MAX, || {
            sleep(Duration::from_millis(2));
            *CACHE.lock().unwrap() += 1;
        });
        start(format!("spare-{number}"), u64::MAX, || drop(JOBS.1.wait(JOBS.0.lock().unwrap())));
    }
    start("ticker".into(), u64::MAX, || {
        sleep(Duration::from_millis(100));
        JOBS.1.notify_one();
    });
    println!("ready");
    crate::steps::hear();
    start("refresher".into(), holds, move || refresh(holder == "asleep", gap_ms)).join().unwrap();
    std::io::stdin().lines().for_each(drop);
}

fn refresh(sleeps: bool, gap_ms: u64) {
    sleep(Duration::from_millis(gap_ms));
    let cache = CACHE.lock().unwrap();
    let (from, began) = (SystemTime::UNIX_EPOCH.elapsed().unwrap(), Instant::now());
    if sleeps {
        sleep(HOLD);
    }
    while began.elapsed() < HOLD {
        crate::steps::count(2000);
    }
    let held = began.elapsed();
    drop(cache);
    println!("{} {}", from.as_nanos(), held.as_nanos());
}

fn start(name: String, times: u64, body: impl Fn() + Send + 'static) -> JoinHandle<()> {
    Builder::new().name(name).spawn(move || (0..times).for_each(|_| body())).unwrap()
}
