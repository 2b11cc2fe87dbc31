//! Keeps the list of tests and checks that this machine could not run, for the end of the output.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use anyhow::{Result, bail};

use crate::setup::Missing;

pub struct NotRun {
    /// Whether a missing tool is an error.
    is_ci: bool,
    names_by_reason: BTreeMap<String, Vec<String>>,
}

impl NotRun {
    pub fn new(is_ci: bool) -> Self {
        Self { is_ci, names_by_reason: BTreeMap::new() }
    }

    /// Lists `names`, whether in CI or not.
    pub fn add(&mut self, names: impl IntoIterator<Item = impl Display>, reason: &str) {
        for name in names {
            self.names_by_reason.entry(reason.into()).or_default().push(name.to_string());
        }
    }

    /// Lists `names` if `error` is a [`Missing`] tool and this is not CI. Otherwise it fails.
    pub fn excuse(&mut self, names: impl IntoIterator<Item = impl Display>, error: anyhow::Error) -> Result<()> {
        let missing = error.downcast::<Missing>()?;
        let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
        if self.is_ci && !names.is_empty() {
            bail!("with CI=true nothing may be left out, and {} cannot run because {missing}", names.join(", "));
        }
        self.add(names, &missing.0);
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.names_by_reason.values().map(Vec::len).sum()
    }
}

impl Display for NotRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (reason, names) in &self.names_by_reason {
            writeln!(f, "== Did not run, because {reason}")?;
            names.iter().try_for_each(|name| writeln!(f, "   {name}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    fn missing() -> anyhow::Error {
        anyhow!(Missing("a tool is missing; install it".into())).context("could not set up")
    }

    #[test]
    fn a_missing_tool_is_listed_and_any_other_error_is_passed_on() {
        let mut not_run = NotRun::new(false);
        not_run.excuse(["one", "two"], missing()).unwrap();
        assert!(not_run.excuse(["three"], anyhow!("the build failed")).is_err());
        assert_eq!(not_run.to_string(), "== Did not run, because a tool is missing; install it\n   one\n   two\n");
    }

    #[test]
    fn in_ci_a_missing_tool_is_an_error_that_names_the_fix() {
        let error = NotRun::new(true).excuse(["one"], missing()).unwrap_err().to_string();
        assert!(error.ends_with("one cannot run because a tool is missing; install it"), "{error}");
    }
}
