//! Draws the steps of a critical path in order, as one strip.

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};

use super::chart::{legend, share, tip};
use super::states::class;
use crate::model::ThreadState;
use crate::output::explanation::who;
use crate::output::human::{duration, percent, printable};
use crate::report::StepRow;

/// Narrower steps that follow each other share a column, whose height is divided among their states.
const LEAST_SHARE: f64 = 0.004;
/// A narrower step has no room for its name.
const LEAST_NAMED_SHARE: f64 = 0.04;

pub fn draw(steps: &[StepRow], whole_ns: u64) -> Markup {
    let part = |time_ns: u64| time_ns as f64 / whole_ns as f64;
    let mut column_ns = 0u64;
    let shares_column = |step: &StepRow, next: &StepRow| {
        column_ns = column_ns.saturating_add(step.time_ns);
        let has_room = part(column_ns.max(next.time_ns)) < LEAST_SHARE;
        column_ns = if has_room { column_ns } else { 0 };
        has_room
    };
    let states = IndexSet::<_>::from_iter(steps.iter().map(|step| step.state));
    let keys = Vec::from_iter(states.iter().map(|&state| (class(state).to_owned(), state.name().to_owned())));
    html! {
        svg.steps role="img" aria-label="The steps of the critical path, in order" {
            @for column in steps.chunk_by(shares_column) {
                @let (first, time_ns) = (&column[0], sum_ns(column.iter()));
                @let shares = state_shares(column, &states);
                svg x=(share(part(first.start_ns))) width=(share(part(time_ns)))
                    data-tip=(column_tip(column, &shares)) {
                    @for (index, (&state, &height)) in shares.iter().enumerate() {
                        @let top = shares.values().take(index).fold(0.0, |top, height| top + height);
                        rect class=(class(state)) y=(share(top)) width="100%" height=(share(height)) {}
                    }
                    @if part(time_ns) >= LEAST_NAMED_SHARE { text x="6" y="50%" { (printable(&first.group.name)) } }
                }
            }
        }
        (legend(&keys))
    }
}

fn sum_ns<'a>(steps: impl Iterator<Item = &'a StepRow>) -> u64 {
    steps.map(|step| step.time_ns).fold(0, u64::saturating_add)
}

fn state_shares(column: &[StepRow], states: &IndexSet<ThreadState>) -> IndexMap<ThreadState, f64> {
    let whole_ns = sum_ns(column.iter()).max(1) as f64;
    let share = |state| sum_ns(column.iter().filter(|step| step.state == state)) as f64 / whole_ns;
    states.iter().map(|&state| (state, share(state))).filter(|(_, share)| *share > 0.0).collect()
}

fn column_tip(column: &[StepRow], shares: &IndexMap<ThreadState, f64>) -> String {
    let (time, start) = (duration(sum_ns(column.iter()) as f64), duration(column[0].start_ns as f64));
    let [step] = column else {
        let states = shares.iter().map(|(state, share)| format!("{} {}", state.name(), percent(*share)));
        return tip(&Vec::from_iter([format!("Short steps for {time}, from {start}")].into_iter().chain(states)));
    };
    let pid = step.pid.map(|pid| format!(", pid {pid}")).unwrap_or_default();
    let when = if step.folded { "in short steps, summed".into() } else { format!("from {start}") };
    tip(&[who(&step.group) + &pid, format!("{} for {time}, {when}", step.state.phrase())])
}
