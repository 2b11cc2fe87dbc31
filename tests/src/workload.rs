//! A `workload` process that a test steers through its standard input and output.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

/// It is killed, with its children, when dropped.
pub struct Workload {
    child: Child,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Workload {
    /// Starts `workload STEPS`, and waits for its first `say`.
    pub fn start(steps: &str) -> Self {
        Self::spawn(Command::new("workload").args(steps.split_whitespace()))
    }

    /// The same for any command that runs a workload.
    pub fn spawn(command: &mut Command) -> Self {
        use std::os::unix::process::CommandExt;
        let mut child = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut workload = Self { stdout: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        workload.listen();
        workload
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The processes that its main thread has started and not yet reaped.
    pub fn children(&self) -> Vec<u32> {
        let pids = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid())).unwrap();
        pids.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// Lets one `hear` go on.
    pub fn tell(&mut self) {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
    }

    /// Waits for its next line.
    pub fn listen(&mut self) -> String {
        self.stdout.next().expect("the workload ended early").unwrap()
    }

    /// Waits until its main thread has left its CPU, to sleep or for good.
    pub fn wait_until_still(&self) {
        // The kernel tells which system call a task is in only once it is off its CPU.
        let call = || std::fs::read_to_string(format!("/proc/{}/syscall", self.pid()));
        crate::wait_until("the workload is still", || !call().is_ok_and(|call| call.starts_with("running")));
    }

    /// Lets every `hear` go on, and waits for it to succeed and for its last switch, which comes after its
    /// parent hears of the exit.
    pub fn finish(mut self) {
        drop(self.child.stdin.take());
        // SAFETY: zeros are a valid `siginfo_t`.
        unsafe { libc::waitid(libc::P_PID, self.pid(), &mut std::mem::zeroed(), libc::WEXITED | libc::WNOWAIT) };
        self.wait_until_still();
        assert!(self.child.wait().unwrap().success());
    }

    /// The time on a CPU and the finished waits of its main thread, by procfs.
    pub fn schedstat_ns(&self) -> [f64; 2] {
        let text = std::fs::read_to_string(format!("/proc/{}/schedstat", self.pid())).unwrap();
        let mut fields = text.split(' ').map(|field| field.trim().parse().unwrap());
        [(); 2].map(|()| fields.next().unwrap())
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: it takes numbers only. The group is ours while its leader is not reaped.
            unsafe { libc::killpg(self.pid() as i32, libc::SIGKILL) };
            let _ = self.child.wait();
        }
    }
}

/// Task names that must stay text, each with the way that people are shown it.
pub const AWKWARD_NAMES: [(&[u8], &str); 8] = [
    (b"bad\xff\xfeutf8", "bad\\xff\\xfeutf8"),
    (b"\"quo'te\"&amp;", "\"quo'te\"&amp;"),
    (b"new\nline", "new\\x0aline"),
    (b"\x1b[2J\x1b[31mred", "\\x1b[2J\\x1b[31mred"),
    (b"<script>x()//", "<script>x()//"),
    (b"\"><img src=x>", "\"><img src=x>"),
    ("漢字の名前".as_bytes(), "漢字の名前"),
    ("a\u{202e}b".as_bytes(), "a\\u{202e}b"),
];

/// The step that gives a thread any bytes as its name.
pub fn name_step(name: &[u8]) -> String {
    format!("name 0x{}", name.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

/// The steps that fork one process for each of [`AWKWARD_NAMES`], which then follows `steps`.
pub fn awkward_processes(steps: &str) -> String {
    AWKWARD_NAMES.map(|(name, _)| format!("fork [ {} {steps} ]", name_step(name))).join(" ")
}
