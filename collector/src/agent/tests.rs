//! Pins the families that the agent exports. A snapshot may gain lines, and must not lose or change any.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use prost::Message;

use super::flight::{DumpCounts, Trigger};
use super::health::Health;
use super::push::Pusher;
use super::*;
use crate::collect::Shedding;
use crate::formula::Catalogue;
use crate::host::Cpu;
use crate::model::{By, HistogramKind, ThreadState};
use crate::output::export::prometheus::ExpositionFormat;
use crate::output::export::{Columns, Family, SeriesOptions, otlp};
use crate::output::{Archive, Sinks};
use crate::recording::exercise::{VERSION_1, as_file};
use crate::recording::{Item, Reader, Store, Window};
use crate::report::{Reporter, View};

/// Plays the fixture to an agent with everything turned on, and encodes its families.
fn export<T>(by: By, encode: impl FnOnce(Vec<Family>) -> T) -> T {
    let mut reader = as_file(VERSION_1, |recording| Reader::open(recording, Window::default())).unwrap();
    let setup = reader.header.setup.clone();
    let catalogue = Catalogue::with_inputs(&Cpu::named("generic").unwrap(), ["requests"]).unwrap();
    let asked = "requests gc final_rss_bytes minor_faults major_faults user_ns system_ns blocked_ns \
        uninterruptible_ns io_wait_ns duration_ns cpu_percent wait_ns.p99 branch_miss_ratio";
    let columns = Columns::new(catalogue, &asked.split_whitespace().map(String::from).collect::<Vec<_>>()).unwrap();
    let view = View { by, metrics: columns.metrics(), sort: "cpu_ns".into(), top: None };
    let reporter = Reporter::new(setup.clone(), view).unwrap();
    let options = SeriesOptions {
        max_rows: 9,
        linger: Duration::from_secs(60),
        classic: vec![HistogramKind::WaitNs],
        is_sidecar: false,
    };
    let mut series = Series::new(columns, by, options);
    while let Some(Item::Interval(interval)) = reader.next().unwrap() {
        series.push(&reporter.report(&interval), HashSet::new);
    }

    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path(), reader.header.clone(), Duration::MAX, u64::MAX).unwrap();
    let sinks: Sinks = vec![Box::new(Archive::new(store, Duration::MAX))];
    let pusher = Pusher::new(Receiver {
        url: Default::default(),
        proxy: None,
        interval: Duration::MAX,
        timeout: Duration::MAX,
        gzip: false,
        headers: Default::default(),
        resource: BTreeMap::new(),
        tls: Default::default(),
    });
    let mut health = Health::new(Some(Shedding::Budget { share: 0.005 }), Default::default());
    health.dumps = Some(DumpCounts::new(&[Trigger { state: ThreadState::Waiting, time: Duration::MAX }]).into());
    let own = health.families(&setup, by, Some(&pusher), &sinks);
    encode(series.families().chain(own).collect())
}

fn assert_released(format: &str, text: &str) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false }, {
        insta::assert_snapshot!(format!("released__{format}"), text);
    });
}

/// Each family's heading and first sample. The values that differ from run to run are left out.
#[test]
fn prometheus_families() {
    let first_lines = |family: &Family| {
        let mut text = Vec::new();
        ExpositionFormat::Text.write(family, UNIX_EPOCH, &mut text).unwrap();
        let lines = String::from_utf8(text).unwrap().lines().take(3).collect::<Vec<_>>().join("\n");
        let varies = ["agent_cpu", "agent_resident_memory"].contains(&family.stem.as_str());
        format!("{}\n", if varies { lines.rsplit_once(' ').unwrap().0 } else { &lines })
    };
    let text =
        [By::Cgroup, By::Thread, By::Cpu].map(|by| export(by, |all| all.iter().map(first_lines).collect::<String>()));
    assert_released("prometheus", &text.join("\n").replace(env!("CARGO_PKG_VERSION"), "VERSION"));
}

#[test]
fn otlp_families() {
    let bodies =
        export(By::Process, |all| otlp::requests(all.into_iter(), &BTreeMap::new(), [UNIX_EPOCH; 2], usize::MAX));
    let request = ExportMetricsServiceRequest::decode(&bodies[0][..]).unwrap();
    let keys = |attributes: &[KeyValue]| attributes.iter().map(|it| it.key.clone()).collect::<Vec<_>>().join(",");
    let lines = request.resource_metrics[0].scope_metrics[0].metrics.iter().map(|metric| {
        let data = match metric.data.as_ref().unwrap() {
            Data::Gauge(gauge) => format!("gauge {{{}}}", keys(&gauge.data_points[0].attributes)),
            Data::Sum(sum) => {
                let attributes = keys(&sum.data_points[0].attributes);
                format!("sum {:?} monotonic={} {{{attributes}}}", sum.aggregation_temporality(), sum.is_monotonic)
            }
            Data::ExponentialHistogram(histogram) => {
                let point = &histogram.data_points[0];
                let (offset, counts) = point.positive.as_ref().map(|it| (it.offset, it.bucket_counts.len())).unwrap();
                let shape = (point.scale, point.count, point.sum, point.zero_count, offset, counts);
                format!("histogram {:?} {shape:?} {{{}}}", histogram.aggregation_temporality(), keys(&point.attributes))
            }
            other => panic!("{other:?}"),
        };
        format!("{} [{}] {data}: {}\n", metric.name, metric.unit, metric.description)
    });
    assert_released("otlp", &lines.collect::<String>());
}
