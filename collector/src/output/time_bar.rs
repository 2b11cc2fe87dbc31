//! Draws the life of a row's threads as text: a stacked bar, and the main reasons for their sleep.

use super::human::percent;
use crate::model::IDLE_REASONS;
use crate::report::{State, TimeShares};

pub const HEADING: &str = "TIME";
pub const BAR_WIDTH: usize = 10;
/// The room for a bar and one reason, as in `stopped 100%`.
pub const LEAST_WIDTH: usize = BAR_WIDTH + 13;
/// A smaller share of the time is not named.
const LEAST_SHARE: f64 = 0.01;

/// What the cells of a bar stand for. They can be told apart without colour.
#[derive(Clone, Copy, PartialEq)]
pub enum Shade {
    Running,
    Runnable,
    Blocked,
    Asleep,
}

impl Shade {
    pub const ALL: [Self; 4] = [Self::Running, Self::Runnable, Self::Blocked, Self::Asleep];

    fn of(state: State) -> Self {
        match state {
            State::Running => Self::Running,
            State::Waiting | State::Taken => Self::Runnable,
            State::Asleep(reason) if IDLE_REASONS.contains(&reason) => Self::Asleep,
            State::Asleep(_) => Self::Blocked,
        }
    }

    pub fn cell(self) -> &'static str {
        ["█", "▒", "▪", "·"][self as usize]
    }

    fn meaning(self) -> &'static str {
        ["running", "runnable", "blocked (disk, kernel, stopped)", "asleep"][self as usize]
    }
}

/// The cells of each shade, which add up to [`BAR_WIDTH`].
pub fn bar(life: &TimeShares) -> [(Shade, String); Shade::ALL.len()] {
    let (mut share, mut drawn) = (0.0, 0);
    Shade::ALL.map(|shade| {
        share += life.shares().filter(|(state, _)| Shade::of(*state) == shade).map(|(_, share)| share).sum::<f64>();
        let end = ((share * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH);
        (shade, shade.cell().repeat(end - std::mem::replace(&mut drawn, end)))
    })
}

/// The largest reasons for sleep and for stolen time, each with its share of the bar, as far as they fit `width`. The
/// first is always given.
pub fn reasons(life: &TimeShares, width: usize) -> String {
    let is_named =
        |&(state, share): &(State, f64)| !matches!(state, State::Running | State::Waiting) && share >= LEAST_SHARE;
    let mut reasons: Vec<_> = life.shares().filter(is_named).collect();
    reasons.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mark = if life.estimated_ns > 0 { "~" } else { "" };
    let mut text = String::new();
    for (state, share) in reasons {
        let longer =
            format!("{text}{}{} {mark}{}", if text.is_empty() { "" } else { ", " }, state.name(), percent(share));
        if !text.is_empty() && longer.len() > width {
            break;
        }
        text = longer;
    }
    text
}

/// The bar and its reasons.
pub fn text(life: &TimeShares, width: usize) -> String {
    format!("{} {}", bar(life).map(|(_, cells)| cells).concat(), reasons(life, width.saturating_sub(BAR_WIDTH + 1)))
}

/// Says what the bars show.
pub fn legend() -> String {
    let shades = Shade::ALL.map(|shade| format!("{} {}", shade.cell(), shade.meaning())).join(", ");
    format!("TIME is the threads' whole life: {shades}.")
}

/// Says that idle threads are left out of the bars, if they are. `total` is the life of all rows together.
pub fn idle_note(total: &TimeShares) -> Option<String> {
    (total.idle_threads >= 0.5).then(|| "Idle threads are left out of the bar of a row that has other threads.".into())
}

#[cfg(test)]
mod tests {
    use slicestat_common::record::Sum;

    use super::*;
    use crate::model::{Field, OffCpu, Reason, Stats};

    #[test]
    fn a_bar_is_always_full_and_the_reasons_fit() {
        let mut stats = Stats::default();
        (stats.sums[Sum::CpuNs], stats.sums[Sum::WaitNs]) = (14, 14);
        for (reason, ns) in [(Reason::Disk, 24), (Reason::Futex, 45), (Reason::Timer, 3)] {
            stats.set(Field::OffCpu(OffCpu::Asleep(reason)), ns);
        }
        let life = TimeShares::of(&stats, 100).unwrap();
        assert_eq!(bar(&life).map(|(_, cells)| cells).concat(), "█▒▒▪▪·····");
        assert_eq!(
            [0, 19, 99].map(|width| reasons(&life, width)),
            ["futex 45%", "futex 45%, disk 24%", "futex 45%, disk 24%, timer 3%"]
        );
    }
}
