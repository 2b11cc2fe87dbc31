//! Infers a formula's unit, and whether it is additive, from those of its operands.

use crate::formula::operator::Operator;
use crate::model::{Unit, Value};

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Constant(Value),
    /// `additive` holds for a linear combination of measurements with no negative weight.
    Measured {
        unit: Unit,
        additive: bool,
    },
}

impl Shape {
    /// The shape of a plain number about which nothing is known.
    pub const OPAQUE: Self = Self::Measured { unit: Unit::Ratio, additive: false };
    pub const COUNTER: Self = Self::Measured { unit: Unit::Count, additive: true };

    pub fn apply(operator: Operator, left: Self, right: Self) -> Self {
        use Operator::{Add, Divide, Multiply};
        use Shape::{Constant, Measured};
        match (operator, left, right) {
            (_, Constant(left), Constant(right)) => operator.apply(left, right).map_or(Self::OPAQUE, Constant),
            (Multiply | Divide, Measured { unit, additive }, Constant(factor))
            | (Multiply, Constant(factor), Measured { unit, additive }) => {
                // A scaled time or size is in some other unit, which only its author knows.
                let whole = unit == Unit::Count && operator == Multiply && matches!(factor, Value::Count(_));
                Measured { unit: if whole { unit } else { Unit::Ratio }, additive: additive && factor.as_f64() >= 0.0 }
            }
            (Multiply | Divide, ..) => Self::OPAQUE,
            (_, Measured { unit, .. }, Constant(_)) | (_, Constant(_), Measured { unit, .. }) => {
                Measured { unit, additive: false }
            }
            (_, Measured { unit, additive }, Measured { unit: other_unit, additive: other_additive }) => Measured {
                unit: if unit == other_unit { unit } else { Unit::Ratio },
                additive: operator == Add && additive && other_additive,
            },
        }
    }

    /// The same shape in the unit that its author gave, if any.
    pub fn in_unit(self, unit: Option<&Unit>) -> Self {
        match (self, unit) {
            (Self::Measured { additive, .. }, Some(unit)) => Self::Measured { unit: unit.clone(), additive },
            (shape, _) => shape,
        }
    }

    pub fn unit(&self) -> Unit {
        match self {
            Self::Constant(_) => Unit::Ratio,
            Self::Measured { unit, .. } => unit.clone(),
        }
    }

    pub fn is_additive(&self) -> bool {
        matches!(self, Self::Measured { additive: true, .. })
    }
}
