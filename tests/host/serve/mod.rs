//! `slicestat serve`, with real scrapers and receivers of the tests' own on loopback.

mod config;
mod fleet;
mod flight;
mod flight_files;
mod http;
mod otlp;
mod prometheus;
mod recording;
mod scraper;
mod series;
mod windows;

use slicestat_tests::{Agent, Cgroup, Scrape, Workload, wait_until};

/// Three processes that share one CPU, and so wait for times both short and long.
fn contend(cgroup: &Cgroup, spin_ms: f64) {
    let steps = format!("{} pin 0 say repeat 3 [ fork [ repeat 100 [ spin {spin_ms} sleep 0.2 ] ] ]", cgroup.join());
    Workload::start(&steps).finish();
}

/// A scrape once the switches have stopped. A process's last one comes after its parent hears of its end.
fn settled(agent: &Agent) -> Scrape {
    let mut latest = agent.scrape();
    wait_until("the switches have stopped", || {
        let earlier = std::mem::replace(&mut latest, agent.scrape());
        earlier.get("scope_switches_total", "") == latest.get("scope_switches_total", "")
    });
    latest
}

/// The label that picks a cgroup's series.
fn of(cgroup: &Cgroup) -> String {
    format!("cgroup=\"{}\"", cgroup.path)
}
