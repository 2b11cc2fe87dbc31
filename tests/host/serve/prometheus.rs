use std::fs::File;
use std::process::{Child, Command};

use serde_json::Value;
use slicestat_tests::{Agent, Cgroup, Response, Watch, Workload, outcome, wait_until};
use tempfile::TempDir;

use super::{contend, of, settled};

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/prometheus");

struct Prometheus {
    child: Child,
    address: String,
    _folder: TempDir,
}

impl Prometheus {
    fn start(agents: &[Agent], options: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let targets: Vec<_> = agents.iter().map(|agent| &agent.address).collect();
        let config = serde_json::json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{RULES}/rules.yml")],
            "scrape_configs": [{"job_name": "slicestat", "static_configs": [{"targets": targets}]}],
        });
        std::fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        let log = folder.path().join("log");
        let child = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"])
            .args(options)
            .current_dir(&folder)
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let mut prometheus = Self { child, address: String::new(), _folder: folder };
        let said = || std::fs::read_to_string(&log).unwrap();
        wait_until("Prometheus is ready", || said().contains("Server is ready") && said().contains("\"Listening on\""));
        let said = said();
        prometheus.address = said.split("\"Listening on\" address=").nth(1).unwrap().lines().next().unwrap().into();
        prometheus
    }

    #[track_caller]
    fn query(&self, expression: &str) -> Vec<f64> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let response = Response::get(&self.address, &format!("/api/v1/query?query={encoded}"), "");
        let answer: Value = serde_json::from_slice(&response.body).unwrap();
        assert_eq!(answer["status"], "success", "{expression}: {answer}");
        let results = answer["data"]["result"].as_array().unwrap();
        results.iter().map(|result| result["value"][1].as_str().unwrap().parse().unwrap()).collect()
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn promtool_accepts_the_metrics_whatever_the_names() {
    let cgroup = Cgroup::create();
    let odd = cgroup.child("a\"b\\c{é}");
    for by in ["cgroup", "process", "thread", "cpu"] {
        let agent = Agent::start(&format!("--cgroup {} --by {by} --delays -m cache,wait_ns.p99,gc", cgroup.path));
        Workload::start(&format!("{} name 0x220a5cff say spin 5", odd.join())).finish();
        let (scrape, file) = (agent.scrape(), tempfile::NamedTempFile::new().unwrap());
        let escaped = [("cgroup", r#"a\"b\\c{é}""#), ("thread", r#"thread="\"\n\\\\xff""#)];
        assert!(escaped.iter().all(|(rows, label)| *rows != by || scrape.text.contains(label)), "{}", scrape.text);
        std::fs::write(&file, scrape.text).unwrap();
        let checked = outcome(Command::new("promtool").args(["check", "metrics"]).stdin(file.reopen().unwrap()));
        assert!(checked.status == 0 && checked.stdout.is_empty() && checked.stderr.is_empty(), "{by}: {checked:?}");
    }
}

#[test]
fn the_rules_pass_their_tests() {
    for arguments in ["check rules --lint-fatal rules.yml", "test rules rules.test.yml"] {
        let ended = outcome(Command::new("promtool").args(arguments.split(' ')).current_dir(RULES));
        assert_eq!(ended.status, 0, "{}{}", ended.stdout, ended.stderr);
    }
}

#[test]
fn prometheus_gives_our_p99_across_two_agents_and_runs_the_dashboard() {
    let fleet = Cgroup::create();
    let hosts = ["a", "b"].map(|name| fleet.child(name));
    let start = |host: &Cgroup| Agent::start(&format!("--cgroup {} --budget 100% --delays", host.path));
    let agents = hosts.each_ref().map(start);
    let native = Prometheus::start(&agents, &["--enable-feature=native-histograms"]);
    let classic = Prometheus::start(&agents, &[]);
    let watch = Watch::start(&format!("--cgroup {} --by cgroup", fleet.path));
    contend(&hosts[0], 0.1);
    contend(&hosts[1], 2.0);
    settled(&agents[1]);
    let report = watch.stop();

    let switches = report.total().get("switches");
    for prometheus in [&native, &classic] {
        wait_until("all is scraped", || prometheus.query("sum(slicestat_switches_total)") == [switches]);
    }
    for (ours, family) in [("wait_ns", "wait_duration_seconds"), ("slice_ns", "slice_duration_seconds")] {
        let own = |name| report.total().statistic(ours, name);
        let of_fleet = |function: &str| native.query(&format!("{function} sum(slicestat_{family}))"))[0];
        assert_eq!(of_fleet("histogram_count("), own("count"));
        assert_eq!((1e9 * of_fleet("histogram_sum(")).round(), own("sum"));
        let bins_apart = 4.0 * (1e9 * of_fleet("histogram_quantile(0.99,") / own("p99")).log2();
        assert!(bins_apart.abs() <= 0.5, "{ours}: the p99s are {bins_apart} bins apart");

        let below = report.total().bins(ours).iter().filter(|bin| bin["hi"].as_u64().unwrap() <= 1 << 20);
        let below: f64 = below.map(|bin| bin["count"].as_f64().unwrap()).sum();
        assert_eq!(classic.query(&format!("sum(slicestat_{family}_bucket{{le='0.001048576'}})")), [below]);
    }

    let _busy =
        hosts.each_ref().map(|host| Workload::start(&format!("{} say repeat 100000 [ spin 1 sleep 5 ]", host.join())));
    let has_counters = agents[0].scrape().values("agent_unavailable_info", "metric=\"ipc\"").is_empty();
    for prometheus in [&native, &classic] {
        for query in dashboard_queries().into_iter().chain(recorded_series()) {
            let may_be_empty = if has_counters { "unavailable" } else { "instructions" };
            let has_result = || prometheus.query(&query).iter().any(|value| value.is_finite());
            wait_until(&query, || has_result() || query.contains(may_be_empty));
        }
        assert_eq!(prometheus.query("min(up)"), [1.0]);
    }
}

/// The truth is how long each slice was told to spin. The eight lengths are spread evenly over the width of a bin.
#[test]
fn a_native_percentile_is_within_half_a_bin_of_the_truth_and_has_no_bias() {
    /// A slice also has its wake-up and its sleep, and the bucket at a bin's middle has a width.
    const SLACK_BINS: f64 = 0.1;
    let top = Cgroup::create();
    let agents = [Agent::start(&format!("--cgroup {} --budget off --counters off", top.path))];
    let prometheus = Prometheus::start(&agents, &["--enable-feature=native-histograms"]);
    let lengths_ms = (0..8).map(|step| 8.0 * 2f64.powf(f64::from(step) / 32.0));
    let cgroups: Vec<_> = lengths_ms.map(|ms| (ms, top.child(&format!("{ms:.3}")))).collect();
    for (ms, cgroup) in &cgroups {
        Workload::start(&format!("realtime {} say repeat 12 [ sleep 2 spin {ms} ]", cgroup.join())).finish();
    }
    let switches = settled(&agents[0]).get("scope_switches_total", "");
    wait_until("all is scraped", || prometheus.query("sum(slicestat_switches_total)") == [switches]);
    for share in [0.5, 0.7] {
        let error_bins = |(ms, cgroup): &(f64, Cgroup)| {
            let query = format!("histogram_quantile({share}, slicestat_slice_duration_seconds{{{}}})", of(cgroup));
            4.0 * (1e3 * prometheus.query(&query)[0] / ms).log2()
        };
        let errors: Vec<_> = cgroups.iter().map(error_bins).collect();
        let mean = errors.iter().sum::<f64>() / errors.len() as f64;
        println!("at {share}, the errors in bins are {errors:.2?}, with a mean of {mean:.2}");
        assert!(errors.iter().all(|error| error.abs() <= 0.5 + SLACK_BINS) && mean.abs() < 0.15, "{errors:?}");
    }
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(include_str!("../../../deploy/grafana/slicestat.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().filter_map(|panel| panel["targets"].as_array());
    let fill = |expression: &str| {
        let variables = [("$__rate_interval", "1m"), ("$instance", ".*"), ("$namespace", ".*")];
        variables.iter().fold(expression.to_owned(), |expression, (name, value)| expression.replace(name, value))
    };
    let queries: Vec<_> = targets.flatten().map(|target| fill(target["expr"].as_str().unwrap())).collect();
    assert!(queries.len() > 10);
    queries
}

fn recorded_series() -> Vec<String> {
    let rules = include_str!("../../../deploy/prometheus/rules.yml");
    let names = rules.lines().filter_map(|line| line.trim().strip_prefix("- record: "));
    let names: Vec<_> = names.map(str::to_owned).collect();
    assert!(!names.is_empty());
    names
}
