//! Runs a private Valkey server on a unix socket, and puts load on it. Debian's Redis may stand in for it.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Workload, outcome, wait_until};

/// It is killed when dropped.
pub struct Valkey {
    server: Workload,
    folder: TempDir,
}

impl Valkey {
    /// Starts a server after these workload steps.
    pub fn start(steps: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().display();
        let mut command = Command::new("workload");
        let files = format!("--dir {path} --unixsocket {path}/socket --logfile log");
        command.args(format!("{steps} say exec valkey-server --port 0 {files}").split_whitespace());
        let valkey = Self { server: Workload::spawn(command.args(["--save", ""])), folder };
        wait_until("Valkey answers", || valkey.ask("ping") == "PONG");
        valkey
    }

    /// The server's process id.
    pub fn pid(&self) -> u32 {
        self.server.pid()
    }

    /// Which of the two servers it is.
    pub fn product(&self) -> &'static str {
        if self.ask("info server").contains("valkey_version:") { "Valkey" } else { "Redis" }
    }

    /// Where it listens.
    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// The option that counts its commands as `requests`.
    pub fn probe(&self) -> String {
        let program = std::fs::read_link(format!("/proc/{}/exe", self.pid())).unwrap();
        format!("--probe requests=uprobe:{}:processCommand", program.display())
    }

    /// Its answer to a command.
    pub fn ask(&self, command: &str) -> String {
        outcome(Command::new("valkey-cli").arg("-s").arg(self.socket()).args(command.split(' '))).stdout.trim().into()
    }

    /// The CPU time that it takes for a command.
    pub fn cpu_ns_for(&self, command: &[&str]) -> f64 {
        let [before_ns, _] = self.server.schedstat_ns();
        assert_eq!(outcome(Command::new("valkey-cli").arg("-s").arg(self.socket()).args(command)).status, 0);
        self.server.schedstat_ns()[0] - before_ns
    }

    /// How many commands it has processed, by its own count.
    pub fn commands(&self) -> f64 {
        let info = self.ask("info stats");
        info.lines().find_map(|line| line.strip_prefix("total_commands_processed:")?.parse().ok()).unwrap()
    }

    /// Starts a client on CPU 0, sending `command` at a fixed rate until it is dropped.
    pub fn load(&self, per_second: u32, command: &[&str]) -> Workload {
        let steps = format!("nice 0 pin 0 say send {per_second}");
        let before = self.commands();
        let client = Workload::spawn(Command::new("workload").args(steps.split(' ')).arg(self.socket()).args(command));
        let mut own = 0.0;
        wait_until("the load begins", || {
            own += 1.0;
            self.commands() > before + own + 50.0
        });
        client
    }
}
