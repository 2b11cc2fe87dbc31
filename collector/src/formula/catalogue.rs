//! The catalogue of metrics. It gathers built-in files, declared inputs and users' definitions, and
//! selects metrics by name.

use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::built_in;
use super::error::Error;
use super::event::EventNames;
use super::file::{EventEntry, MetricsFile, Named};
use super::link::{broken, link};
use super::metric::{Metric, Reducer};
use super::parser::Formula;
use crate::host::Cpu;
use crate::model::{EventCode, InputKind, Quantity, Unit};
use crate::text::{quoted, suggestion};

/// The most metrics in a catalogue, and the most sets.
pub(super) const MAX_NAMES: usize = 1000;
pub(super) const MAX_NAME_BYTES: usize = 64;
/// It came after the first release, so a user's metric may have its name.
const SLEEP_SET: &str = "sleep";

/// Where a metric's value comes from.
#[derive(Clone, Debug)]
pub(super) enum Rule {
    Input(InputKind),
    Formula(Formula),
    Closure(Vec<Formula>, Reducer),
    /// This CPU cannot measure it, perhaps for a stated reason.
    Unavailable(Option<String>),
}

#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub rule: Rule,
    /// Where the rule was given, for errors.
    pub place: String,
    pub unit: Option<Unit>,
    pub help: String,
    pub built_in: bool,
}

impl Definition {
    pub fn new(rule: Rule, place: String) -> Self {
        Self { rule, place, unit: None, help: String::new(), built_in: false }
    }

    fn quantity(&self) -> Option<&'static Quantity> {
        if let Rule::Input(InputKind::Quantity(quantity)) = self.rule { Some(quantity) } else { None }
    }
}

/// Every metric that can be asked for on one CPU.
///
/// Definitions may come in any order: the names in them are looked up by [`Catalogue::select`]. No definition replaces
/// another, but one may give a formula to a built-in metric that has none on this CPU. A call that fails changes nothing.
#[derive(Clone, Debug)]
pub struct Catalogue {
    pub(super) model: &'static str,
    pub(super) events: EventNames,
    pub(super) definitions: IndexMap<String, Definition>,
    pub(super) sets: IndexMap<String, IndexSet<String>>,
    has_changeable_codes: bool,
}

impl Catalogue {
    /// The built-in metrics of `cpu`.
    pub fn new(cpu: &Cpu) -> Self {
        let (definitions, sets) = Default::default();
        let events = EventNames::generic(&cpu.formats);
        let mut catalogue = Self { model: cpu.model.name, events, definitions, sets, has_changeable_codes: false };
        catalogue.load_built_in(cpu.model.file);
        cpu.events.iter().for_each(|event| catalogue.events.add(&event.name, event.code));
        catalogue
    }

    /// Lets a metrics file give an existing event another code. This is for trying a code in the self-test. A report
    /// must not allow it, or one quantity could pass for another.
    pub fn with_changeable_codes(self) -> Self {
        Self { has_changeable_codes: true, ..self }
    }

    /// Declares a counter of the user's as an input.
    pub(super) fn declare(&mut self, name: &str, unit: Unit, help: &str) -> Result<(), Error> {
        self.declare_as(InputKind::Custom, name, unit, help)
    }

    /// Declares an input: a metric that is measured, not computed. Its name may hold one dot, as in `wait_ns.p99`.
    pub(super) fn declare_as(&mut self, kind: InputKind, name: &str, unit: Unit, help: &str) -> Result<(), Error> {
        name.splitn(2, '.').try_for_each(check_name)?;
        let input = Definition::new(Rule::Input(kind), String::new());
        self.insert(name, Definition { unit: Some(unit), help: help.to_owned(), ..input })
    }

    /// Defines a metric from the `NAME=FORMULA` of a `--define`, and returns its name.
    pub fn define(&mut self, text: &str) -> Result<String, Error> {
        self.define_in("--define", text)
    }

    /// Like [`Self::define`], for a text from elsewhere. Errors name `place` as its source.
    pub fn define_in(&mut self, place: &str, text: &str) -> Result<String, Error> {
        let at_start = |error: Error| error.within(place).pointing(text, 0);
        let (name, formula) = text
            .split_once('=')
            .ok_or_else(|| at_start(Error::new("expected NAME=FORMULA, as in 'cpi=cycles / instructions'")))?;
        let name = name.trim();
        check_name(name).map_err(at_start)?;
        let formula = Formula::parse(text, text.len() - formula.len()).map_err(|error| error.within(place))?;
        self.insert(name, Definition::new(Rule::Formula(formula), place.to_owned())).map_err(at_start)?;
        Ok(name.to_owned())
    }

