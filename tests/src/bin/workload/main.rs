//! The work that tests measure: the steps on its command line, in order. Times are in milliseconds.
//!
//! | Step | Does |
//! |---|---|
//! | `spin MS`, `sleep MS`, `yield` | Uses this much CPU time; sleeps; offers the CPU |
//! | `doze WAY MS` | Sleeps in one of the ways of `doze.rs`, or else on reads of the file WAY, and prints for how long |
//! | `time [ STEPS ]` | Prints the nanoseconds that the steps take |
//! | `count ROUNDS` | Loops without a system call, which an emulator runs fast |
//! | `zeros` | Reads `/dev/zero` until it is killed, and so is nearly always in a system call |
//! | `touch PAGES`, `hold MB`, `free` | Faults pages in and frees them; keeps memory; frees that |
//! | `pin CPU,...`, `nice N`, `realtime`, `name HEX_OR_TEXT`, `join FOLDER` | Changes this thread, or its cgroup |
//! | `say`, `hear` | Prints a line; waits for one, or the end of input |
//! | `repeat N [ STEPS ]`, `thread [ STEPS ]`, `fork [ STEPS ]` | A loop, a new thread, a new process |
//! | `wait`, `audit` | Joins threads and reaps children; also prints the kernel's figures for each child |
//! | `relay THREADS LAPS` | A ring of threads that wake each other, for each line of input |
//! | `send PER_SECOND SOCKET COMMAND...` | Sends Valkey this command until it is killed |
//! | `answer ADDRESS MS`, `ask ADDRESS TIMES` | A server that spins for each request, and its client; see `socket.rs` |
//! | `locked HOLDER GAP_MS HOLDS` | The service of `runtimes/locked.c` |
//! | `exec ARGS...` | Becomes another program |

mod audit;
mod client;
mod doze;
mod locked;
mod relay;
mod socket;
mod steps;

use std::os::unix::process::CommandExt;
use std::thread::JoinHandle;

type Words = &'static [&'static str];

fn main() {
    let words: Vec<&str> = std::env::args().skip(1).map(|word| &*word.leak()).collect();
    Worker::default().finish(words.leak());
}

#[derive(Default)]
struct Worker {
    threads: Vec<JoinHandle<()>>,
    children: Vec<i32>,
    held: Vec<Vec<u8>>,
}

impl Worker {
    fn finish(mut self, words: Words) {
        self.follow(words);
        self.wait(false);
        std::mem::forget(self.held);
    }

    fn follow(&mut self, mut words: Words) {
        while let Some(&step) = words.split_off_first() {
            let mut word = || *words.split_off_first().unwrap_or_else(|| panic!("{step} needs an argument"));
            let mut number = || word().parse::<f64>().unwrap();
            match step {
                "spin" => steps::spin(number()),
                "count" => steps::count(number() as u64),
                "sleep" => std::thread::sleep(std::time::Duration::from_secs_f64(number() / 1e3)),
                "doze" => doze::doze(word(), word().parse().unwrap()),
                "time" => {
                    let (body, began) = (block(&mut words), std::time::Instant::now());
                    self.follow(body);
                    println!("{}", began.elapsed().as_nanos());
                }
                "zeros" => steps::zeros(),
                "touch" => steps::touch(number() as usize),
                "hold" => self.held.push(std::hint::black_box(vec![1; number() as usize * 1_000_000])),
                "free" => self.held.clear(),
                "nice" => steps::nice(number() as i32),
                "relay" => relay::relay(number() as usize, number() as usize),
                "yield" => std::thread::yield_now(),
                "realtime" => steps::realtime(),
                "pin" => steps::pin(word()),
                "name" => steps::name(word()),
                "join" => std::fs::write(format!("{}/cgroup.procs", word()), "0").unwrap(),
                "say" => println!("ready"),
                "hear" => steps::hear(),
                "repeat" => {
                    let (times, body) = (number() as u64, block(&mut words));
                    (0..times).for_each(|_| self.follow(body));
                }
                "thread" => {
                    let body = block(&mut words);
                    let builder = std::thread::Builder::new().stack_size(64 << 10);
                    self.threads.push(builder.spawn(move || Self::default().finish(body)).unwrap());
                }
                "fork" => {
                    let body = block(&mut words);
                    self.children.push(steps::fork(|| Self::default().finish(body)));
                }
                "wait" | "audit" => self.wait(step == "audit"),
                "send" => client::send(number(), word(), words),
                "answer" => socket::answer(word(), word().parse().unwrap()),
                "ask" => socket::ask(word(), word().parse().unwrap()),
                "locked" => locked::serve(word(), word().parse().unwrap(), word().parse().unwrap()),
                "exec" => {
                    panic!("{}", std::process::Command::new(words[0]).args(&words[1..]).exec())
                }
                _ => panic!("unknown step {step}"),
            }
        }
    }

    fn wait(&mut self, audits: bool) {
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        self.children.drain(..).for_each(|pid| audit::reap(pid, audits));
    }
}

/// Takes `[ ... ]` off the front, and gives what is inside.
fn block(words: &mut Words) -> Words {
    let mut depth = 0;
    let end = words.iter().position(|&word| {
        depth += i32::from(word == "[") - i32::from(word == "]");
        depth == 0
    });
    let block = words.split_off(..=end.expect("a closing bracket")).unwrap();
    &block[1..block.len() - 1]
}
