//! Arithmetic on values. It keeps counts exact, and never returns NaN or infinity.

use crate::model::Value;

/// An operation on two values. Every operator and function of a formula is made of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

impl Operator {
    pub fn apply(self, left: Value, right: Value) -> Option<Value> {
        if let (Value::Count(left), Value::Count(right)) = (left, right)
            && let Some(count) = self.on_counts(left, right)
        {
            return Some(count);
        }
        Value::Real(self.on_reals(left.as_f64(), right.as_f64())).finite()
    }

    fn on_counts(self, left: u64, right: u64) -> Option<Value> {
        match self {
            // Subtracting before rounding keeps a small difference between large counts.
            Self::Subtract if left < right => Some(Value::Real(-((right - left) as f64))),
            Self::Subtract => Some(Value::Count(left - right)),
            Self::Add => left.checked_add(right).map(Value::Count),
            Self::Multiply => left.checked_mul(right).map(Value::Count),
            Self::Divide => None,
            Self::Min => Some(Value::Count(left.min(right))),
            Self::Max => Some(Value::Count(left.max(right))),
        }
    }

    fn on_reals(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }
}