    /// Defines a metric as `reducer` applied to the values of the formulas `inputs`. It is called only when each of
    /// them has a value.
    pub fn define_with(
        &mut self,
        name: &str,
        inputs: &[&str],
        reducer: impl Fn(&[f64]) -> Option<f64> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        check_name(name)?;
        let place = format!("the inputs of `{name}`");
        let inputs: Result<_, _> = inputs.iter().map(|text| Formula::parse(text, 0)).collect();
        let rule = Rule::Closure(inputs.map_err(|error| error.within(&place))?, Reducer(Arc::new(reducer)));
        self.insert(name, Definition::new(rule, place))
    }

    /// Adds what a metrics file defines, and returns the names of its metrics.
    pub fn load_file(&mut self, path: &Path) -> Result<Vec<String>, Error> {
        self.load_whole(MetricsFile::read(path)?)
    }

    /// Like [`Self::load_file`], for the text of a file. Errors name `label` as its source.
    pub fn load_text(&mut self, label: &str, text: &str) -> Result<Vec<String>, Error> {
        self.load_whole(MetricsFile::parse(label, text)?)
    }

    fn load_whole(&mut self, file: MetricsFile) -> Result<Vec<String>, Error> {
        let mut grown = self.clone();
        let names = grown.load(file)?;
        *self = grown;
        Ok(names)
    }

    /// The named metrics and the members of the named sets, in order, each once.
    ///
    /// A mistake in any of the user's definitions is an error, whether it is selected or not.
    pub fn select(&self, names: &[&str]) -> Result<Vec<Metric>, Error> {
        for (name, _) in self.definitions.iter().filter(|(_, definition)| !definition.built_in) {
            link(self, name)?;
        }
        let mut selected = IndexSet::new();
        for name in names.iter().map(|name| name.trim()) {
            if self.definitions.contains_key(name) {
                selected.insert(name);
            } else if let Some(members) = self.sets.get(&name.to_ascii_lowercase()) {
                selected.extend(members.iter().map(String::as_str));
            } else {
                return Err(unknown("metric or set", name, self.definitions.keys().chain(self.sets.keys())));
            }
        }
        selected.into_iter().map(|name| link(self, name)).collect()
    }

