//! Seeded property tests of the parser and the evaluator.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Row, catalogue, one};
use crate::formula::Catalogue;
use crate::model::Value;

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| catalogue("neoverse-v2"));
const ROW: Row = Row { inputs: &[("switches", 0)], events: &[(0x08, 7), (0x11, 3)] };

/// A formula with no more parentheses than it needs, how tightly it binds, and its value by Rust's arithmetic.
#[derive(Clone, Debug)]
struct Worked {
    text: String,
    binding: u8,
    value: Option<f64>,
}

fn worked() -> impl Strategy<Value = Worked> {
    let atom = |text: &str, value| Worked { text: text.to_owned(), binding: 2, value };
    let named = [("event(r08)", Some(7.0)), ("cycles", Some(3.0)), ("switches", Some(0.0)), ("cpu_ns", None)];
    let leaf = prop_oneof![
        3 => (0..9_u8).prop_map(move |n| atom(&n.to_string(), Some(n.into()))),
        1 => prop::sample::select(named.map(|(text, value)| atom(text, value)).to_vec()),
    ];
    // 16 leaves below 9 stay under 2^53, where floats are exact too.
    leaf.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), 0..8_usize, inner, "[ \t\n]?").prop_map(|(left, choice, right, space)| {
            let symbol = ["+", "-", "*", "/", "add", "rate", "min", "max"][choice];
            let binding = [0, 0, 1, 1, 2, 2, 2, 2][choice];
            let side = |side: &Worked, least| {
                if side.binding < least { format!("({})", side.text) } else { side.text.clone() }
            };
            let text = match binding {
                2 => format!("{symbol}{space}({},{space}{})", left.text, right.text),
                _ => format!("{}{space}{symbol}{space}{}", side(&left, binding), side(&right, binding + 1)),
            };
            let both = left.value.zip(right.value);
            let value = both.map(|(a, b)| [a + b, a - b, a * b, a / b, a + b, a / b, a.min(b), a.max(b)][choice]);
            Worked { text, binding, value: value.filter(|value| value.is_finite()) }
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_formula_has_the_value_of_its_tree(worked in worked()) {
        let mut catalogue = CATALOGUE.clone();
        catalogue.define(&format!("x={}", worked.text)).unwrap();
        prop_assert_eq!(one(&catalogue, "x").evaluate(&ROW).map(Value::as_f64), worked.value);
    }

    #[test]
    fn a_damaged_formula_is_evaluated_or_pointed_at(
        worked in worked(),
        at: prop::sample::Index,
        damage in r"(?s)[-+*/(),._e0 ]{1,3}|.{1,2}",
    ) {
        let mut text = worked.text;
        let at = at.index(text.len());
        text.replace_range(at..=at, &damage);
        let mut catalogue = CATALOGUE.clone();
        match catalogue.define(&format!("x={text}")).and_then(|_| catalogue.select(&["x"])) {
            Ok(metrics) => prop_assert!(metrics[0].evaluate(&ROW).is_none_or(|value| value.as_f64().is_finite())),
            Err(error) => {
                let message = error.to_string();
                prop_assert!(message.lines().count() == 3 && message.ends_with('^'), "{}", message);
                prop_assert!(!message.replace('\n', "").contains(char::is_control));
            }
        }
    }
}
