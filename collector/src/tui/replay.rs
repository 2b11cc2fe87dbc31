//! Runs `top` on a recording: shows the frame that the keys ask for, until the user quits.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use tokio::time::Instant;

use super::Top;
use super::keys::Request;
use super::run::ending;
use super::screen::Screen;
use super::snapshot::HISTORY_LENGTH;
use crate::pipeline::{Playback, live};

/// How long each frame is shown while the recording plays.
const PLAYING_PERIOD: Duration = Duration::from_millis(500);

/// Where in a recording the view is.
pub struct Position {
    /// The frame that is on screen, or that the keys have asked for since.
    pub frame: usize,
    pub frames: usize,
    pub is_playing: bool,
    /// The time that is being typed.
    pub typed: String,
    /// Why the last key did not work.
    pub complaint: Option<String>,
}

impl Position {
    pub fn step(&mut self, frames: isize) {
        self.frame = self.frame.saturating_add_signed(frames).min(self.frames - 1);
        self.is_playing &= self.frame + 1 < self.frames;
    }
}

/// `find` parses a time that the user types.
pub fn replay(mut top: Top, mut playback: Playback, find: impl Fn(&str) -> Result<SystemTime>) -> Result<()> {
    let frames = playback.frames.len();
    top.position = Some(Position { frame: 0, frames, is_playing: false, typed: String::new(), complaint: None });
    live::block_on(async {
        let ending = ending()?;
        tokio::select! {
            biased;
            () = ending => Ok(()),
            shown = show(&mut top, &mut playback, find) => shown,
        }
    })
}

async fn show(top: &mut Top, playback: &mut Playback, find: impl Fn(&str) -> Result<SystemTime>) -> Result<()> {
    let (mut screen, mut shown) = (Screen::open()?, None);
    let mut ticks = live::ticks_from(Instant::now(), PLAYING_PERIOD);
    playback.notes().iter().for_each(|note| log::warn!("{note}"));
    while let Some(&Position { frame, is_playing, .. }) = top.position.as_ref() {
        if shown != Some(frame) {
            load(top, playback, shown.replace(frame), frame);
        }
        screen.draw(|frame| top.draw(frame))?;
        tokio::select! {
            // A frame is left out while the terminal is behind, so a still screen is drawn again too.
            _ = ticks.tick() => top.position.iter_mut().for_each(|position| position.step(is_playing.into())),
            keys = screen.keys() => {
                for key in keys? {
                    match top.press(key) {
                        Some(Request::Quit) => return Ok(()),
                        Some(Request::Suspend) => screen.suspend()?,
                        Some(Request::Repaint) => screen.repaint()?,
                        Some(Request::GoTo(time)) => go_to(top, find(&time).map(|time| playback.frame_at(time))),
                        None => {}
                    }
                }
            }
        }
    }
    Ok(())
}

fn go_to(top: &mut Top, frame: Result<usize>) {
    let Some(position) = &mut top.position else { return };
    match frame {
        Ok(frame) => position.frame = frame,
        Err(error) => position.complaint = Some(error.to_string()),
    }
}

/// Puts `frame` on screen. After a jump, the frames before it are read too, for the history of the detail pane.
fn load(top: &mut Top, playback: &mut Playback, shown: Option<usize>, frame: usize) {
    let end = playback.frames[frame].intervals.end;
    let oldest = playback.frames.partition_point(|it| it.intervals.start + HISTORY_LENGTH < end).min(frame);
    let next = shown.map(|shown| shown + 1).filter(|next| (oldest..=frame).contains(next));
    top.shown.take_if(|_| next.is_none());
    for number in next.unwrap_or(oldest)..=frame {
        match playback.read(number, &mut top.reporter.setup) {
            Ok(interval) => top.take(interval, None),
            Err(error) => {
                top.shown = None;
                log::warn!("{error}");
            }
        }
    }
}
