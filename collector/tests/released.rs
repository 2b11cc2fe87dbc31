//! Pins the released interface, which every later release must keep. A snapshot here may gain lines, keys and
//! columns, and must not lose or change any. The exported families are pinned by the agent's own tests.

#![cfg(feature = "cli")]

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use slicestat::{Builder, By, Collector, Counter, CounterMode, Error, Report, Row, Scope, Value};

fn slicestat(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_slicestat"));
    command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).env("NO_COLOR", "1");
    let output = command.args(arguments.split_whitespace()).output().unwrap();
    // A report's notes go to stderr, and their wording may change.
    assert!(arguments.contains("--format") || output.stderr.is_empty(), "{arguments}: {output:?}");
    let text = String::from_utf8(output.stdout).unwrap().replace(env!("CARGO_PKG_VERSION"), "VERSION");
    format!("$ slicestat {arguments}\n{text}{}\n\n", output.status)
}

/// Breaks JSON before each object, so that a change shows in a short line. It also cuts fractions to nine digits, since
/// the last bits of a float are no part of the interface.
fn in_lines(json: &str) -> String {
    let cut = |part: &str| {
        let digits = part.bytes().take_while(u8::is_ascii_digit).count();
        [&part[..digits.min(9)], &part[digits..]].concat()
    };
    let json = json.split('.').map(cut).collect::<Vec<_>>().join(".");
    json.replace(":{", ":\n{").replace("},{\"kind", "},\n{\"kind").replace("},{\"name", "},\n{\"name")
}

#[test]
fn help() {
    let commands = ["", "run", "watch", "top", "serve", "report", "diff", "list", "doctor", "compare"];
    insta::assert_snapshot!(commands.map(|command| slicestat(&format!("{command} --help"))).concat());
}

#[test]
fn json() {
    let commands = [
        "report version-1.slicestat --top 2 -m io_wait_ns,uninterruptible_ns,duration_ns,wait_ns.p99",
        "report version-1.slicestat --by cgroup --top 1 --to 3s --rate requests --target 5000",
        "report version-1.slicestat --by cpu -C 3 -m io_wait_ns",
        "diff version-1.slicestat version-1.slicestat --fail-above cpu_ns=5%",
        "list --cpu-model generic -m cpu_ns,ipc,wait_ns.p99,cache",
    ];
    insta::assert_snapshot!(in_lines(&commands.map(|command| slicestat(&format!("{command} --format json"))).concat()));
}

#[test]
fn csv() {
    let options = ["--by thread", "--by process -p 70", "--by cgroup -i 3s", "--by cpu -m slice_ns.max,duration_ns"];
    let report = |options| slicestat(&format!("report version-1.slicestat --format csv {options}"));
    insta::assert_snapshot!(options.map(report).concat());
}

#[test]
fn metrics() {
    insta::assert_snapshot!(slicestat("list --cpu-model generic"));
}

/// It compiles only while the released items have their signatures and traits.
#[test]
fn library() {
    type Reducer = fn(&[f64]) -> Option<f64>;
    fn shared<T: Debug + Clone + Send + Sync + Unpin>() {}
    fn plain<T: Debug + Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    fn choice<T: Debug + Clone + Default + PartialEq + Send + Sync>() {}
    fn copied<T: Copy + PartialEq>() {}
    fn movable<T: Debug + Send + Unpin>() {}
    fn serialised<T: serde::Serialize>() {}
    fn error<T: std::error::Error + Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}

    let _: fn(Scope) -> Result<Collector, Error> = Collector::start;
    let _: fn(Scope) -> Builder = Collector::builder;
    let _: fn(&mut Collector) -> Result<Report, Error> = Collector::collect;
    let _: fn(&mut Collector) -> Result<Report, Error> = Collector::collect_and_reset;
    let _: fn(&mut Collector) -> Result<(), Error> = Collector::reset;
    let _: fn(Builder, By) -> Builder = Builder::by;
    let _: fn(Builder, CounterMode) -> Builder = Builder::counter_mode;
    let _: fn(Builder) -> Builder = Builder::user_only;
    let _: fn(Builder, u32) -> Builder = Builder::max_threads;
    let _: [fn(Builder, &str) -> Builder; 2] = [Builder::metric, Builder::define];
    let _: fn(Builder, &str, &[&str], Reducer) -> Builder = Builder::reducer;
    let _: fn(Builder, &str, &Counter) -> Builder = Builder::counter;
    let _: fn(Builder) -> Result<Collector, Error> = Builder::start;
    let _: fn(&Counter, u64) = Counter::add;
    let _: fn(&Report, &str) -> Option<Value> = Report::get;
    let _: fn(&Report, &str) -> bool = Report::is_estimated;
    let _: for<'a> fn(&'a Report, &str) -> Option<&'a str> = Report::unavailable;
    let _: fn(&Report) -> Duration = Report::duration;
    let _: fn(&Report) -> &[Row] = Report::rows;
    let _: fn(&Row) -> &str = Row::name;
    let _: fn(&Row) -> Option<u32> = Row::id;
    let _: fn(&Row, &str) -> Option<Value> = Row::get;
    let _: fn(Value) -> f64 = Value::as_f64;
    let _: [fn(String) -> Error; 2] = [Error::Input, Error::Collection];
    let _ = [Scope::ThisThread, Scope::ThisProcess, Scope::Pids(vec![1u32]), Scope::Cgroup(PathBuf::new())];
    let _ = [CounterMode::Auto, CounterMode::Sampled, CounterMode::Off];
    let _ =
        [shared::<Report>, plain::<Row>, plain::<Counter>, plain::<Value>, movable::<Collector>, movable::<Builder>];
    let _ =
        [choice::<Scope>, choice::<By>, choice::<CounterMode>, copied::<By>, copied::<CounterMode>, copied::<Value>];
    let _ = [serialised::<Report>, serialised::<Row>, error::<Error>];

    assert_eq!((Scope::default(), By::default()), (Scope::Host, By::Process));
    assert_eq!(CounterMode::default(), CounterMode::Exact);
    let values = ([By::Thread, By::Cgroup, By::Cpu], Value::Count(1), Value::Real(0.5));
    assert_eq!(serde_json::to_string(&values).unwrap(), r#"[["thread","cgroup","cpu"],1,0.5]"#);
    let unknown = Collector::builder(Scope::Host).metric("cpu_nz").start();
    assert!(matches!(unknown, Err(Error::Input(_))), "{unknown:?}");
}
