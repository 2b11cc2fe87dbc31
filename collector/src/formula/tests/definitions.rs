//! Formulas, closures and selection.

use super::{Row, assert_says, catalogue, names, one};
use crate::formula::{Error, Metric};
use crate::model::{EventCode, Unit, Value};

const ROW: Row = Row { inputs: &[("switches", 0), ("cpu_ns", 500)], events: &[(0x08, 3000), (0x11, 2000)] };

/// The last of some definitions, on Neoverse V2.
fn defined(definitions: &[impl AsRef<str>]) -> Result<Metric, Error> {
    let mut catalogue = catalogue("neoverse-v2");
    let mut last = String::new();
    for text in definitions {
        last = catalogue.define(text.as_ref())?;
    }
    Ok(catalogue.select(&[&last])?.remove(0))
}

fn formula(text: &str) -> Metric {
    defined(&[format!("x={text}")]).unwrap()
}

#[test]
fn formulas_have_their_values() {
    use Value::{Count, Real};
    for (text, value) in [
        ("add(event(r08), event(r11))", Some(Count(5000))),
        ("rate(instructions, cycles)", Some(Real(1.5))),
        ("1 + 2 * 3 - 4", Some(Count(3))),
        ("8 / 4 / 2 - 1 - 1", Some(Real(-1.0))),
        ("-(1 + 2) * -2", Some(Real(6.0))),
        ("MIN(9, cycles, 7) + max(1, 2)", Some(Count(9))),
        ("1_000 * 2.5e-1 + .5", Some(Real(250.5))),
        ("9007199254740993 * 1 + 2 - 0", Some(Count(9_007_199_254_740_995))),
        ("9007199254740992 - 9007199254740993", Some(Real(-1.0))),
        ("18446744073709551615 + 1", Some(Real(2f64.powi(64)))),
        ("instructions / switches", None),
        ("min(1, 0 / 0)", None),
        ("1e308 * 10", None),
        ("add(instructions, l2_misses)", None),
        ("0 * wait_ns.p99", None),
    ] {
        assert_eq!(formula(text).evaluate(&ROW), value, "{text}");
    }
}

#[test]
fn a_rolled_up_row_is_a_ratio_of_sums() {
    let total = Row { events: &[(0x08, 900 + 10), (0x11, 300 + 100)], ..Row::default() };
    assert_eq!(formula("ipc").evaluate(&total), Some(Value::Real(2.275)));
}

#[test]
fn names_of_one_event_take_one_counter() {
    let metric =
        formula("event(r08) + event(0x8) + event(Instructions) + event(inst_retired) + ipc + event(cpu-cycles)");
    let codes: Vec<_> = metric.events().iter().map(|event| event.code).collect();
    assert_eq!(codes, [EventCode::raw(0x08), EventCode::raw(0x11)]);
    assert_eq!(
        formula("cpu_percent + mips + cpu_ns").inputs().iter().map(|input| &input.name).collect::<Vec<_>>(),
        ["cpu_ns", "duration_ns"]
    );
}

