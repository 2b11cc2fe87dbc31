//! Shows on a terminal how many runs are done.
//!
//! The command writes to the same terminal. So the bar stands at the right edge and leaves the cursor where it was, and
//! it changes only between runs, where it costs the command nothing.

use std::io::{IsTerminal, stderr};

use super::turns::Turn;
use crate::output::stderr::{drain, write};

const BAR_WIDTH: u32 = 16;

/// Dropping it erases the bar.
pub struct Progress(());

impl Progress {
    /// None unless stderr is a terminal that can move its cursor, and we are in its foreground.
    pub fn start() -> Option<Self> {
        let is_ours = rustix::termios::tcgetpgrp(stderr()).ok().is_none_or(|group| group == rustix::process::getpgrp());
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        (stderr().is_terminal() && is_ours && !is_dumb).then(|| Self(()))
    }

    pub fn show(&self, Turn { is_warmup, round, rounds, left, .. }: Turn) {
        let done = BAR_WIDTH * (round - 1) / rounds;
        let bar: String = (0..BAR_WIDTH).map(|cell| if cell < done { '━' } else { '─' }).collect();
        let left = left.map(|left| format!(", {} s left", left.as_secs() + 1)).unwrap_or_default();
        let text = format!("{} {round} of {rounds}{left} {bar}", if is_warmup { "warm-up" } else { "run" });
        let width = rustix::termios::tcgetwinsize(stderr()).ok().map(|size| size.ws_col).filter(|&it| it > 0);
        if let Some(column) = usize::from(width.unwrap_or(80)).checked_sub(text.chars().count()) {
            write(&format!("\x1b[K\x1b7\x1b[{column}G{text}\x1b8"));
            drain();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        write("\x1b[K");
        drain();
    }
}
