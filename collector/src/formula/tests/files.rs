//! Tests metrics files, both clean and with the quirks that editors add.

use std::fs;

use super::{Row, assert_says, catalogue, names, one};
use crate::formula::{Catalogue, Error};
use crate::model::{Unit, Value};

const CLEAN: &str = r#"# Memory traffic
[metrics.bytes_per_instruction]
formula = """rate(bus_bytes,
                  instructions)"""
sets = ["memory", "cache"]

[metrics.bus_bytes]
formula = "32 * event(BUS_ACCESS)"
unit = "bytes"
help = """Bytes to and
from the bus"""

[events]
BUS_ACCESS = 0x19
"#;

fn load(catalogue: &mut Catalogue, bytes: impl AsRef<[u8]>) -> Result<Vec<String>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my.toml");
    fs::write(&path, bytes).unwrap();
    catalogue.load_file(&path)
}

fn refusal(bytes: impl AsRef<[u8]>) -> Error {
    let mut catalogue = catalogue("neoverse-v2");
    load(&mut catalogue, bytes).and_then(|_| catalogue.select(&[])).unwrap_err()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.trim_end().replace(" = ", "\t=\t"),
        CLEAN.replace("\"bytes\"", "'Bytes'").replace("\"memory\"", "\"Memory\""),
        CLEAN.replace("event(BUS_ACCESS)", "Event(bus_access)").replace("rate(", "RATE("),
        CLEAN.replace("32 * ", "32\u{a0}*\u{a0}"),
    ] {
        let mut catalogue = catalogue("neoverse-v2");
        assert_eq!(load(&mut catalogue, &text).unwrap(), ["bytes_per_instruction", "bus_bytes"]);
        let (bytes, memory) = (one(&catalogue, "bus_bytes"), one(&catalogue, "memory"));
        assert_eq!((bytes.unit, bytes.help.as_str()), (Unit::Bytes, "Bytes to and from the bus"));
        let row = Row { events: &[(0x19, 10), (0x08, 640)], ..Row::default() };
        assert_eq!(memory.evaluate(&row), Some(Value::Real(0.5)), "{text}");
        assert_eq!(names(&catalogue.select(&["cache"]).unwrap()).last(), Some(&"bytes_per_instruction"));
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (from, to, parts) in [
        ("[metrics.bus", "[Metrics.bus", ["my.toml:7: ", "`Metrics`"]),
        ("unit =", "Unit =", ["my.toml:9: ", "`unit`"]),
        ("32 * ", "32 x ", ["my.toml:8: ", "\n  32 x event(BUS_ACCESS)\n     ^"]),
        ("rate(bus_bytes", "rate(bus_byte", ["my.toml:3: ", "did you mean `bus_bytes`?"]),
        ("32 * ", "bytes_per_instruction * ", ["my.toml:8: ", "depends on itself"]),
        ("\"bytes\"", "\u{201c}bytes\u{201d}", ["my.toml:9: ", "quoted"]),
        ("formula = \"32 * event(BUS_ACCESS)\"", "", ["my.toml:7: ", "has no formula"]),
        ("metrics.bus_bytes", "metrics.bytes_per_instruction", ["my.toml:7: ", "duplicate"]),
        ("metrics.bus_bytes", "metrics.bus-bytes", ["my.toml:7: ", "cannot be a name"]),
        ("metrics.bus_bytes", "metrics.cycles", ["my.toml:7: ", "a built-in metric"]),
        ("\"memory\"", "\"ipc\"", ["my.toml:2: ", "`ipc` is a metric"]),
        ("0x19", "\"0x19\"", ["my.toml:14: ", "without quotes"]),
        ("= 0x19", "=\u{a0}0x19", ["my.toml:14: ", "no-break space"]),
        ("BUS_ACCESS =", "BUS.ACCESS =", ["my.toml:14: ", "needs quotes"]),
        ("BUS_ACCESS =", "l1d_cache =", ["my.toml:14: ", "already means event 0x4"]),
        ("# Memory traffic", "extends = \"zen3\"", ["my.toml:1: ", "remove `extends`"]),
        ("# Memory traffic", "sets.mine = [\"ipcc\"]", ["my.toml:1: ", "did you mean `ipc`?"]),
        ("# Memory traffic", "metrics.x = \"1\"", ["my.toml:1: ", "write [metrics.NAME]"]),
    ] {
        assert_says(refusal(CLEAN.replace(from, to)), &parts);
    }
}

#[test]
fn a_file_that_is_not_a_metrics_file_is_refused() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for bytes in [utf16(CLEAN), utf16(&format!("\u{feff}{CLEAN}")), b"# caf\xe9".to_vec()] {
        assert_says(refusal(bytes), &["my.toml: ", "save it as UTF-8"]);
    }
    assert_says(refusal(""), &["defines nothing"]);
    assert_says(refusal(format!("a = {}", "[".repeat(100_000))), &["my.toml:1: "]);
    assert_says(refusal("#".repeat((1 << 20) + 1)), &["larger than 1 MiB"]);
    let folder = tempfile::tempdir().unwrap();
    assert_says(catalogue("zen3").load_file(&folder.path().join("no.toml")).unwrap_err(), &["no.toml: cannot read"]);
}

#[test]
fn a_refused_file_leaves_nothing_behind() {
    let mut catalogue = catalogue("neoverse-v2");
    load(&mut catalogue, format!("{CLEAN}[metrics.ipc]\nformula = '1'")).unwrap_err();
    assert_eq!(load(&mut catalogue, CLEAN.replace("0x19", "0x60")).unwrap().len(), 2);
}
