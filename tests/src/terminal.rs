//! `slicestat` in a real terminal: a tmux server of the test's own.

use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::outcome;

/// The server, and so all that runs in it, ends when this is dropped.
pub struct Terminal {
    folder: TempDir,
}

impl Terminal {
    /// Types `slicestat top OPTIONS` into a shell.
    pub fn top(options: &str) -> Self {
        Self::script(&format!("stty -g >modes; sh -c 'echo $$ >pid; exec slicestat top {options}'; echo \"status $?\""))
    }

    /// Has a shell with job control run a script, in a window of 80 by 24.
    pub fn script(script: &str) -> Self {
        let terminal = Self { folder: tempfile::tempdir().unwrap() };
        let folder = terminal.folder.path().to_str().unwrap();
        std::fs::write(terminal.folder.path().join("script"), script).unwrap();
        terminal.tmux(&["new-session", "-d", "-x", "80", "-y", "24", "-c", folder, "env", "PS1=prompt>", "sh", "-i"]);
        terminal.wait_for("prompt>");
        terminal.enter("sh script");
        terminal
    }

    /// Gives the server a command, and returns what it prints.
    #[track_caller]
    pub fn tmux(&self, arguments: &[&str]) -> String {
        let ended = outcome(self.client().args(arguments));
        assert_eq!(ended.status, 0, "{ended:?}");
        ended.stdout
    }

    fn client(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.folder.path().join("socket")).env("LC_ALL", "C.UTF-8");
        tmux.env("TZ", "UTC");
        tmux
    }

    /// Presses keys, by their names in tmux, with spaces between them.
    pub fn press(&self, keys: &str) {
        self.tmux(&["send-keys"].into_iter().chain(keys.split(' ')).collect::<Vec<_>>());
    }

    /// Types a line.
    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", &format!("{line}\r")]);
    }

    /// The text on the screen.
    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Gives the first screen that passes a test.
    #[track_caller]
    pub fn wait_until(&self, passes: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let screen = self.screen();
            if passes(&screen) {
                return screen;
            }
            assert!(began.elapsed().as_secs() < 60, "gave up waiting, with this on the screen:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Gives the first screen that has `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    /// The process id in the file `pid`: that of `top`, once it has drawn something.
    pub fn pid(&self) -> u32 {
        self.read("pid").parse().unwrap()
    }

    /// Panics unless the screen, the cursor and the modes are as `top` found them.
    #[track_caller]
    pub fn assert_restored(&self) {
        assert_eq!(self.tmux(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
        let device = self.tmux(&["display-message", "-p", "#{pane_tty}"]);
        assert_eq!(outcome(Command::new("stty").args(["-g", "-F", device.trim()])).stdout.trim(), self.read("modes"));
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(file)).unwrap().trim().into()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.client().arg("kill-server").output();
    }
}
