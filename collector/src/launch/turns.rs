//! Decides which command runs next, and whether that run is measured.
//!
//! In each round every command runs once, in an order that is drawn anew. So drift, and any effect of following the other
//! command, fall on all alike.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// Without a given number of rounds, there are as many as fit in this time, within [`TIMED_ROUNDS`].
const TIME: Duration = Duration::from_secs(10);
const TIMED_ROUNDS: RangeInclusive<u32> = 10..=200;

#[derive(Clone, Copy)]
pub struct Turn {
    /// Its index.
    pub command: usize,
    pub is_warmup: bool,
    /// From 1, among the warm-up rounds or the measured ones.
    pub round: u32,
    /// How many of those there are, or are expected to be.
    pub rounds: u32,
    /// How long the rest of them will take, by the ones so far.
    pub left: Option<Duration>,
    pub is_last: bool,
}

pub struct Turns {
    commands: usize,
    warmups: u32,
    measured: Option<u32>,
    /// The round under way, when the first of its kind began, and the commands that have yet to run in it.
    current: Option<(Turn, Instant)>,
    waiting: Vec<usize>,
}

impl Turns {
    pub fn new(commands: usize, warmups: u32, measured: Option<u32>) -> Self {
        Self { commands, warmups, measured, current: None, waiting: Vec::new() }
    }

    /// Whether anything runs more than once.
    pub fn are_several(&self) -> bool {
        self.warmups > 0 || self.measured != Some(1)
    }

    fn next_round(&self) -> Option<(Turn, Instant)> {
        let (is_warmup, done, began) = match self.current {
            Some((turn, _)) if turn.is_warmup && turn.round == turn.rounds => (false, 0, Instant::now()),
            Some((turn, began)) => (turn.is_warmup, turn.round, began),
            None => (self.warmups > 0, 0, Instant::now()),
        };
        let each = began.elapsed().checked_div(done);
        let fitting = each.map_or(0, |each| TIME.div_duration_f64(each) as u32);
        let timed = fitting.clamp(*TIMED_ROUNDS.start(), *TIMED_ROUNDS.end());
        let rounds = if is_warmup { self.warmups } else { self.measured.unwrap_or(timed) };
        let left = each.map(|each| each * rounds.saturating_sub(done));
        (done < rounds)
            .then_some((Turn { command: 0, is_warmup, round: done + 1, rounds, left, is_last: false }, began))
    }
}

impl Iterator for Turns {
    type Item = Turn;

    fn next(&mut self) -> Option<Turn> {
        if self.waiting.is_empty() {
            self.current = Some(self.next_round()?);
            self.waiting.extend(0..self.commands);
            fastrand::shuffle(&mut self.waiting);
        }
        let ((turn, _), command) = self.current.zip(self.waiting.pop())?;
        let is_last = self.waiting.is_empty() && !turn.is_warmup && self.measured == Some(turn.round);
        Some(Turn { command, is_last, ..turn })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_round_has_every_command_once_in_either_order() {
        fastrand::seed(1);
        let turns = Vec::from_iter(Turns::new(2, 3, Some(100)));
        assert_eq!(turns.iter().take_while(|turn| turn.is_warmup).count(), 6);
        assert_eq!(turns.iter().position(|turn| turn.is_last), Some(205));
        assert!(turns.chunks(2).all(|round| round[0].command + round[1].command == 1));
        let first = turns.iter().step_by(2).filter(|turn| turn.command == 0).count();
        assert!((35..70).contains(&first), "{first}");
    }
}
