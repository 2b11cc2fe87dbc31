//! Writes wall-clock times.

use std::time::SystemTime;

use jiff::Timestamp;

/// RFC 3339 in UTC, to the millisecond. A time before 1970 or after 9999 is written as the nearer of the two.
pub fn timestamp(time: SystemTime) -> String {
    format!("{:.3}", clamped(time))
}

/// The time in this machine's zone, within the same years.
#[cfg(feature = "cli")]
pub fn local(time: SystemTime) -> jiff::ZonedDateTime {
    clamped(time).to_zoned_datetime(jiff::tz::TimeZone::system())
}

/// The same as [`timestamp`] for people: in this machine's zone, with its offset.
#[cfg(feature = "cli")]
pub fn local_timestamp(time: SystemTime) -> String {
    let local = local(time);
    if local.offset().is_zero() {
        timestamp(time)
    } else {
        format!("{:.3}", local.timestamp().display_with_offset(local.offset()))
    }
}

fn clamped(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time.max(SystemTime::UNIX_EPOCH)).unwrap_or(Timestamp::MAX)
}
