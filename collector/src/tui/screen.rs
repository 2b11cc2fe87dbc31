//! Owns the terminal: draws frames and reads keys. The terminal is restored however the program ends.

use std::io::{BufWriter, stdout};
use std::mem::ManuallyDrop;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyEvent};
use ratatui::crossterm::terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode};
use ratatui::crossterm::{cursor, execute};
use ratatui::{Frame, Terminal};
use rustix::process::{Signal, kill_current_process_group};
use tokio::sync::mpsc;

use crate::output::file::Stream;
use crate::output::stderr;

const MOST_ASIDES: usize = 100;

/// Messages for stderr that are held back while the view has the terminal.
static ASIDES: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// It is deferred, so that a terminal that stalls, as over a bad connection, holds up neither a recording nor a signal.
static TERMINAL: LazyLock<Stream> = LazyLock::new(|| {
    let stream = Stream::new(stdout());
    stream.defer(true);
    stream
});

pub struct Screen {
    /// Its own drop would print, and so panic, on a terminal that has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stream>>>>,
    events: mpsc::Receiver<std::io::Result<Event>>,
}

impl Screen {
    pub fn open() -> Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report_panic(panic);
        }));
        let (sender, events) = mpsc::channel(256);
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(TERMINAL.clone())))?;
        let screen = Self { terminal: ManuallyDrop::new(terminal), events };
        take()?;
        let listen = move || while sender.blocking_send(event::read()).is_ok() {};
        std::thread::Builder::new().name("slicestat-keys".into()).spawn(listen).context("cannot start a thread")?;
        Ok(screen)
    }

    /// Leaves the frame out if the terminal has yet to take the previous one.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> Result<()> {
        ensure!(asides().is_some(), "another thread has failed");
        if TERMINAL.backlog() > 0 {
            return Ok(());
        }
        self.terminal.draw(draw).map(drop).context("cannot draw on the terminal")
    }

    /// Waits for input, and returns all the keys so far. After a resize there may be none.
    pub async fn keys(&mut self) -> Result<Vec<KeyEvent>> {
        let mut events = Vec::new();
        ensure!(self.events.recv_many(&mut events, 256).await > 0, "cannot read the terminal");
        let keys = events.into_iter().filter_map(|event| event.map(|event| event.as_key_press_event()).transpose());
        keys.collect::<Result<_, _>>().context("cannot read the terminal")
    }

    /// Makes the next frame draw every cell.
    pub fn repaint(&mut self) -> Result<()> {
        let size = self.terminal.size()?;
        Ok(self.terminal.resize(size.into())?)
    }

    /// Does what Ctrl-Z does outside raw mode, and returns when the job goes on.
    pub fn suspend(&mut self) -> Result<()> {
        give_back();
        kill_current_process_group(Signal::TSTP)?;
        take()?;
        self.repaint()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// Writes to stderr, which may be closed. While the view has the terminal, the text is held until that is restored.
pub fn write_aside(text: String) {
    match &mut *asides() {
        Some(waiting) if waiting.len() < MOST_ASIDES && !waiting.contains(&text) => waiting.push(text),
        Some(_) => {}
        None => stderr::write(&text),
    }
}

/// The latest of the messages that are waiting.
pub fn last_aside() -> Option<String> {
    asides().as_ref()?.last().map(|text| text.trim_end().into())
}

fn asides() -> MutexGuard<'static, Option<Vec<String>>> {
    ASIDES.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take() -> Result<()> {
    *asides() = Some(Vec::new());
    enable_raw_mode()
        .and_then(|()| execute!(TERMINAL.clone(), EnterAlternateScreen))
        .context("cannot set the terminal up")
}

fn give_back() {
    let Some(waiting) = asides().take() else { return };
    let _ = disable_raw_mode();
    let _ = execute!(TERMINAL.clone(), LeaveAlternateScreen, cursor::Show);
    let _ = TERMINAL.drain();
    waiting.into_iter().for_each(write_aside);
}
