//! Parses the command line of `slicestat`, runs the subcommand, and chooses the exit status.

mod args;
mod compare;
mod diff;
mod doctor;
mod list;
mod live;
mod moment;
mod outputs;
mod rate;
mod record;
mod remembered;
mod repeated;
mod report;
mod run;
mod runs;
mod scope;
mod serve;
mod top;
mod verdict;
mod watch;
mod window;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::Failure;

/// The exit statuses of slicestat itself, as opposed to those of a measured command.
mod status {
    pub const DONE: u8 = 0;
    pub const BAD_INPUT: u8 = 2;
    pub const MISSED: u8 = 123;
    pub const NOT_MEASURED: u8 = 125;
}

const EXAMPLES: &str = "\
Examples:
  slicestat run -- make -j8                 Measure a command and its descendants
  slicestat top                             Watch the host live
  slicestat watch -d 10s                    Measure the host for ten seconds
  slicestat watch -p 812 --by thread -i 1s  One process's threads, every second
  slicestat watch -d 5s --hist wait_ns      How long tasks wait for a CPU
  slicestat watch -d 5s --delays            Who keeps whom waiting
  slicestat serve                           Export every cgroup to Prometheus
  slicestat run --rate switches --target 5000 -- ./bench
                                            Was a rate held, and if not, why
  slicestat watch --record night.slicestat  Keep what is measured
  slicestat report night.slicestat -i 1h    Look at it later, an hour at a time
  slicestat diff old.slicestat new.slicestat
                                            Why it got slower
  slicestat compare ./old ./new             The same for two commands, run in turns
  slicestat top night.slicestat             Step through a recording
  slicestat doctor                          See what is in the way";

/// How much work each thread did, how efficiently, how long it waited, and because of whom
#[derive(Parser)]
#[command(name = "slicestat", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print diagnostics, the kernel programs' among them; twice for the verifier's log
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Measure a command and all its descendants, from its exec to its exit
    Run(run::Args),
    /// Measure what is already running
    Watch(watch::Args),
    /// Watch it live in the terminal, or step through a recording
    Top(top::Args),
    /// Stay on, and export to Prometheus and OpenTelemetry
    Serve(Box<serve::Args>),
    /// Report from a recording, on any machine and without root
    Report(report::Args),
    /// Compare two recordings, and say where the time went
    Diff(diff::Args),
    /// Run two commands in turns, and say which is slower and why
    Compare(compare::Args),
    /// List the metrics of this CPU, or of a named one
    List(list::Args),
    /// Try each thing that collection needs, and name what is in the way
    Doctor(doctor::Args),
}

/// The command line's definition, which the man pages and completions are made from.
pub fn command() -> clap::Command {
    <Cli as clap::CommandFactory>::command()
}

/// Runs the command line of this process. Call it before any thread starts.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(
            [log::LevelFilter::Warn, log::LevelFilter::Info, log::LevelFilter::Debug][usize::from(cli.verbose.min(2))],
        );
    }
    let outcome = match cli.command {
        Command::Run(args) => run::run(args),
        Command::Watch(args) => watch::run(args),
        Command::Top(args) => top::run(args),
        Command::Serve(args) => serve::run(*args),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Compare(args) => compare::run(args),
        Command::List(args) => list::run(args),
        Command::Doctor(args) => doctor::run(args),
    };
    let status = outcome.unwrap_or_else(|error| {
        if error.is::<crate::output::ReaderLeft>() {
            return status::DONE;
        }
        let error = error.downcast::<crate::formula::Error>().map_or_else(Failure::from, Failure::from);
        say(&error.to_string());
        if error.is_input() { status::BAD_INPUT } else { status::NOT_MEASURED }
    });
    crate::output::stderr::drain();
    ExitCode::from(status)
}

/// Tells the user something on stderr, which may be closed.
fn say(message: &str) {
    let lines: Vec<_> = message.lines().map(crate::output::human::printable).collect();
    crate::tui::screen::write_aside(format!("slicestat: {}\n", lines.join("\n")));
}

struct Logger;

impl log::Log for Logger {
    /// Messages from libraries are shown only at debug level. They warn of things that we explain
    /// ourselves or do on purpose.
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("slicestat") || log::max_level() >= log::Level::Debug
    }

    fn log(&self, record: &log::Record) {
        if self.enabled(record.metadata()) {
            say(&record.args().to_string());
        }
    }

    fn flush(&self) {}
}
