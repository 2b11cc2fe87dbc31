//! One workload, measured in every mode at once. Each quantity that `slicestat list` names must agree with the plain
//! `watch`, or be marked, or be unavailable with a reason.

use serde_json::Value;
use slicestat_tests::{Agent, CpuLimit, Report, Row, Sandbox, Scrape, Watch, Workload, outcome, slicestat};

/// Two modes may differ by this share, plus [`Quantity::slack`].
const BOUND: f64 = 0.01;

/// A figure that the table of quantities declares: a metric, or the count or the sum of a histogram.
struct Quantity {
    name: String,
    /// `count` or `sum`, for a histogram.
    part: Option<&'static str>,
    entry: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reading {
    Unmarked(f64),
    Marked(f64),
    Unavailable,
    /// No value, and no reason.
    Missing,
}

impl Quantity {
    fn all() -> Vec<Self> {
        let list: Value = serde_json::from_str(&outcome(&mut slicestat("list --format json")).stdout).unwrap();
        let new =
            |entry: &Value, part| Self { name: entry["name"].as_str().unwrap().into(), part, entry: entry.clone() };
        let metrics = list["metrics"].as_array().unwrap().iter().filter(|entry| entry["quantity"].is_object());
        // Each collector has its own wall time.
        let metrics = metrics.filter(|entry| entry["name"] != "duration_ns").map(|entry| new(entry, None));
        let histograms = list["histograms"].as_array().unwrap().iter();
        metrics.chain(histograms.flat_map(|entry| ["count", "sum"].map(|part| new(entry, Some(part))))).collect()
    }

    fn is_time(&self) -> bool {
        self.entry["unit"] == "ns" && self.part != Some("count")
    }

    fn is_of_sleep_set(&self) -> bool {
        self.entry["quantity"]["needs"] == "sleep_reasons"
    }

    /// One process waits for input from before the collectors start, each at its own time.
    fn depends_on_start(&self) -> bool {
        self.is_time() && ["sleep_ns", "sleep_stream_ns", "lifetime_ns"].contains(&self.name.as_str())
    }

    /// The collectors' programs run one after another, so each sees an exec or a move at its own moment. If a
    /// runtime loses its CPU between two of them, only some count that time in its pause.
    fn slack(&self, plain: &Report) -> f64 {
        let runtime = plain.row("name", "collects");
        let lost_ns = ["wait_ns", "steal_ns", "irq_ns"].iter().filter_map(|name| runtime["metrics"][name].as_f64());
        match self.is_time() {
            true if self.entry["quantity"]["needs"] == "gc" => 1e6 + lost_ns.sum::<f64>(),
            true => 1e6,
            false => 2.0,
        }
    }

    /// What can go to the row on the other side of an exec: a timer tick or a wait that falls between two collectors'
    /// programs, and the latest wait if the exec falls between two windows. A tick brings a task's times up to date, so
    /// it moves all that the task has run since the one before, and all that was stolen from it, which has no bound.
    fn slack_between_rows(&self, plain: &Report, row: Row) -> f64 {
        const LONGEST_TICK_NS: f64 = 10e6;
        let longest_wait_ns = plain.total().statistic("wait_ns", "max");
        let programs = Vec::from_iter(plain.rows().filter(|it| it["pid"] == row["pid"]));
        let stolen = programs.iter().filter_map(|it| it["metrics"]["steal_ns"].as_f64());
        let stolen_ns = if programs.len() > 1 { stolen.sum() } else { 0.0 };
        match self.name.as_str() {
            _ if !self.is_time() => 0.0,
            "cpu_ns" | "slice_ns" | "user_ns" | "system_ns" | "irq_ns" => LONGEST_TICK_NS,
            "steal_ns" => LONGEST_TICK_NS + stolen_ns,
            "wait_ns" => longest_wait_ns,
            "lifetime_ns" => LONGEST_TICK_NS + stolen_ns + longest_wait_ns,
            _ => 0.0,
        }
    }

    fn in_report(&self, report: &Report, row: Row) -> Reading {
        let (name, histogram) = (&self.name, &row["histograms"][&self.name]);
        let (value, is_marked) = match self.part {
            None => (&row["metrics"][name], row["estimated"][name].is_object()),
            Some(part) => (&histogram[part], histogram["coverage"].is_number()),
        };
        let has_reason = report["unavailable"][name].is_string() || row["unavailable"][name].is_string();
        Reading::new(value.as_f64(), is_marked, has_reason)
    }

    fn in_scrape(&self, scrape: &Scrape) -> Reading {
        let (quantity, name) = (&self.entry["quantity"], &self.name);
        let unit = [("ns", "_seconds"), ("bytes", "_bytes")].iter().find(|(unit, _)| self.entry["unit"] == *unit);
        let stem = format!("{}{}", quantity["export"].as_str().unwrap(), unit.map_or("", |(_, suffix)| suffix));
        let value = match self.part {
            Some(part) => scrape.values(&format!("{stem}_{part}"), "").into_iter().reduce(|a, b| a + b),
            None if quantity["aggregation"] == "sum" => {
                let reason = name.strip_prefix("sleep_").and_then(|rest| rest.strip_suffix("_ns"));
                let label = reason.map(|reason| format!("reason=\"{reason}\"")).unwrap_or_default();
                scrape.values(&format!("scope_{stem}_total"), &label).into_iter().reduce(|a, b| a + b)
            }
            None => scrape.values(&stem, "").into_iter().reduce(f64::max),
        };
        let has =
            |family, label| scrape.values(family, &format!("{label}=\"{name}\"")).iter().any(|&value| value > 0.0);
        let is_marked = match self.part {
            Some(_) => has("agent_unsampled_switches_total", "histogram"),
            None if self.is_of_sleep_set() => scrape.values("agent_unmeasured_sleep_seconds_total", "") > vec![0.0],
            None => has("agent_unmeasured_cpu_seconds_total", "metric") || has("agent_partial_info", "metric"),
        };
        let value = value.map(|value| if self.is_time() { 1e9 * value } else { value });
        Reading::new(value, is_marked, has("agent_unavailable_info", "metric"))
    }

