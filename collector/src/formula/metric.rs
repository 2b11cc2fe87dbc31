//! A linked metric, and its evaluation on one row's counts.

use std::fmt;
use std::sync::Arc;

use crate::formula::operator::Operator;
use crate::model::{Aggregation, Event, EventCode, Input, Need, Quantity, Unit, Value};

/// The measurements of one row. For a rolled-up row they are sums, so a ratio is never an average of ratios.
pub trait Measurements {
    /// The value of a declared input, if it was measured.
    fn input(&self, input: &Input) -> Option<Value>;
    /// The count of an event, if it was counted.
    fn event(&self, code: EventCode) -> Option<Value>;
}

type ReduceFn = dyn Fn(&[f64]) -> Option<f64> + Send + Sync;

/// A library user's rule for turning several values into one.
#[derive(Clone)]
pub(super) struct Reducer(pub Arc<ReduceFn>);

impl fmt::Debug for Reducer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reducer")
    }
}

/// One step of a stack machine. Each pushes one value.
#[derive(Clone, Debug)]
pub(super) enum Step {
    Constant(Value),
    Input(Input),
    Event(EventCode),
    /// Pops two values.
    Apply(Operator),
    /// Pops this many values.
    Reduce(usize, Reducer),
}

/// A metric with the metrics that it uses expanded, so that only events and inputs remain.
#[derive(Clone, Debug, Default)]
pub(super) struct Program {
    pub steps: Vec<Step>,
    pub events: Vec<Event>,
    pub inputs: Vec<Input>,
}

/// A quantity, and how to work it out on one CPU.
#[derive(Clone, Debug)]
pub struct Metric {
    /// Its name, which is the same on every CPU.
    pub name: String,
    /// What it is measured in.
    pub unit: Unit,
    /// What it means. A user's metric may leave this empty.
    pub help: String,
    /// Its formula. Inputs and closures have none, and nor has a quantity that this CPU cannot measure.
    pub formula: Option<String>,
    /// The sets that select it.
    pub sets: Vec<String>,
    pub(super) additive: bool,
    /// The program, or why there is none.
    pub(super) program: Result<Arc<Program>, String>,
}

impl Metric {
    /// The distinct events that it needs, directly or through other metrics. An unsupported metric needs none.
    pub fn events(&self) -> &[Event] {
        self.program.as_ref().map_or(&[], |program| &program.events)
    }

    /// The distinct inputs that it needs, directly or through other metrics. An input needs itself.
    pub fn inputs(&self) -> &[Input] {
        self.program.as_ref().map_or(&[], |program| &program.inputs)
    }

    /// The input that it is, unless it is computed.
    pub fn as_input(&self) -> Option<&Input> {
        self.inputs().first().filter(|input| input.name == self.name)
    }

    /// Its entry in the table of quantities, if it has one.
    pub fn quantity(&self) -> Option<&'static Quantity> {
        self.as_input()?.quantity()
    }

    /// The quantities that it needs, directly or through other metrics.
    pub fn quantities(&self) -> impl Iterator<Item = &'static Quantity> {
        self.inputs().iter().filter_map(Input::quantity)
    }

    /// Whether any of its inputs has this need.
    pub fn needs(&self, need: Need) -> bool {
        self.inputs().iter().any(|input| input.needs() == need)
    }

    /// Whether it adds up over time, and so has a rate.
    pub fn is_counter(&self) -> bool {
        self.is_additive() && self.inputs().iter().all(|input| input.aggregation() == Aggregation::Sum)
    }

    /// Why it can never have a value here, if that is so.
    pub fn unsupported(&self) -> Option<&str> {
        self.program.as_ref().err().map(String::as_str)
    }

    /// Whether it is an input, an event, or a linear combination of them with no negative weight.
    pub fn is_additive(&self) -> bool {
        self.additive
    }

    /// Whether some counts could give it a value below zero.
    pub(crate) fn may_be_negative(&self) -> bool {
        let mut stack = Vec::new();
        for step in self.program.iter().flat_map(|program| &program.steps) {
            let may_be = match step {
                Step::Constant(value) => value.as_f64() < 0.0,
                Step::Input(_) | Step::Event(_) => false,
                Step::Apply(operator) => match (operator, stack.pop(), stack.pop()) {
                    (Operator::Subtract, ..) => true,
                    (Operator::Max, right, left) => right == Some(true) && left == Some(true),
                    (_, right, left) => right == Some(true) || left == Some(true),
                },
                Step::Reduce(..) => return true,
            };
            stack.push(may_be);
        }
        stack.pop() == Some(true)
    }

    /// Its value, unless something that it needs is missing or it divides by zero.
    pub fn evaluate(&self, source: &dyn Measurements) -> Option<Value> {
        let mut stack: Vec<Value> = Vec::new();
        for step in &self.program.as_ref().ok()?.steps {
            let value = match step {
                Step::Constant(value) => *value,
                Step::Input(input) => source.input(input)?,
                Step::Event(code) => source.event(*code)?,
                Step::Apply(operator) => {
                    let right = stack.pop()?;
                    operator.apply(stack.pop()?, right)?
                }
                Step::Reduce(arity, Reducer(reduce)) => {
                    let arguments: Vec<f64> = stack.drain(stack.len() - arity..).map(Value::as_f64).collect();
                    Value::Real(reduce(&arguments)?)
                }
            };
            stack.push(value.finite()?);
        }
        stack.pop()
    }
}
