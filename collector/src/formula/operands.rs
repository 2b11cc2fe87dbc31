//! Lists the metrics that a metric's formula is made of.

use super::catalogue::{Catalogue, Definition, Rule};
use super::error::Error;
use super::parser::Term;

impl Catalogue {
    /// The metrics that a formula names. An event that it names is defined as the metric `event_NAME`.
    pub fn operands(&mut self, name: &str) -> Result<Vec<String>, Error> {
        let Some(Definition { rule: Rule::Formula(formula), .. }) = self.definitions.get(name) else {
            return Ok(Vec::new());
        };
        let mut operands = Vec::new();
        for (_, term) in formula.terms.clone() {
            match term {
                Term::Metric(name) if self.definitions.contains_key(&name) => operands.push(name),
                Term::Event(event) => {
                    let name = format!("event_{}", event.to_ascii_lowercase().replace(['.', '-'], "_"));
                    if !self.definitions.contains_key(&name) {
                        self.define(&format!("{name}=event({event})"))?;
                    }
                    operands.push(name);
                }
                _ => {}
            }
        }
        Ok(operands)
    }
}