    /// The metrics of the set `sleep`, whatever names the user has taken.
    pub fn sleep_set(&self) -> impl Iterator<Item = &'static str> {
        let quantities = self.definitions.values().filter_map(Definition::quantity);
        quantities.filter(|quantity| quantity.is_of_sleep_set()).map(|quantity| quantity.name)
    }

    /// Whether a metric or a set has this name.
    pub fn has(&self, name: &str) -> bool {
        self.definitions.contains_key(name) || self.sets.contains_key(&name.to_ascii_lowercase())
    }

    /// Fails if a metric's definition has a mistake, such as a name that is not defined.
    pub fn check(&self, name: &str) -> Result<(), Error> {
        link(self, name).map(drop)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.definitions.keys().cloned()
    }

    /// Every metric, inputs first. One whose definition has a mistake is unsupported, with that as the reason.
    pub fn all(&self) -> Vec<Metric> {
        let mut definitions: Vec<_> = self.definitions.iter().collect();
        definitions.sort_by_key(|(_, definition)| !matches!(definition.rule, Rule::Input(_)));
        let metric = |name| link(self, name).unwrap_or_else(|error| broken(self, name, &error));
        definitions.into_iter().map(|(name, _)| metric(name)).collect()
    }

    /// Loads a built-in file over those that it extends. Unlike a user's, it may replace their events and formulas.
    fn load_built_in(&mut self, name: &str) {
        let file = MetricsFile::parse(&format!("built-in {name}.toml"), built_in::file_text(name))
            .expect("the tests parse every built-in file");
        if let Some(base) = file.extends {
            self.load_built_in(&base.name);
        }
        for Named { name, item, .. } in file.events {
            let EventEntry::Raw(code) = item else { unreachable!("built-in files give raw codes") };
            self.events.set(&name, code);
        }
        for Named { name, item, .. } in file.metrics {
            self.merge(name, Definition { built_in: true, ..item });
        }
        for set in file.sets {
            self.sets.entry(set.name).or_default().extend(set.item);
        }
    }

    pub(super) fn load(&mut self, file: MetricsFile) -> Result<Vec<String>, Error> {
        if let Some(base) = file.extends {
            let cause = "only built-in files extend others; remove `extends`, as this CPU's metrics are always there";
            return Err(Error::new(cause).within(&base.place));
        }
        if self.has_changeable_codes {
            let change =
                |Named { name, item, .. }: &Named<_>| Some((self.events.get(name)?.code, self.code_of(item).ok()??));
            self.events.recode(&file.events.iter().filter_map(change).collect());
        }
        for Named { name, place, item } in file.events {
            self.define_event(&name, item).map_err(|error| error.within(&place))?;
        }
        let mut names = Vec::new();
        for Named { name, place, item } in file.metrics {
            check_name(&name).and_then(|()| self.insert(&name, item)).map_err(|error| error.within(&place))?;
            names.push(name);
        }
        for Named { name, place, item } in file.sets {
            self.grow_set(&name.to_ascii_lowercase(), item).map_err(|error| error.within(&place))?;
        }
        Ok(names)
    }

    fn code_of(&self, entry: &EventEntry) -> Result<Option<EventCode>, Error> {
        match entry {
            EventEntry::Raw(code) => Ok(Some(*code)),
            EventEntry::Terms(text) => self.events.encode(text),
        }
    }

    fn define_event(&mut self, name: &str, entry: EventEntry) -> Result<(), Error> {
        match self.code_of(&entry)? {
            Some(code) => self.name_event(name, code)?,
            None if self.events.get(name).is_none() => self.events.add_without_code(name),
            None => {}
        }
        Ok(())
    }

    fn name_event(&mut self, name: &str, code: EventCode) -> Result<(), Error> {
        if let Some(known) = self.events.get(name).filter(|known| known.code != code) {
            return Err(Error::new(format!("{} already means {}; choose another name", quoted(name), known.code)));
        }
        self.events.add(name, code);
        Ok(())
    }

    fn grow_set(&mut self, name: &str, members: Vec<String>) -> Result<(), Error> {
        check_name(name)?;
        self.give_up(name);
        if self.definitions.contains_key(name) {
            return Err(Error::new(format!("`{name}` is a metric; choose another name for the set")));
        }
        if let Some(member) = members.iter().find(|member| !self.definitions.contains_key(*member)) {
            return Err(unknown("metric", member, self.definitions.keys()));
        }
        if self.sets.len() == MAX_NAMES && !self.sets.contains_key(name) {
            return Err(Error::new(format!("there are more than {MAX_NAMES} sets; remove some")));
        }
        self.sets.entry(name.to_owned()).or_default().extend(members);
        Ok(())
    }

    /// Adds a caller's definition, unless its name is taken.
    fn insert(&mut self, name: &str, definition: Definition) -> Result<(), Error> {
        if !matches!(definition.rule, Rule::Unavailable(_) | Rule::Input(InputKind::Quantity(_))) {
            self.give_up(name);
            if name == SLEEP_SET {
                self.sets.shift_remove(name);
            }
        }
        let taken = |by: &str| Err(Error::new(format!("`{name}` is {by}; choose another name")));
        match (self.definitions.get(name), &definition.rule) {
            (_, Rule::Unavailable(_)) => Err(Error::new(format!("`{name}` has no formula; add formula = \"...\""))),
            _ if self.sets.contains_key(name) => taken("a set of metrics"),
            (None, _) if self.definitions.len() == MAX_NAMES => {
                Err(Error::new(format!("there are more than {MAX_NAMES} metrics; remove some")))
            }
            (None, _) | (Some(Definition { rule: Rule::Unavailable(_), .. }), Rule::Formula(_) | Rule::Closure(..)) => {
                self.merge(name.to_owned(), definition);
                Ok(())
            }
            (Some(Definition { rule: Rule::Input(_), .. }), _) => taken("a metric that is measured already"),
            (Some(Definition { built_in: true, .. }), _) => taken("a built-in metric"),
            (Some(Definition { place, .. }), _) => taken(&format!("defined twice, first in {place}")),
        }
    }

    /// Frees the name of a quantity that came after the first release, since users may have taken it before then.
    fn give_up(&mut self, name: &str) {
        if self.definitions.get(name).and_then(Definition::quantity).is_some_and(Quantity::yields_its_name) {
            self.definitions.shift_remove(name);
            self.sets.values_mut().for_each(|members| _ = members.shift_remove(name));
        }
    }

    /// Adds a definition. One that replaces another inherits its unit and help, unless it has its own.
    fn merge(&mut self, name: String, mut definition: Definition) {
        if let Some(old) = self.definitions.get(&name) {
            definition.unit = definition.unit.or_else(|| old.unit.clone());
            if definition.help.is_empty() {
                definition.help.clone_from(&old.help);
            }
        }
        self.definitions.insert(name, definition);
    }
}

/// Names become column headings, JSON keys and Prometheus families, so they are plain words.
fn check_name(name: &str) -> Result<(), Error> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if plain && name.starts_with(|c: char| !c.is_ascii_digit()) && name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    let fix = format!("use 1 to {MAX_NAME_BYTES} ASCII letters, digits and `_`, with no digit first");
    Err(Error::new(format!("{} cannot be a name; {fix}", quoted(name))))
}

pub(super) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a String>) -> Error {
    let fix = suggestion(name, known.map(String::as_str)).unwrap_or_else(|| "`slicestat list` shows them".to_owned());
    Error::new(format!("no {what} is named {}; {fix}", quoted(name)))
}
