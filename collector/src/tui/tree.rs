//! Arranges cgroup rows as a tree, in which each cgroup includes its descendants.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::iter::successors;
use std::sync::Arc;

use super::rows::{Query, Subject, ViewRow};
use crate::model::{Cgroup, TaskIdentity};
use crate::report::rollup::Summed;

/// Whether `path` is `root` or lies below it.
pub fn contains(root: &str, path: &str) -> bool {
    path.strip_prefix(root.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A filter keeps the cgroups that it matches and their ancestors, and changes no figure.
pub fn arrange<'a>(rows: Vec<ViewRow<'a>>, root: &str, query: &Query) -> Vec<ViewRow<'a>> {
    let parent = |path: &String| {
        let (parent, _) = path.rsplit_once('/').filter(|_| path != root && contains(root, path))?;
        Some(if parent.is_empty() { "/" } else { parent }.to_owned())
    };
    let mut subtrees = HashMap::<String, ViewRow>::new();
    let mut admitted = HashSet::new();
    for row in &rows {
        let (own, is_admitted) = (path(row), query.admits(row));
        for path in successors(own.clone(), parent) {
            admitted.extend(is_admitted.then(|| path.clone()));
            let subtree = subtrees.entry(path.clone()).or_insert_with(|| nameless(&path));
            subtree.stats.add(&row.stats);
            if own == Some(path) {
                subtree.task = row.task.clone();
            }
        }
    }
    let parents: HashSet<_> = subtrees.keys().filter_map(parent).collect();
    let mut children = HashMap::<Option<String>, Vec<ViewRow>>::new();
    for (path, subtree) in subtrees.into_iter().filter(|(path, _)| admitted.contains(path)) {
        children.entry(parent(&path)).or_default().push(subtree);
    }
    // A cgroup's own tasks need a row only beside its children.
    for row in rows.into_iter().filter(|row| !matches!(row.subject, Subject::Subtree(_)) && query.admits(row)) {
        if path(&row).is_none_or(|path| parents.contains(&path)) {
            children.entry(path(&row)).or_default().push(row);
        }
    }
    let mut tree = Vec::new();
    descend(&mut children, None, "", query, &mut tree);
    tree
}

fn path(row: &ViewRow) -> Option<String> {
    row.task.cgroup.as_ref().map(|cgroup| cgroup.path.clone())
}

fn nameless<'a>(path: &str) -> ViewRow<'a> {
    let task = TaskIdentity {
        cgroup: Some(Arc::new(Cgroup { path: path.into(), ..Cgroup::default() })),
        ..TaskIdentity::default()
    };
    ViewRow::new(Subject::Subtree(path.into()), Cow::Owned(task), Summed::default())
}

fn descend<'a>(
    children: &mut HashMap<Option<String>, Vec<ViewRow<'a>>>,
    parent: Option<String>,
    trunk: &str,
    query: &Query,
    tree: &mut Vec<ViewRow<'a>>,
) {
    let rows = query.sorted(children.remove(&parent).unwrap_or_default());
    let count = rows.len();
    for (index, row) in rows.into_iter().enumerate() {
        let (branch, below) = match parent {
            None => ("", ""),
            Some(_) if index + 1 == count => ("└ ", "  "),
            Some(_) => ("├ ", "│ "),
        };
        let subtree = path(&row).filter(|_| matches!(row.subject, Subject::Subtree(_)));
        tree.push(ViewRow { branch: format!("{trunk}{branch}"), ..row });
        if subtree.is_some() {
            descend(children, subtree, &format!("{trunk}{below}"), query, tree);
        }
    }
}
