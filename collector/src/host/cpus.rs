//! Parses lists of CPUs, in the form that sysfs and users write.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

/// The most CPUs that the kernel supports.
const MAX_CPUS: u32 = 8192;

/// Parses a list such as `0-3,8`. Returns `None` if it is malformed.
pub fn parse(list: &str) -> Option<BTreeSet<u32>> {
    let mut cpus = BTreeSet::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        cpus.extend((first <= last && last < MAX_CPUS).then_some(first..=last)?);
    }
    Some(cpus)
}

pub fn online() -> Result<BTreeSet<u32>> {
    read("online")
}

/// The CPUs that per-CPU maps have a value for, in the order of those values.
pub fn possible() -> Result<BTreeSet<u32>> {
    read("possible")
}

fn read(which: &str) -> Result<BTreeSet<u32>> {
    let path = format!("/sys/devices/system/cpu/{which}");
    let list = std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}; is sysfs mounted?"))?;
    parse(&list).with_context(|| format!("{path} is not a list of CPUs"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_have_ranges_and_gaps() {
        assert_eq!(super::parse("0-2,64, 127\n"), Some([0, 1, 2, 64, 127].into()));
        assert_eq!(["", "3-1", "1,", "a", "0-4000000000"].map(super::parse), [const { None }; 5]);
    }
}
