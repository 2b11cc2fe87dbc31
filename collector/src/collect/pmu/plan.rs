//! Packs the events that the metrics need into groups that fit the PMU.

use slicestat_common::counters::{MAX_GROUPS, SLOTS};

use crate::error::{Result, refuse};
use crate::model::{Event, EventCode, EventKind, Plan};

/// Stands in for another tool's event, to see whether a counter would be left for it.
const SPARE: EventCode = EventCode { kind: EventKind::Hardware, config: 1 };

/// Packs the units into groups, and also returns the events that fit nowhere. A unit is the events of one metric.
/// `fits` says whether a set of events can count at the same time.
///
/// Instructions and cycles are fixed (always counted) if every other event fits beside them. A unit is split only
/// if it fits no group. Pinned events take priority over those of other tools, so a group uses the last counter
/// only if a single unit needs it, and then some multiplexing interval leaves that counter free.
pub fn pack(units: &[Vec<Event>], mut fits: impl FnMut(&[EventCode]) -> bool) -> Result<(Plan, Vec<EventCode>)> {
    let mut fits = |parts: &[&[Event]], spare: bool| {
        let mut codes: Vec<_> = parts.iter().copied().flatten().map(|event| event.code).collect();
        let few_enough = codes.len() <= SLOTS;
        if spare && codes.iter().any(|code| code.kind != EventKind::Software) {
            codes.push(SPARE);
        }
        few_enough && fits(&codes)
    };
    let named = |name| units.iter().flatten().find(|event| event.name == name).cloned();
    let mut fixed: Vec<_> = ["instructions", "cycles"].into_iter().filter_map(named).collect();
    let others = without(&units.concat(), &fixed);
    if others.len() > (MAX_GROUPS - 1) * SLOTS {
        refuse!("{}", too_many());
    }
    let mut has_room = |event| fits(&[&fixed, std::slice::from_ref(event)], false);
    if !(others.iter().all(&mut has_room) && fits(&[&fixed], false)) {
        fixed.clear();
    }

    let mut pending: Vec<_> = units.iter().map(|unit| without(unit, &fixed)).filter(|unit| !unit.is_empty()).collect();
    pending.sort_by_key(Vec::len);
    let (mut groups, mut unplaced) = (Vec::<Vec<Event>>::new(), Vec::new());
    while let Some(unit) = pending.pop() {
        if groups.iter().any(|group| without(&unit, group).is_empty()) {
            continue;
        }
        if let Some(group) = groups.iter_mut().find(|group| fits(&[&fixed, group, &without(&unit, group)], true)) {
            group.extend(without(&unit, group));
        } else if fits(&[&fixed, &unit], false) {
            groups.push(unit);
        } else if let [event] = &unit[..] {
            unplaced.push(event.code);
        } else {
            pending.splice(..0, unit.into_iter().map(|event| vec![event]));
        }
    }
    if !groups.is_empty() && !groups.iter().any(|group| fits(&[&fixed, group], true)) {
        groups.push(Vec::new());
    }
    if groups.len() >= MAX_GROUPS {
        refuse!("{}", too_many());
    }
    Ok((Plan { fixed, groups }, unplaced))
}

fn too_many() -> String {
    format!(
        "these metrics need more than {} groups of counters on this machine; ask for fewer at a time",
        MAX_GROUPS - 1
    )
}

/// The distinct events that are not among `others`.
fn without(events: &[Event], others: &[Event]) -> Vec<Event> {
    let mut rest: Vec<Event> = Vec::new();
    for event in events {
        if !others.iter().chain(&rest).any(|other| other.code == event.code) {
            rest.push(event.clone());
        }
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Packs units such as "ab" on a PMU with `free` counters. "i" is instructions, and "c" cycles.
    fn packed(units: &[&str], free: usize) -> Result<(String, Vec<String>, usize)> {
        let event = |letter: char| Event {
            name: match letter {
                'i' => "instructions".into(),
                'c' => "cycles".into(),
                _ => letter.into(),
            },
            code: EventCode { kind: EventKind::Raw, config: letter.into() },
        };
        let units: Vec<Vec<_>> = units.iter().map(|unit| unit.chars().map(event).collect()).collect();
        let (plan, unplaced) = pack(&units, |codes| codes.len() <= free)?;
        let letters = |events: &Vec<Event>| events.iter().map(|event| event.code.config as u8 as char).collect();
        Ok((letters(&plan.fixed), plan.groups.iter().map(letters).collect(), unplaced.len()))
    }

    #[test]
    fn the_sides_of_a_ratio_share_a_group_and_a_counter_stays_free() {
        let (fixed, groups, _) = packed(&["ic", "ai", "ab", "de", "fg", "d"], 7).unwrap();
        assert_eq!((fixed.as_str(), groups), ("ic", vec!["fgde".to_owned(), "ab".into()]));
    }

    #[test]
    fn a_unit_that_needs_every_counter_is_followed_by_an_empty_group() {
        assert_eq!(packed(&["ic", "abdefc"], 7).unwrap().1, ["abdef", ""]);
    }

    #[test]
    fn a_unit_that_fits_no_group_is_split() {
        let (fixed, groups, unplaced) = packed(&["ic", "abd"], 4).unwrap();
        assert_eq!((fixed.as_str(), groups.len(), unplaced), ("ic", 3, 0));
    }

    #[test]
    fn instructions_and_cycles_are_multiplexed_only_when_there_is_no_room() {
        assert_eq!(packed(&["ic"], 2).unwrap(), ("ic".into(), vec![], 0));
        assert_eq!(packed(&["ic", "a"], 2).unwrap(), (String::new(), vec!["ic".into(), "a".into()], 0));
        assert_eq!(packed(&["ic"], 0).unwrap(), (String::new(), vec![], 2));
    }

    #[test]
    fn too_many_groups_are_refused() {
        let error = packed(&["ic", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"], 4).unwrap_err();
        assert!(error.to_string().contains("more than 15 groups"), "{error}");
    }
}