#[test]
fn generic_names_have_perfs_codes() {
    use perf_event_open_sys::bindings::*;
    let store_misses = PERF_COUNT_HW_CACHE_OP_WRITE << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
    for (name, kind, config) in [
        ("cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES),
        ("ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES),
        ("page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS),
        ("cs", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES),
        ("emulation-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_EMULATION_FAULTS),
        ("dTLB-store-misses", PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_DTLB | store_misses),
        ("node-loads", PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_NODE),
        ("r80C1", PERF_TYPE_RAW, 0x80c1),
    ] {
        let code = formula(&format!("event({name})")).events()[0].code;
        assert_eq!((code.kind as u32, code.config), (kind, config.into()), "{name}");
    }
}

#[test]
fn units_and_additivity_follow_from_the_formula() {
    for (text, unit, additive) in [
        ("add(event(r01), 64 * l2_misses)", Unit::Count, true),
        ("cpu_ns + duration_ns", Unit::Nanoseconds, true),
        ("cpu_ns / (1000 * 1000)", Unit::Ratio, true),
        ("cpu_ns + cycles", Unit::Ratio, true),
        ("cycles - instructions", Unit::Count, false),
        ("max(cycles, instructions)", Unit::Count, false),
        ("cycles + 1", Unit::Count, false),
        ("cycles * -1", Unit::Ratio, false),
        ("cycles * instructions", Unit::Ratio, false),
        ("1 / cycles", Unit::Ratio, false),
        ("cpu_percent", Unit::Percent, false),
        ("flop_dp_count", Unit::Count, true),
    ] {
        let metric = formula(text);
        assert_eq!((metric.is_additive(), metric.unit), (additive, unit), "{text}");
    }
}

#[test]
fn values_and_units_are_plain_in_json() {
    let both = ([Value::Count(u64::MAX), Value::Real(2.0)], [Unit::Nanoseconds, Unit::Other("GHz".into())]);
    assert_eq!(serde_json::to_string(&both).unwrap(), r#"[[18446744073709551615,2.0],["ns","GHz"]]"#);
}

#[test]
fn a_misspelt_name_gets_its_position_and_a_suggestion() {
    let expected =
        "--define: no metric is named `cycels`; did you mean `cycles`?\n  cpi = 1 + cycels / 2\n            ^";
    assert_eq!(defined(&["cpi = 1 + cycels / 2"]).unwrap_err().to_string(), expected);
    assert_says(catalogue("zen3").select(&["top-down"]).unwrap_err(), &["did you mean `topdown`?"]);
}

#[test]
fn each_mistake_is_named_and_pointed_at() {
    for (text, column, cause) in [
        ("x", 0, "expected NAME=FORMULA"),
        ("=1", 0, "cannot be a name"),
        ("a.b=1", 0, "cannot be a name"),
        ("x=", 2, "the formula ends"),
        ("x=(1", 4, "expected an operator or `)`"),
        ("x=1)", 3, "closes nothing"),
        ("x=1 2", 4, "expected an operator"),
        ("x=1 \u{2212} 2", 4, "U+2212"),
        ("x=\u{1b}[2J", 2, "U+001B"),
        ("x=2*1e999", 4, "not a finite number"),
        ("x=0x80c1", 2, "event(r80c1)"),
        ("x=ad(1, 2)", 2, "did you mean `add`?"),
        ("x=rate(1, 2, 3)", 2, "takes 2 arguments, not 3"),
        ("x=event()", 8, "expected an event"),
        ("x=event(cache-mises)", 8, "did you mean `cache-misses`?"),
        ("x=event(r10000000000000000)", 8, "16 hex digits"),
        ("x=cache-misses", 2, "write event(cache-misses)"),
        ("x=IPC", 2, "did you mean `ipc`?"),
        ("x=cache", 2, "is a set"),
        ("x=flop_dp_count + nonsense", 18, "`slicestat list`"),
        ("x=1+x", 4, "x -> x"),
        ("ipc=1", 0, "a built-in metric"),
        ("cpu_ns=1", 0, "measured already"),
        ("gc=1", 0, "a set of metrics"),
    ] {
        let message = defined(&[text]).unwrap_err().to_string();
        assert_says(&message, &[cause]);
        assert_eq!(message.lines().last().unwrap().len(), 2 + column + 1, "{message}");
        assert!(!message.contains('\u{1b}'));
    }
}

#[test]
fn definitions_come_in_any_order_but_never_in_a_cycle_or_twice() {
    let mut catalogue = catalogue("generic");
    catalogue.define("a = b + later").unwrap();
    catalogue.define("b = 2").unwrap();
    assert_says(catalogue.select(&["ipc"]).unwrap_err(), &["`later`"]);
    assert_says(catalogue.all().iter().find(|metric| metric.name == "a").unwrap().unsupported().unwrap(), &["`later`"]);
    catalogue.declare("later", Unit::Count, "").unwrap();
    assert_eq!(one(&catalogue, "a").evaluate(&Row { inputs: &[("later", 5)], events: &[] }), Some(Value::Count(7)));

    assert_says(catalogue.define("b = 3").unwrap_err(), &["defined twice"]);
    assert_says(catalogue.declare("b", Unit::Count, "").unwrap_err(), &["defined twice"]);
    assert_says(catalogue.declare("a.b.c", Unit::Count, "").unwrap_err(), &["cannot be a name"]);
    assert_says(defined(&["a=b", "b=c", "c=a", "d=1"]).unwrap_err(), &["a -> b -> c -> a"]);
}

#[test]
fn limits_hold_exactly() {
    let nested = |depth| format!("x={}1{}", "(".repeat(depth), ")".repeat(depth));
    assert!(defined(&[nested(32)]).is_ok());
    assert_says(defined(&[nested(33)]).unwrap_err(), &["more than 32 deep"]);
    assert_says(defined(&[format!("x={}1", "-".repeat(4000))]).unwrap_err(), &["more than 32 deep"]);

    assert_eq!(formula(&format!("{}11", "1+".repeat(2047))).evaluate(&ROW), Some(Value::Count(2058)));
    let long = defined(&[nested(1_000_000)]).unwrap_err().to_string();
    assert!(long.contains("longer than 4096 bytes") && long.len() < 400, "{long}");

    let chain = |length: usize, uses: usize| {
        let links = (1..length).map(|n| format!("m{n}=add({})", vec![format!("m{}", n - 1); uses].join(",")));
        defined(&["m0=1".to_owned()].into_iter().chain(links).collect::<Vec<_>>())
    };
    assert!(chain(32, 1).is_ok());
    assert_says(chain(33, 1).unwrap_err(), &["more than 32 metrics"]);
    assert_says(chain(30, 100).unwrap_err(), &["more than 8192 terms"]);
    assert_says(chain(1000, 1).unwrap_err(), &["more than 1000 metrics"]);
}

#[test]
fn a_closure_reduces_its_inputs() {
    let mut catalogue = catalogue("neoverse-v2");
    catalogue.define_with("root", &["instructions - cycles", "100"], |v| Some((v[0] - v[1]).sqrt())).unwrap();
    catalogue.define("x = 1 + root").unwrap();
    let metric = one(&catalogue, "x");
    assert_eq!((metric.evaluate(&ROW), metric.events().len()), (Some(Value::Real(31.0)), 2));
    assert_eq!(metric.evaluate(&Row { events: &[(0x08, 1), (0x11, 1)], ..Row::default() }), None, "NaN is no value");
    assert_eq!(metric.evaluate(&Row::default()), None);
    assert_says(catalogue.define_with("y", &["1 +"], |_| None).unwrap_err(), &["the inputs of `y`"]);
}

#[test]
fn sets_expand_in_order_with_what_is_unavailable() {
    let mut catalogue = catalogue("zen3");
    let selected = catalogue.select(&["branch_mpki", "branch", "ipc", "branch"]).unwrap();
    assert_eq!(names(&selected), ["branch_mpki", "branches", "branch_misses", "branch_miss_ratio", "ipc"]);
    assert_eq!(selected[0].sets, ["branch"]);
    assert!(catalogue.select(&["topdown"]).unwrap().iter().all(|metric| metric.unsupported().is_some()));
    assert_says(one(&catalogue, "l3_mpki").unsupported().unwrap(), &["cannot be charged to a task"]);
    assert!(catalogue.all().iter().all(|metric| !catalogue.sets.contains_key(&metric.name)));

    catalogue.declare("gc_count", Unit::Count, "").unwrap();
    let gc = catalogue.select(&["gc"]).unwrap();
    assert_eq!(names(&gc), ["gc_count", "gc_ns"]);
    assert_eq!([gc[0].unsupported(), gc[1].unsupported()], [None, Some("gc_ns is not measured here")]);
}

#[test]
fn a_user_can_supply_what_the_cpu_lacks() {
    let mut catalogue = catalogue("generic");
    catalogue.define("l2_misses = event(r17)").unwrap();
    let (metric, mpki) = (one(&catalogue, "l2_misses"), one(&catalogue, "l2_mpki"));
    assert_eq!((metric.help.as_str(), mpki.events()[0].code), ("L2 cache misses", EventCode::raw(0x17)));
}
