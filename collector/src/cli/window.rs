//! Turns `--from` and `--to`, or `FROM..TO`, into a time window of a recording.

use std::time::SystemTime;

use anyhow::Result;
use jiff::tz::TimeZone;

use super::moment::Moment;
use crate::error::refuse;
use crate::recording::{Recording, Window};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct WindowArgs {
    /// Start here: 16:22, 2026-01-05T10:00:00Z, 30s after the recording's start, or -5m before its end
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    from: Option<Moment>,
    /// Stop here, written in the same ways
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    to: Option<Moment>,
}

/// `FROM..TO`, of which either may be left out.
impl std::str::FromStr for WindowArgs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (from, to) = text.split_once("..").ok_or("write FROM..TO, as in 02:00..02:30, 0s..5m or -5m..")?;
        let [from, to] = [from, to].map(|end| (!end.is_empty()).then(|| end.trim().parse()).transpose());
        Ok(Self { from: from?, to: to? })
    }
}

impl WindowArgs {
    pub fn window(&self, recording: &Recording) -> Result<Window> {
        // Finding the extent takes a pass over the files.
        let is_needed = [self.from, self.to].iter().flatten().any(|moment| !moment.is_absolute());
        let extent = is_needed.then(|| recording.extent(Window::default())).transpose()?;
        let (extent, zone) =
            (extent.map_or(SystemTime::UNIX_EPOCH..SystemTime::UNIX_EPOCH, |it| it.time), TimeZone::system());
        let from = self.from.map(|moment| moment.resolve(&extent, None, &zone)).transpose()?;
        let to = self.to.map(|moment| moment.resolve(&extent, from, &zone)).transpose()?;
        if from.zip(to).is_some_and(|(from, to)| from >= to) {
            refuse!("--from must be earlier than --to, and FROM than TO");
        }
        Ok(Window { from, to })
    }
}