    /// Describes how `found` fails to be true to `plain`, if it does. Only a mode that sheds load may be further off
    /// for having a mark.
    fn fault(&self, mode: &str, plain: Reading, found: Reading, slack: f64) -> Option<String> {
        use Reading::{Marked, Unavailable, Unmarked};
        let is_true = match (plain, found) {
            (Marked(_) | Unmarked(_), Marked(_) | Unavailable) if mode.contains("windows") => true,
            (_, Unavailable) if self.is_of_sleep_set() && mode.starts_with("-C") => true,
            (Marked(plain) | Unmarked(plain), Marked(found) | Unmarked(found)) => {
                (found - plain).abs() <= BOUND * plain + slack
            }
            _ => plain == Unavailable && found == Unavailable,
        };
        (!is_true)
            .then(|| format!("{mode}: {} {} is {found:?}, and plainly {plain:?}", self.name, self.part.unwrap_or("")))
    }
}

impl Reading {
    fn new(value: Option<f64>, is_marked: bool, has_reason: bool) -> Self {
        match value {
            Some(value) if is_marked => Self::Marked(value),
            Some(value) => Self::Unmarked(value),
            None if has_reason => Self::Unavailable,
            None => Self::Missing,
        }
    }
}

/// Spins, sleeps, contends, faults, migrates, writes, execs and collects garbage, under a CPU limit.
fn stage(limit: &CpuLimit, sandbox: &Sandbox, collector: Workload) {
    let writer = "fork [ spin 30 exec dd if=/dev/zero of=@/file bs=4k count=300 oflag=dsync status=none ]";
    let mover = "fork [ name mover hold 30 repeat 100 [ pin 0 spin 2 touch 20 pin 1 sleep 5 ] ]";
    let hog = "fork [ name hog spin 400 exec workload name heir spin 100 ]";
    let steps = format!("{} pin 0 say {writer} {mover} {hog}", limit.join());
    Workload::start(&sandbox.expand(&steps)).finish();
    collector.finish();
}

#[test]
fn every_quantity_is_true_in_every_mode() {
    let (quantities, limit) = (Quantity::all(), CpuLimit::create(30).favoured());
    let sandbox = Sandbox::prepare("cp $(which collects) .");
    let collector = Workload::spawn(&mut sandbox.command("@/collects 200"));
    limit.admit(collector.pid());
    collector.wait_until_still();

    let metrics: Vec<_> = quantities.iter().filter(|it| it.part.is_none()).map(|it| it.name.as_str()).collect();
    // With every mode at once, counters would run out.
    let options = |mode| {
        sandbox.expand(&format!("--cgroup {} --counters off -m {} {mode}", limit.cgroup.path, metrics.join(",")))
    };
    let every_cpu = format!("-C {}", std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap().trim());
    let began = std::time::Instant::now();
    let plain = Watch::start(&options(""));
    let watches = ["--record @/watch", &every_cpu, "--by cpu"].map(|mode| (mode, Watch::start(&options(mode))));
    let agents = ["--budget off --record-dir @/full", "--duty 50ms/250ms --record-dir @/windows"];
    let agents = agents.map(|mode| (mode, Agent::start(&options(mode))));
    let starting_ns = began.elapsed().as_nanos() as f64;
    stage(&limit, &sandbox, collector);

    let plain = plain.stop();
    let scrapes = agents.map(|(mode, agent)| (mode, agent.scrape(), agent.stop()));
    let mut reports = Vec::from(watches.map(|(mode, watch)| (mode, watch.stop())));
    let replay =
        |path| Report::parse(&outcome(&mut sandbox.command(&format!("slicestat report {path} --format json"))).stdout);
    reports.extend(["@/watch", "@/full", "@/windows"].map(|path| (path, replay(path))));

    let mut faults = Vec::new();
    for quantity in &quantities {
        let truth = quantity.in_report(&plain, plain.total());
        let in_scrapes = scrapes.iter().map(|(mode, scrape, _)| (*mode, quantity.in_scrape(scrape)));
        for (mode, found) in
            reports.iter().map(|(mode, it)| (*mode, quantity.in_report(it, it.total()))).chain(in_scrapes)
        {
            let slack = if quantity.depends_on_start() { starting_ns } else { quantity.slack(&plain) };
            faults.extend(quantity.fault(mode, truth, found, slack));
        }
        for (mode, report) in reports.iter().filter(|(_, report)| report["by"] == "process") {
            for row in plain.rows().filter(|row| row["name"] != "collects" || !quantity.depends_on_start()) {
                let truth @ (Reading::Marked(_) | Reading::Unmarked(_)) = quantity.in_report(&plain, row) else {
                    continue;
                };
                let slack = quantity.slack(&plain) + quantity.slack_between_rows(&plain, row);
                let same = report.rows().find(|it| it["pid"] == row["pid"] && it["name"] == row["name"]);
                let found = same.map_or(Reading::Missing, |same| quantity.in_report(report, same));
                faults.extend(quantity.fault(&format!("{mode}, {}", row["name"]), truth, found, slack));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    for name in ["wait_ns", "throttled_ns", "migrations", "final_rss_bytes", "io_wait_ns", "gc_count"] {
        assert!(plain.total().get(name) > 0.0, "the workload has no {name}");
    }
    assert!(scrapes[1].1.get("agent_unsampled_switches_total", "slice_ns") > 100.0, "no load was shed");
}
