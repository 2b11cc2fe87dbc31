//! Decides how much of a recording's explanation its reports can show.

use std::time::Duration;

use crate::model::{Explanation, Interval, Setup};

const OF_OTHERS: &str = "it knows threads only by name, so it cannot be cut to a part of what was recorded; \
    report without -p, --cgroup, --pod and -C, or record that part alone with --explain";

/// What is known of one recorded interval, besides its contents.
#[derive(Clone, Copy)]
pub struct Provenance {
    /// Whether it was recorded with `--explain`.
    pub is_explained: bool,
    /// Whether narrowing took some work out of it.
    pub is_narrowed: bool,
    /// Whether it ends a run that is reported whole.
    pub ends_whole_run: bool,
}

#[derive(Default)]
pub struct Explanations {
    explained: Duration,
    unexplained: Duration,
    /// Whether some explanation was also about work that the reports leave out. No later report then has one.
    is_withheld: bool,
    has_dropped_path: bool,
}

impl Explanations {
    /// Takes from the next interval what would be untrue in a report, and makes `setup` say whether reports explain. That
    /// can change, since files that were joined need not all have been made with `--explain`.
    pub fn admit(&mut self, interval: &mut Interval, provenance: Provenance, setup: &mut Setup) {
        let time = if provenance.is_explained { &mut self.explained } else { &mut self.unexplained };
        *time = time.saturating_add(Duration::from_nanos(interval.duration_ns));
        self.is_withheld |= provenance.is_explained && provenance.is_narrowed;
        if self.is_withheld {
            (interval.explanation, setup.explains) = (Explanation::default(), false);
            setup.unavailable.insert("explanation".into(), OF_OTHERS.into());
        } else {
            setup.explains |= provenance.is_explained;
        }
        // The paths of some runs could add up to the time of parts of others.
        if !provenance.ends_whole_run {
            self.has_dropped_path |= !std::mem::take(&mut interval.explanation.critical_path).is_empty();
        }
    }

    /// What the last report should say.
    pub fn notes(&self) -> Vec<String> {
        let is_partial = !self.explained.is_zero() && !self.unexplained.is_zero();
        let [explained_s, unexplained_s] = [self.explained, self.unexplained].map(|time| time.as_secs_f64());
        let notes = [
            is_partial.then(|| {
                format!(
                    "{explained_s:.1} s were recorded with --explain, and {unexplained_s:.1} s without. The explanation \
                     covers only the former."
                )
            }),
            self.has_dropped_path.then(|| {
                "There is no critical path: that takes one report of whole runs, without -i, --from and --to.".into()
            }),
        ];
        notes.into_iter().flatten().filter(|_| !self.is_withheld).collect()
    }
}
