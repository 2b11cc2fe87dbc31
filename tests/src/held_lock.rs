//! Threads of this process that share a lock, which can be held for too long, and an idle pool beside them.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant, SystemTime};

const TURN: Duration = Duration::from_millis(2);
/// For how long a thread of the pool waits for work that never comes.
const IDLE_TIMEOUT: Duration = Duration::from_millis(120);

/// The threads are `lock-holder`, `lock-worker` and `idle-pool-N`. They end when it is dropped.
pub struct HeldLock {
    holds: mpsc::Sender<Duration>,
    waits: mpsc::Receiver<(SystemTime, Duration)>,
    is_over: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl HeldLock {
    /// Starts the threads, of which `idle` are in the pool.
    pub fn start(idle: usize) -> Self {
        let ((holds, asked), (waited, waits)) = (mpsc::channel(), mpsc::channel());
        let mut scene = Self { holds, waits, is_over: Arc::default(), threads: Vec::new() };
        // It holds whether the holder's last turn was a long one.
        let lock = Arc::new(Mutex::new(false));
        let shared = lock.clone();
        scene.repeat("lock-holder", move || {
            let (mut was_long, hold) = (shared.lock().unwrap(), asked.try_recv().ok());
            *was_long |= hold.is_some();
            sleep(hold.unwrap_or(TURN));
            drop(was_long);
            sleep(TURN);
        });
        scene.repeat("lock-worker", move || {
            let (at, began) = (SystemTime::now(), Instant::now());
            if std::mem::take(&mut *lock.lock().unwrap()) {
                waited.send((at, began.elapsed())).unwrap();
            }
            sleep(TURN);
        });
        (0..idle).for_each(|index| scene.repeat(&format!("idle-pool-{index}"), || thread::park_timeout(IDLE_TIMEOUT)));
        scene
    }

    fn repeat(&mut self, name: &str, mut turn: impl FnMut() + Send + 'static) {
        let is_over = self.is_over.clone();
        let work = move || {
            while !is_over.load(Relaxed) {
                turn();
            }
        };
        self.threads.push(thread::Builder::new().name(name.into()).spawn(work).unwrap());
    }

    /// Has the lock held for this long. Gives when the worker began to wait for it and for how long, by its own clock.
    pub fn stall(&self, hold: Duration) -> (SystemTime, Duration) {
        self.holds.send(hold).unwrap();
        self.waits.recv().unwrap()
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        self.is_over.store(true, Relaxed);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
