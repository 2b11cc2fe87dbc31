//! Parses a JSON report, and checks what must hold for every report.

use std::ops::Deref;

use serde_json::Value;

const SUMS: [&str; 7] =
    ["cpu_ns", "wait_ns", "switches", "voluntary_switches", "involuntary_switches", "migrations", "page_faults"];
const COUNTERS: [&str; 2] = ["instructions", "cycles"];
/// Each with the metric that its samples add up to.
const HISTOGRAMS: [(&str, &str); 3] =
    [("slice_ns", "cpu_ns"), ("wait_ns", "wait_ns"), ("slice_instructions", "instructions")];

/// A report's JSON.
#[derive(Clone, Debug)]
pub struct Report(pub Value);

/// The JSON of a row, or of the total.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a>(pub &'a Value);

impl Deref for Report {
    type Target = Value;
    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Deref for Row<'_> {
    type Target = Value;
    fn deref(&self) -> &Value {
        self.0
    }
}

impl Report {
    /// Reads one line, and checks that no figure is missing without a reason and that the rows add up to the total exactly.
    #[track_caller]
    pub fn parse(line: &str) -> Self {
        let report = Self(serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")));
        // Tests take the absence of a key from these as a statement, so they must be there themselves.
        let estimates = report.rows().chain([report.total()]).map(|row| &row.0["estimated"]);
        assert!(estimates.chain([&report["unavailable"]]).all(Value::is_object), "no estimated or unavailable: {line}");
        for metric in SUMS.into_iter().chain(COUNTERS) {
            let [rows, total] = report.sums(metric, &format!("/metrics/{metric}"));
            let is_scaled = COUNTERS.contains(&metric) && report["total"]["estimated"].get(metric).is_some();
            assert!(rows == total || is_scaled, "the rows have {rows} {metric}, and the total {total}");
        }
        for (histogram, _) in HISTOGRAMS {
            for part in ["count", "sum"] {
                let [rows, total] = report.sums(histogram, &format!("/histograms/{histogram}/{part}"));
                assert_eq!(rows, total, "rows do not add up in the {part} of {histogram}");
            }
        }
        report
    }

    /// The rows' sum and the total of the figure `name`, which is at `path` in each.
    #[track_caller]
    fn sums(&self, name: &str, path: &str) -> [u64; 2] {
        let is_unavailable = self["unavailable"][name].is_string();
        let of = |row: Row| match row.pointer(path) {
            None | Some(Value::Null) if is_unavailable => 0,
            // A task may have run only while the counters were not to be had.
            Some(Value::Null) if COUNTERS.contains(&name) => 0,
            Some(value) if !is_unavailable => {
                value.as_u64().unwrap_or_else(|| panic!("{path} is {value} in {}", row.0))
            }
            Some(value) => panic!("{name} is said to be unavailable, and {path} is {value}"),
            None => panic!("no {path}, and no reason for that, in {}", row.0),
        };
        [self.rows().map(of).sum(), of(self.total())]
    }

    /// The total.
    pub fn total(&self) -> Row<'_> {
        Row(&self["total"])
    }

    /// The rows.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self["rows"].as_array().unwrap().iter().map(Row)
    }

    /// The one row that has this value under `key`.
    #[track_caller]
    pub fn row(&self, key: &str, value: impl Into<Value>) -> Row<'_> {
        let value = value.into();
        let found: Vec<_> = self.rows().filter(|row| row[key] == value).collect();
        let all = || self.rows().take(50).map(|row| row[key].to_string()).collect::<Vec<_>>();
        assert_eq!(found.len(), 1, "rows whose {key} is {value}, among {:?}", all());
        found[0]
    }

    /// The wall time that it covers.
    pub fn duration_ns(&self) -> f64 {
        self["duration_ns"].as_f64().unwrap()
    }
}

impl<'a> Row<'a> {
    /// A metric, which must have a value.
    #[track_caller]
    pub fn get(self, metric: &str) -> f64 {
        self["metrics"][metric].as_f64().unwrap_or_else(|| panic!("no {metric} in {}", self["metrics"]))
    }

    /// Whether a metric is null. Its key must be there.
    #[track_caller]
    pub fn has_null(self, metric: &str) -> bool {
        self["metrics"].get(metric).unwrap_or_else(|| panic!("no key {metric} in {}", self["metrics"])).is_null()
    }

    /// A histogram's `count`, `sum`, `max` or percentile.
    #[track_caller]
    pub fn statistic(self, histogram: &str, name: &str) -> f64 {
        self["histograms"][histogram][name].as_f64().unwrap_or_else(|| panic!("no {name} of {histogram} in {}", self.0))
    }

    /// A histogram's bins.
    pub fn bins(self, histogram: &str) -> &'a [Value] {
        self.0["histograms"][histogram]["bins"].as_array().unwrap()
    }

    /// Checks what holds of a row once its tasks have exited.
    #[track_caller]
    pub fn assert_histograms_agree(self) {
        for (histogram, metric) in HISTOGRAMS {
            if metric == "instructions" && self.has_null(metric) {
                continue;
            }
            // A wait that the kernel ran together with a sleep gives no sample, and the row says so.
            let has_untimed = metric == "wait_ns" && self["estimated"][metric]["how"] == "partial";
            let share = self["histograms"][histogram]["coverage"].as_f64().filter(|_| has_untimed).unwrap_or(1.0);
            let found = [(self.statistic(histogram, "count") / share).round(), self.statistic(histogram, "sum")];
            assert_eq!(
                found,
                [self.get("switches"), self.get(metric)],
                "count and sum of {histogram} of {}",
                self["name"]
            );
        }
    }
}
