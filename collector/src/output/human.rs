//! Formats numbers and names for people to read.

use crate::model::{Unit, Value};

/// Shown for a missing value.
pub const NONE: &str = "-";

/// Three significant digits, with the smallest prefix that leaves less than 1,000.
fn scaled(value: f64, step: f64, prefixes: &[&str]) -> String {
    let (mut value, mut index) = (value, 0);
    while value.abs() >= 999.5 && index + 1 < prefixes.len() {
        (value, index) = (value / step, index + 1);
    }
    let whole = index == 0 && value.fract() == 0.0;
    format!("{}{}", if whole { value.to_string() } else { digits(value) }, prefixes[index])
}

fn digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        ..0.0001 | 1e6.. => format!("{value:.2e}"),
        size => format!("{value:.*}", (2 - (size / 0.9995).log10().floor() as i32).max(0) as usize),
    }
}

pub fn count(count: f64) -> String {
    scaled(count, 1000.0, &["", "k", "M", "G", "T", "P", "E"])
}

pub fn duration(ns: f64) -> String {
    scaled(ns, 1000.0, &[" ns", " µs", " ms", " s"])
}

/// A value with its unit, unless that is the user's own text.
pub fn value(value: Option<Value>, unit: &Unit) -> String {
    let Some(value) = value else { return NONE.into() };
    match (value.as_f64(), unit) {
        (ns, Unit::Nanoseconds) => duration(ns),
        (bytes, Unit::Bytes) => scaled(bytes, 1024.0, &[" B", " KiB", " MiB", " GiB", " TiB"]),
        (percent, Unit::Percent) => format!("{percent:.1}%"),
        (ratio, Unit::Ratio) if ratio.abs() < 999.5 => digits(ratio),
        (number, _) => count(number),
    }
}

/// Formats a share from 0 to 1 as a percentage. Only exactly 0 and 1 are shown as 0% and 100%.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        percent if percent > 0.0 && percent < 1.0 => "<1%".into(),
        percent if percent > 99.0 && percent < 100.0 => ">99%".into(),
        percent => format!("{percent:.0}%"),
    }
}

/// `1,234,567`.
pub fn exact(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Escapes control characters, so that a terminal displays them rather than interprets them.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\0'..='\x1f' | '\x7f' => shown += &format!("\\x{:02x}", c as u32),
            '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_three_digits_and_a_prefix() {
        assert_eq!([0.0, 999.0, 999_500.0, 1_234_567.0, 9_996.0].map(count), ["0", "999", "1.00M", "1.23M", "10.0k"]);
        assert_eq!([12.0, 1878.0, 4.1e7, 7.2e12].map(duration), ["12 ns", "1.88 µs", "41.0 ms", "7200 s"]);
        assert_eq!(
            [0.00123, 2.0, 1e-7].map(|ratio| value(Some(Value::Real(ratio)), &Unit::Ratio)),
            ["0.00123", "2.00", "1.00e-7"]
        );
        assert_eq!(value(Some(Value::Count(200 << 20)), &Unit::Bytes), "200 MiB");
        assert_eq!([5, 1_050_000].map(exact), ["5", "1,050,000"]);
    }

    #[test]
    fn control_characters_are_shown() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\x1b[2J\\x0a\\u{9b}\\u{202e}é");
    }
}
