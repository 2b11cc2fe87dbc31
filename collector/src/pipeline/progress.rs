//! Shows on a terminal how long a watch has left to run.

use std::io;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, TermLike};
use tokio::time::{Instant, sleep};

use crate::output::stderr;

/// Draws a bar until the time is up. Returns at once if stderr is no terminal.
pub async fn show(began: Instant, duration: Duration) {
    let style = ProgressStyle::with_template("measuring {bar:40.cyan/dim} {msg}");
    let Some(style) = style.ok().filter(|_| !ProgressDrawTarget::stderr().is_hidden()) else { return };
    let target = ProgressDrawTarget::term_like(Box::new(Terminal));
    let bar = ProgressBar::with_draw_target(Some(duration.as_millis() as u64), target)
        .with_style(style.progress_chars("━╸─"))
        .with_finish(ProgressFinish::AndClear);
    while let Some(left) = duration.checked_sub(began.elapsed()) {
        if !stderr::is_backed_up() {
            bar.set_message(format!("{} s left, or Ctrl-C", left.as_secs() + 1));
            bar.set_position(began.elapsed().as_millis() as u64);
        }
        sleep(left.min(Duration::from_millis(200))).await;
    }
}

/// The bar's own target would block after Ctrl-S, and so stop a recording.
#[derive(Debug)]
struct Terminal;

impl Terminal {
    fn move_cursor(&self, cells: usize, direction: char) -> io::Result<()> {
        if cells == 0 { Ok(()) } else { self.write_str(&format!("\x1b[{cells}{direction}")) }
    }
}

impl TermLike for Terminal {
    fn width(&self) -> u16 {
        rustix::termios::tcgetwinsize(io::stderr()).ok().map(|size| size.ws_col).filter(|&it| it > 0).unwrap_or(80)
    }

    fn move_cursor_up(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'A')
    }

    fn move_cursor_down(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'B')
    }

    fn move_cursor_right(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'C')
    }

    fn move_cursor_left(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'D')
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.write_str(&format!("{text}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        stderr::write(text);
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        Ok(())
    }
}
