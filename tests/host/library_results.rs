//! Tests what an embedding program can learn from reports and errors.

use slicestat::{Absence, By, Collector, CounterMode, Error, ErrorKind, EstimateKind, Relation, RowKind, Scope, Value};
use slicestat_tests::{Workload, wait_until};

#[test]
fn rows_give_what_the_json_gives() {
    let mut load = Workload::start("name napper say hear repeat 50 [ spin 0.2 sleep 1 ] say hear");
    let mut collector =
        Collector::builder(Scope::Pids(vec![load.pid()])).by(By::Thread).metric("user_ns").start().unwrap();
    load.tell();
    load.listen();
    let report = collector.collect().unwrap();
    let (row, json) = (&report.rows()[0], serde_json::to_value(&report).unwrap());

    let label = row.label();
    assert_eq!(
        (label.kind, label.name.as_str(), label.pid, label.tid),
        (RowKind::Thread, "napper", Some(load.pid()), Some(load.pid()))
    );
    let metrics: serde_json::Map<_, _> =
        row.metrics().map(|it| (it.name.into(), serde_json::to_value(it.value).unwrap())).collect();
    assert_eq!(Some(&metrics), json["rows"][0]["metrics"].as_object());
    assert_eq!(
        ["user_ns", "cpu_ns"].map(|name| row.estimate(name).map(|it| it.how)),
        [Some(EstimateKind::Sampled), None]
    );
    let slices = row.histogram("slice_ns").unwrap();
    assert!(slices.count >= 40 && slices.bins.iter().map(|bin| bin.count).sum::<u64>() == slices.count, "{slices:?}");
    for (name, percent) in [("p50", 50.0), ("p90", 90.0), ("p999", 99.9)] {
        assert_eq!(slices.percentile(percent).unwrap(), json["rows"][0]["histograms"]["slice_ns"][name]);
    }
    assert_eq!([101.0, -1.0, f64::NAN].map(|percent| slices.percentile(percent)), [None; 3]);
    assert_eq!(report.histograms().count(), json["total"]["histograms"].as_object().unwrap().len());
    assert_eq!((report.lost(), report.delays().is_none()), (Default::default(), true));
    assert_eq!(format!("{:>3} {:.1}", Value::Count(7), Value::Real(0.26)), "  7 0.3");
}

#[test]
fn a_misspelt_metric_is_told_from_an_unmeasured_one() {
    let builder = Collector::builder(Scope::ThisThread).counter_mode(CounterMode::Off).define("never = cpu_ns / 0");
    let report = builder.start().unwrap().collect().unwrap();
    assert_eq!(report.try_get("cpu_ns").ok(), report.get("cpu_ns"));
    let expected = [
        ("cpu_nz", Absence::Unknown { closest: Some("cpu_ns".into()) }),
        ("io_wait_ns", Absence::NotRequested),
        ("instructions", Absence::Unavailable("counters were turned off".into())),
        ("never", Absence::Undefined),
    ];
    for (metric, absence) in expected {
        assert_eq!(report.try_get(metric), Err(absence));
    }
}

#[test]
fn a_probe_counts_each_hit() {
    let builder = Collector::builder(Scope::ThisThread).probe("calls=tracepoint:syscalls:sys_enter_getsid");
    let mut collector = builder.define("twice = 2 * calls").start().unwrap();
    for _ in 0..123 {
        // SAFETY: it takes no address.
        unsafe { libc::getsid(0) };
    }
    let report = collector.collect().unwrap();
    assert_eq!(["calls", "twice"].map(|name| report.try_get(name)), [123, 246].map(|count| Ok(Value::Count(count))));
}

#[test]
fn delays_name_the_hog() {
    let [hog, victim] = [(); 2].map(|()| Workload::start("pin 0 say spin 60000"));
    let mut collector = Collector::builder(Scope::Pids(vec![victim.pid()])).delays().start().unwrap();
    wait_until("the hog is blamed", || {
        let report = collector.collect().unwrap();
        report.delays().unwrap().iter().any(|delay| {
            (delay.victim.pid, delay.culprit.pid, delay.relation)
                == (Some(victim.pid()), Some(hog.pid()), Relation::SameCgroup)
        })
    });
}

#[test]
fn a_failure_has_a_kind() {
    let kind = |builder: slicestat::Builder| builder.try_start().unwrap_err().kind();
    assert_eq!(kind(Collector::builder(Scope::Host).metric("cpu_nz")), ErrorKind::InvalidInput);
    assert_eq!(kind(Collector::builder(Scope::Host).probe("nonsense")), ErrorKind::InvalidInput);
    assert_eq!(kind(Collector::builder(Scope::Pids(vec![0x7fff_fff0]))), ErrorKind::NotFound);
    let unprivileged = std::thread::spawn(move || {
        // SAFETY: it takes numbers. Unlike glibc's wrapper, it changes this thread alone.
        assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, 65534, 65534, 65534) }, 0);
        (kind(Collector::builder(Scope::ThisThread)), Collector::start(Scope::ThisThread).unwrap_err())
    });
    let (kind, error) = unprivileged.join().unwrap();
    assert!(kind == ErrorKind::PermissionDenied && matches!(error, Error::Collection(_)), "{kind:?}: {error}");
}
