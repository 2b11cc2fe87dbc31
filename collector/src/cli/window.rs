//! Turns `--from` and `--to` into a time window of a recording.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::args::parse_duration;
use crate::error::refuse;
use crate::recording::{Recording, Window};

const FORMS: &str = "write a time such as 2026-01-05T10:00:00Z or 2026-01-05T11:00:00+01:00, \
    30s for that long after the recording's start, or -5m for that long before its end";

#[derive(clap::Args, Clone, Debug, Default)]
pub struct WindowArgs {
    /// Start here: 2026-01-05T10:00:00Z, 30s after the recording's start, or -5m before its end
    #[arg(long, value_name = "TIME", value_parser = parse_time_arg, allow_hyphen_values = true)]
    from: Option<TimeArg>,
    /// Stop here, written in the same ways
    #[arg(long, value_name = "TIME", value_parser = parse_time_arg, allow_hyphen_values = true)]
    to: Option<TimeArg>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum TimeArg {
    At(SystemTime),
    AfterStart(Duration),
    BeforeEnd(Duration),
}

impl WindowArgs {
    pub fn window(&self, recording: &Recording) -> Result<Window> {
        let time = |arg| -> Result<_> {
            Ok(match arg {
                TimeArg::At(time) => time,
                TimeArg::AfterStart(after) => recording.extent(Window::default())?.time.start + after,
                TimeArg::BeforeEnd(before) => recording.extent(Window::default())?.time.end - before,
            })
        };
        let window = Window { from: self.from.map(time).transpose()?, to: self.to.map(time).transpose()? };
        if window.from.zip(window.to).is_some_and(|(from, to)| from >= to) {
            refuse!("--from must be earlier than --to");
        }
        Ok(window)
    }
}

fn parse_time_arg(text: &str) -> Result<TimeArg, &'static str> {
    let length = |text| if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) };
    let relative = match text.strip_prefix('-') {
        Some(before) => length(before).map(TimeArg::BeforeEnd),
        None => length(text.strip_prefix('+').unwrap_or(text)).map(TimeArg::AfterStart),
    };
    // A time must have its zone, since neither UTC nor this machine's own is a safe guess.
    let absolute = || text.parse::<jiff::Timestamp>().ok()?.try_into().ok().map(TimeArg::At);
    relative.ok().or_else(absolute).ok_or(FORMS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_a_zone_or_is_a_distance_from_either_end() {
        let noon = Ok(TimeArg::At(SystemTime::UNIX_EPOCH + Duration::from_hours(36)));
        for text in ["1970-01-02T12:00:00Z", "1970-01-02 13:30:00+01:30", "1970-01-02T04:00:00.000-08:00"] {
            assert_eq!(parse_time_arg(text), noon, "{text}");
        }
        assert_eq!(parse_time_arg("90s"), Ok(TimeArg::AfterStart(Duration::from_secs(90))));
        assert_eq!(parse_time_arg("-5m"), Ok(TimeArg::BeforeEnd(Duration::from_secs(300))));
        for text in ["", "-", "12", "1970-01-02T12:00:00", "1970-01-02", "1970-01-02T12:00:00+1", "éééééééé-é"]
        {
            assert_eq!(parse_time_arg(text), Err(FORMS), "{text}");
        }
        for zone in ["Z01:00", "+26:00", "-01:60"] {
            assert_eq!(parse_time_arg(&format!("1970-01-02T12:00:00{zone}")), Err(FORMS), "{zone}");
        }
    }
}
