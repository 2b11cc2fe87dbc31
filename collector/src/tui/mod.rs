//! The view of `top`, live or of a recording. It takes intervals and key presses, and draws frames. Nothing here measures.

mod detail;
mod draw;
mod explanation;
mod feed;
mod help;
mod keys;
mod layout;
mod replay;
mod rows;
mod run;
pub mod screen;
mod snapshot;
mod text;
mod tree;

use self::replay::Position;
pub use self::replay::replay;
use self::rows::{Query, Subject, ViewRow};
pub use self::run::run;
use self::snapshot::Snapshot;
use crate::model::{By, Interval, TaskIdentity};
use crate::output::columns::{MetricColumn, columns};
use crate::output::table::Extras;
use crate::report::{Reporter, join_forks};

/// In the order of their keys.
const VIEWS: [(By, &str); 6] = [
    (By::Thread, "threads"),
    (By::Process, "processes"),
    (By::Cgroup, "cgroups"),
    (By::Cpu, "CPUs"),
    (By::Name, "names"),
    (By::ThreadName, "pools"),
];

pub struct Top {
    reporter: Reporter,
    extras: Extras,
    /// The reporter's setup says no, since delays are attributed only for the row whose detail pane is open.
    has_delays: bool,
    /// None if the view is live.
    position: Option<Position>,
    shown: Option<Snapshot>,
    /// The latest snapshot, if a pause keeps it off the screen.
    held: Option<Snapshot>,
    is_paused: bool,
    by: By,
    /// The name of a metric.
    sort: String,
    is_reversed: bool,
    filter: String,
    /// The row that the cursor stays on. If None, the cursor is on the first row.
    selected: Option<(Subject, TaskIdentity)>,
    has_detail: bool,
    mode: Mode,
    /// The first row on screen, and how many there is room for.
    scroll: usize,
    page: usize,
}

/// What keys mean.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Table,
    Filter,
    /// A time in the recording is being typed.
    GoTo,
    /// The help page, scrolled to this line.
    Help(usize),
    /// The page of `--explain`, likewise.
    Explanation(usize),
}

impl Top {
    pub fn new(mut reporter: Reporter, extras: Extras, by: By, sort: String) -> Self {
        Self {
            has_delays: std::mem::take(&mut reporter.setup.delays),
            reporter,
            extras,
            position: None,
            shown: None,
            held: None,
            is_paused: false,
            by,
            sort,
            is_reversed: false,
            filter: String::new(),
            selected: None,
            has_detail: false,
            mode: Mode::Table,
            scroll: 0,
            page: 1,
        }
    }

    /// Takes the next interval, and the threads that outlived it, which a recording does not list.
    pub fn take(&mut self, mut interval: Interval, living: Option<&[TaskIdentity]>) {
        join_forks(&mut interval);
        let next = Snapshot::new(&self.reporter, interval, living, self.held.as_ref().or(self.shown.as_ref()));
        *(if self.is_paused && self.shown.is_some() { &mut self.held } else { &mut self.shown }) = Some(next);
    }

    /// The columns of this view, and which of them it is sorted by.
    fn columns<'a>(&'a self, snapshot: &'a Snapshot) -> (Vec<MetricColumn<'a>>, usize) {
        let columns = columns(&snapshot.report, &self.extras, self.by);
        let sorted = columns.iter().position(|column| column.metric.name == self.sort).unwrap_or(0);
        (columns, sorted)
    }

    /// Why a recording has no rows for this view.
    fn lack(&self, Snapshot { interval, .. }: &Snapshot) -> Option<&'static str> {
        if self.by == By::Cpu {
            (!self.reporter.setup.per_cpu).then_some("The recording has no figures by CPU for these tasks.")
        } else {
            (self.by.granularity() < interval.granularity).then_some("The recording does not tell these apart.")
        }
    }

    /// The rows of this view, and which of them the cursor is on.
    fn rows<'a>(&self, snapshot: &'a Snapshot) -> (Vec<ViewRow<'a>>, usize) {
        if self.lack(snapshot).is_some() {
            return (Vec::new(), 0);
        }
        let (columns, sorted) = self.columns(snapshot);
        let rank = |stats: &_| {
            let value = self.reporter.value_of(columns.get(sorted)?.metric, &snapshot.interval, stats, self.by)?;
            Some(if self.is_reversed { -value.as_f64() } else { value.as_f64() })
        };
        let query =
            Query { by: self.by, rank: &rank, filter: self.filter.to_lowercase(), kept: self.selected.as_ref() };
        let rows = query.rows(snapshot);
        let cursor =
            self.selected.as_ref().and_then(|(subject, _)| rows.iter().position(|row| row.subject == *subject));
        (rows, cursor.unwrap_or(0))
    }
}
