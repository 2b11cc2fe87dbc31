//! Names the sections and columns, and matches those of a file with those that this release knows.

use indexmap::IndexMap;

/// Each section's name with the names of its columns, in the order in which an interval has them.
pub type Names = IndexMap<String, Vec<String>>;

/// The section with the texts that columns refer to by number. It has no columns.
const TEXTS: &str = "texts";

/// A column that this release knows, by its place in the [`Schema`].
#[derive(Clone, Copy, PartialEq)]
pub struct Column(pub usize);

#[derive(Default)]
pub struct Schema {
    columns: Vec<Declared>,
}

struct Declared {
    section: &'static str,
    name: String,
    is_required: bool,
}

impl Schema {
    /// Declares a column that every file of this version has. A new column must be [optional](Self::optional).
    pub fn required(&mut self, section: &'static str, name: &str) -> Column {
        self.declare(Declared { section, name: name.into(), is_required: true })
    }

    /// Declares a column that a file may lack. It then reads as zeros.
    pub fn optional(&mut self, section: &'static str, name: &str) -> Column {
        self.declare(Declared { section, name: name.into(), is_required: false })
    }

    fn declare(&mut self, column: Declared) -> Column {
        self.columns.push(column);
        Column(self.columns.len() - 1)
    }

    /// What this release puts in a header.
    pub fn names(&self) -> Names {
        let mut names = Names::from([(TEXTS.into(), Vec::new())]);
        for column in &self.columns {
            names.entry(column.section.into()).or_default().push(column.name.clone());
        }
        names
    }

    /// Matches a file's columns with the schema. None if the file lacks a required column.
    pub fn map(&self, names: &Names) -> Option<Mapping> {
        let section = |(section, columns): (&String, &Vec<String>)| {
            let find = |name: &String| self.columns.iter().position(|it| it.section == section && it.name == *name);
            let columns: Vec<_> = columns.iter().map(|name| find(name).map(Column)).collect();
            match section.as_str() {
                TEXTS => Section::Texts,
                _ if columns.iter().any(Option::is_some) => Section::Columns(columns),
                _ => Section::Unknown,
            }
        };
        let mut mapping =
            Mapping { sections: names.iter().map(section).collect(), present: vec![false; self.columns.len()] };
        for section in &mapping.sections {
            if let Section::Columns(columns) = section {
                columns.iter().flatten().for_each(|column| mapping.present[column.0] = true);
            }
        }
        self.columns
            .iter()
            .zip(&mapping.present)
            .all(|(column, &is_present)| is_present || !column.is_required)
            .then_some(mapping)
    }
}

/// Maps the sections and columns of one file to those that this release knows.
pub struct Mapping {
    /// By tag.
    pub sections: Vec<Section>,
    /// By [`Column`]: whether the file has it.
    pub present: Vec<bool>,
}

pub enum Section {
    Texts,
    /// None for a column that this release does not know.
    Columns(Vec<Option<Column>>),
    Unknown,
}
