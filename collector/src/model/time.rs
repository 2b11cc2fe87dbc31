//! Writes wall-clock times.

use std::time::SystemTime;

use jiff::Timestamp;

/// RFC 3339 in UTC, to the millisecond. A time before 1970 or after 9999 is written as the nearer of the two.
pub fn timestamp(time: SystemTime) -> String {
    format!("{:.3}", Timestamp::try_from(time.max(SystemTime::UNIX_EPOCH)).unwrap_or(Timestamp::MAX))
}
