//! Parses a time that the user names, and finds it in a recording.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, civil};

use super::args::parse_duration;
use crate::error::{Result, refuse};
use crate::model::local_timestamp;

const FORMS: &str = "write a time such as 16:22, 2026-01-05T16:22 or 2026-01-05T15:22:00Z, \
    30s for that long after the recording's start, or -5m for that long before its end";
const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    At(SystemTime),
    /// In this machine's zone.
    Local(civil::DateTime),
    /// Likewise, unless it has an offset.
    OfDay(civil::Time, Option<Offset>),
    AfterStart(Duration),
    BeforeEnd(Duration),
}

impl std::str::FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let length = |text| if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) };
        let relative = match text.strip_prefix('-') {
            Some(before) => length(before).map(Self::BeforeEnd),
            None => length(text.strip_prefix('+').unwrap_or(text)).map(Self::AfterStart),
        };
        let absolute = || text.parse::<Timestamp>().ok()?.try_into().ok().map(Self::At);
        let pieces = |text: &str| {
            let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.time_zone_annotation().is_none())?;
            Some((pieces.date(), pieces.time(), pieces.to_numeric_offset()))
        };
        let local = || {
            let (date, time, _) = pieces(text).filter(|(.., offset)| offset.is_none())?;
            Some(Self::Local(date.to_datetime(time.unwrap_or_default())))
        };
        let of_day = || {
            let (hour, rest) = text.split_once(':').filter(|(hour, _)| matches!(hour.len(), 1 | 2))?;
            let (_, time, offset) = pieces(&format!("1970-01-01T{hour:0>2}:{rest}"))?;
            Some(Self::OfDay(time?, offset))
        };
        relative.ok().or_else(absolute).or_else(local).or_else(of_day).ok_or(FORMS)
    }
}

impl Moment {
    /// Whether it stands for the same time in every recording.
    pub fn is_absolute(self) -> bool {
        matches!(self, Self::At(_) | Self::Local(_))
    }

    /// The time that it stands for in a recording of this `extent`. A time of day is the first after `after`, if that is
    /// given, and otherwise the latest within the recording, or the nearest to it.
    pub fn resolve(self, extent: &Range<SystemTime>, after: Option<SystemTime>, zone: &TimeZone) -> Result<SystemTime> {
        let (time, zone) = match self {
            Self::At(time) => return Ok(time),
            Self::AfterStart(length) => return Ok(extent.start + length),
            Self::BeforeEnd(length) => return Ok(extent.end - length),
            Self::Local(time) => return unambiguous(time, zone),
            Self::OfDay(time, offset) => (time, offset.map_or_else(|| zone.clone(), TimeZone::fixed)),
        };
        let around = after.unwrap_or(extent.end);
        let instant = |local| SystemTime::try_from(zone.to_timestamp(local).ok()?).ok();
        let on_day = |near: SystemTime| {
            let local = zone.to_datetime(near.try_into().ok()?).date().to_datetime(time);
            Some((local, instant(local)?))
        };
        let mut days = [around + DAY, around, around - DAY].into_iter().filter_map(on_day);
        let distance = |at: SystemTime| at.duration_since(extent.end).or(extent.start.duration_since(at)).ok();
        let found = match after {
            // A stretch runs past midnight only if the recording does.
            Some(after) => days
                .rfind(|&(_, at)| at > after)
                .filter(|&(local, _)| instant(local.date().into()).is_some_and(|day| day < extent.end.max(after))),
            None => days.min_by_key(|&(_, at)| distance(at)),
        };
        let Some((local, at)) = found else { refuse!("the end of a stretch of time must be later than its start") };
        if after.is_none() && extent.contains(&at) && extent.contains(&(at - DAY)) {
            log::warn!(
                "the recording has {time} on several days, and this is {}; add a date for another",
                local_timestamp(at)
            );
        }
        unambiguous(local, &zone)
    }
}

fn unambiguous(time: civil::DateTime, zone: &TimeZone) -> Result<SystemTime> {
    match zone.to_ambiguous_timestamp(time).unambiguous().and_then(SystemTime::try_from) {
        Ok(time) => Ok(time),
        Err(_) => {
            refuse!("{time} is not one moment in this time zone, as when clocks change; add its offset, such as +01:00")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utc(text: &str) -> SystemTime {
        format!("2026-{text}Z").parse::<Timestamp>().unwrap().try_into().unwrap()
    }

    /// In Central European Time, and in a recording from `start` to `end`.
    fn resolve(text: &str, [start, end]: [&str; 2], after: Option<&str>) -> Result<SystemTime, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        text.parse::<Moment>()?.resolve(&(utc(start)..utc(end)), after.map(utc), &zone).map_err(|it| it.to_string())
    }

    #[test]
    fn each_form_names_its_time() {
        let forms = [
            "2026-01-05T08:22:00Z",
            "2026-01-05 09:52:00+01:30",
            "2026-01-05T09:22",
            "2026-01-05 09:22:00.000",
            "9:22",
            "09:22:00",
            "08:22:00.000Z",
            "10:22+02:00",
            "22m",
            "-38m",
        ];
        for text in forms {
            assert_eq!(resolve(text, ["01-05T08:00", "01-05T09:00"], None), Ok(utc("01-05T08:22")), "{text}");
        }
        let zones = ["+1", "Z01:00", "+26:00", "-01:60"].map(|zone| format!("1970-01-02T12:00:00{zone}"));
        for text in
            ["", "-", "12", "25:00", "9:5", ":30", "éééééééé-é"].into_iter().chain(zones.iter().map(String::as_str))
        {
            assert_eq!(text.parse::<Moment>(), Err(FORMS), "{text}");
        }
    }

    #[test]
    fn a_time_of_day_falls_on_the_day_that_the_recording_has_it() {
        let (night, week) = (["01-05T20:00", "01-06T05:00"], ["01-01T00:00", "01-07T12:00"]);
        for (text, extent, after, expected) in [
            ("23:30", night, None, "01-05T22:30"),
            ("03:00", night, None, "01-06T02:00"),
            ("20:59", night, None, "01-05T19:59"),
            ("07:00", night, None, "01-06T06:00"),
            ("00:30", night, Some("01-05T22:30"), "01-05T23:30"),
            ("03:00", week, None, "01-07T02:00"),
            ("16:00", week, None, "01-06T15:00"),
            ("04:00", week, Some("01-02T02:00"), "01-02T03:00"),
        ] {
            assert_eq!(resolve(text, extent, after), Ok(utc(expected)), "{text}");
        }
        assert!(resolve("02:00", night, Some("01-06T02:00")).is_err_and(|error| error.contains("later than")));
    }

    #[test]
    fn an_hour_that_the_clocks_repeat_needs_its_offset() {
        let night = ["10-24T20:00", "10-25T05:00"];
        for text in ["02:30", "2026-10-25T02:30"] {
            assert!(resolve(text, night, None).is_err_and(|error| error.contains("add its offset")), "{text}");
        }
        assert_eq!(resolve("02:30+01:00", night, None), Ok(utc("10-25T01:30")));
    }
}
