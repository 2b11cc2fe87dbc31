//! Names the rows of a table.

use indexmap::IndexMap;

use crate::model::{By, thread_group_name};
use crate::output::grid::{Column, DIM};
use crate::report::{Label, Report};

/// This many rows of one name make a table hard to read.
const MANY_NAMESAKES: usize = 5;

/// The columns that identify each row.
pub fn labels(report: &Report) -> Vec<Column> {
    label_columns(report.by, report.rows.iter().map(|row| &row.label))
}

pub fn label_columns<'a>(by: By, labels: impl Iterator<Item = &'a Label> + Clone) -> Vec<Column> {
    let names = |heading, width| Column::text(heading, labels.clone().map(display_name), width);
    let ids = |heading| {
        Column::numbers(heading, labels.clone().map(|label| label.id().map(|id| id.to_string()).unwrap_or_default()))
            .styled(DIM)
    };
    let pods = labels
        .clone()
        .any(|label| label.pod.is_some())
        .then(|| Column::text("POD", labels.clone().map(|label| container_name(label).unwrap_or_default()), 30));
    match by {
        By::Thread => [names("THREAD", 24), ids("TID")].into_iter().chain(pods).collect(),
        By::Process => [names("PROCESS", 24), ids("PID")].into_iter().chain(pods).collect(),
        By::Cgroup => vec![names("CGROUP", 38)],
        By::Cpu => vec![names("CPU", 12)],
        By::Name => vec![names("NAME", 24)],
        By::ThreadName => {
            let processes = labels.clone().map(|label| label.process.as_deref().unwrap_or_default());
            vec![names("THREAD", 24), Column::text("PROCESS", processes, 24).styled(DIM)]
        }
    }
}

/// Says which option would fold the rows, if many of them share a name.
pub fn folding_hint(report: &Report) -> Option<String> {
    let by = match report.by {
        By::Process => "name",
        By::Thread => "thread-name",
        _ => return None,
    };
    let mut counts = IndexMap::<_, usize>::new();
    for Label { name, process, .. } in report.rows.iter().map(|row| &row.label) {
        let name = process.as_ref().map_or_else(|| name.as_str().into(), |process| thread_group_name(name, process));
        *counts.entry((name, process)).or_default() += 1;
    }
    let ((name, _), count) = counts.into_iter().rev().max_by_key(|(_, count)| *count)?;
    (count >= MANY_NAMESAKES).then(|| format!("{count} of these rows are {name}; --by {by} would fold them into one."))
}

/// The name to show. A container is shown by its Kubernetes names.
pub fn display_name(label: &Label) -> String {
    container_name(label).filter(|_| label.pid.is_none()).unwrap_or_else(|| label.name.clone())
}

/// `NAMESPACE/POD/CONTAINER`. A pod's sandbox has no name, and goes by the start of its id.
fn container_name(label: &Label) -> Option<String> {
    let container = label.container.as_deref().or_else(|| label.container_id.as_ref()?.get(..12));
    let pod = [label.namespace.as_deref()?, label.pod.as_deref()?];
    Some(pod.into_iter().chain(container).collect::<Vec<_>>().join("/"))
}

/// A task with its id, as in `nginx (812)`, or a thread name with its process's.
pub fn full_name(label: &Label) -> String {
    let id = label.tid.or(label.pid).map(|id| id.to_string()).or(label.process.clone().filter(|it| *it != label.name));
    display_name(label) + &id.map(|id| format!(" ({id})")).unwrap_or_default()
}
