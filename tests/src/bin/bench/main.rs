//! slicestat's cost, beside its peers in one run. `cargo xtask bench [NAME...]` runs it as root.

mod analysis;
mod budget;
mod causes;
mod collect;
mod compare;
mod diff;
mod growth;
mod instructions;
mod measure;
mod memory;
mod peers;
mod recorder;
mod recording;
mod roots;
mod serve;
mod slowdown;
mod snapshot;
mod soak;
mod startup;
mod switch;
mod top;

/// Each benchmark's name, what it shows, and its code.
const BENCHMARKS: &[(&str, &str, fn())] = &[
    ("switch", "BPF time per context switch", switch::run),
    ("dequeue", "What keeping sleeps out of the wait time adds to that", switch::delayed_dequeue),
    ("instructions", "Instructions added to a context switch", instructions::run),
    ("slowdown", "Slowdown of whole workloads", slowdown::run),
    ("snapshot", "The time and memory of a snapshot", snapshot::run),
    ("analysis", "The CPU time of explaining a trace", analysis::run),
    ("startup", "Measuring a command that does nothing", startup::run),
    ("hyperfine", "The mean of a short command, beside hyperfine's", startup::beside_hyperfine),
    ("collect", "The library's collect() for one thread", collect::run),
    ("budget", "The agent on its budget, under the heaviest switching", budget::run),
    ("recorder", "Stalls that the flight recorder catches, and its cost", recorder::run),
    ("soak", "Ten minutes of the agent under stress; it runs only by name", soak::run),
    ("serve", "The agent with 1,000 threads in 100 cgroups", serve::steady),
    ("churn", "The agent as cgroups and processes come and go", serve::churn),
    ("sizing", "The memory and CPU time that the agent's container is charged", serve::sizing),
    ("memory", "Resident memory as 200,000 short processes come and go", memory::run),
    ("growth", "Resident memory over the length of a watch --explain", growth::run),
    ("top", "The CPU time of top", top::run),
    ("causes", "Staged bottlenecks that get the right cause", causes::run),
    ("alarms", "Undisturbed runs that raise no alarm", causes::run_undisturbed),
    ("roots", "Staged stalls that --explain follows to the right root", roots::run),
    ("recording", "The size of a long recording, and the cost of its report", recording::run),
    ("diff", "False alarms of diff", diff::run),
    ("compare", "What compare finds beside a hog that comes and goes", compare::run),
    ("cold", "A doubling that is gated after one cold run", compare::run_cold),
];

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let names: Vec<_> = BENCHMARKS.iter().map(|(name, ..)| *name).collect();
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no benchmark {unknown}; choose among {}", names.join(", "));
        std::process::exit(2);
    }
    println!("{}", measure::machine());
    for (name, title, run) in BENCHMARKS {
        if (chosen.is_empty() && *name != "soak") || chosen.iter().any(|chosen| chosen == name) {
            println!("\n== {name}: {title}");
            run();
        }
    }
}
