//! Parses a `--probe` option into a counter's name and its target.

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};

const FORMS: &str = "NAME=uprobe:PATH:SYMBOL, NAME=usdt:PATH:PROVIDER:PROBE \
                     or NAME=tracepoint:CATEGORY:EVENT";

/// A per-task counter of the hits of a uprobe, USDT probe or tracepoint.
///
/// It is parsed from `NAME=uprobe:PATH:SYMBOL`, `NAME=usdt:PATH:PROVIDER:PROBE` or
/// `NAME=tracepoint:CATEGORY:EVENT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    pub(crate) name: String,
    pub(crate) target: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Uprobe { path: PathBuf, symbol: String },
    Usdt { path: PathBuf, provider: String, probe: String },
    Tracepoint { category: String, event: String },
}

impl Probe {
    /// The file that it is in, as the user named it. A tracepoint has none.
    pub(crate) fn file(&self) -> Option<&std::path::Path> {
        match &self.target {
            Target::Uprobe { path, .. } | Target::Usdt { path, .. } => Some(path),
            Target::Tracepoint { .. } => None,
        }
    }
}

impl FromStr for Probe {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // `operator==` has an equals sign too, but only after the kind's colon.
        let (name, target) = text
            .split_once('=')
            .filter(|(name, _)| !name.contains(':'))
            .ok_or_else(|| anyhow!("the probe has no name: write {FORMS}"))?;
        ensure!(
            is_word(name, "_") && !name.starts_with(|c: char| c.is_ascii_digit()),
            "{name:?} cannot name a metric: use letters, digits and `_`, and no digit first"
        );
        Ok(Self { name: name.to_owned(), target: target.parse()? })
    }
}

impl FromStr for Target {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, rest) = text.split_once(':').unwrap_or((text, ""));
        match kind {
            "uprobe" => {
                // A demangled symbol has colons of its own, so the first one ends the path.
                let (path, symbol) = halves(rest.split_once(':'))
                    .filter(|(_, symbol)| !symbol.starts_with(':'))
                    .ok_or_else(|| anyhow!("write a uprobe as NAME=uprobe:PATH:SYMBOL"))?;
                Ok(Self::Uprobe { path: path.into(), symbol: symbol.to_owned() })
            }
            "usdt" => {
                let form = || anyhow!("write a USDT probe as NAME=usdt:PATH:PROVIDER:PROBE");
                let (rest, probe) = halves(rest.rsplit_once(':')).ok_or_else(form)?;
                let (path, provider) = halves(rest.rsplit_once(':')).ok_or_else(form)?;
                Ok(Self::Usdt { path: path.into(), provider: provider.into(), probe: probe.into() })
            }
            "tracepoint" => {
                // Both parts become file names in tracefs.
                let (category, event) = halves(rest.split_once(':'))
                    .filter(|(category, event)| is_word(category, "_-") && is_word(event, "_-"))
                    .ok_or_else(|| {
                        anyhow!(
                            "write a tracepoint as NAME=tracepoint:CATEGORY:EVENT, \
                             such as reads=tracepoint:syscalls:sys_enter_read"
                        )
                    })?;
                Ok(Self::Tracepoint { category: category.into(), event: event.into() })
            }
            _ => bail!("{kind:?} is not a kind of probe: write {FORMS}"),
        }
    }
}

fn halves<'a>(split: Option<(&'a str, &'a str)>) -> Option<(&'a str, &'a str)> {
    split.filter(|(left, right)| !left.is_empty() && !right.is_empty())
}

fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_demangled_symbol_keeps_its_colons_and_equals_signs() {
        let probe: Probe = "eq=uprobe:/opt/a b:geo::Point::operator==(int)".parse().unwrap();
        assert_eq!(probe.name, "eq");
        let symbol = "geo::Point::operator==(int)".into();
        assert_eq!(probe.target, Target::Uprobe { path: "/opt/a b".into(), symbol });
    }

    #[test]
    fn a_usdt_path_may_have_colons_and_a_category_hyphens() {
        let usdt = Target::Usdt { path: "/a:b/c".into(), provider: "python".into(), probe: "gc__start".into() };
        assert_eq!("usdt:/a:b/c:python:gc__start".parse::<Target>().unwrap(), usdt);
        let tracepoint = Target::Tracepoint { category: "xhci-hcd".into(), event: "x".into() };
        assert_eq!("tracepoint:xhci-hcd:x".parse::<Target>().unwrap(), tracepoint);
    }

    #[test]
    fn the_error_for_a_malformed_probe_shows_the_form() {
        for (text, expected) in [
            ("uprobe:/a:operator==", "has no name"),
            ("1st=uprobe:/a:f", "cannot name a metric"),
            ("=uprobe:/a:f", "cannot name a metric"),
            ("n=kprobe:f", "not a kind of probe"),
            ("n=uprobe:/a", "uprobe:PATH:SYMBOL"),
            ("n=uprobe:space::f", "uprobe:PATH:SYMBOL"),
            ("n=usdt:/a:start", "usdt:PATH:PROVIDER:PROBE"),
            ("n=tracepoint:sched_switch", "tracepoint:CATEGORY:EVENT"),
            ("n=tracepoint:..:id", "tracepoint:CATEGORY:EVENT"),
        ] {
            let message = text.parse::<Probe>().unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }
}
