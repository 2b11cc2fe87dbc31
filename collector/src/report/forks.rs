//! Gives the work of a fork that only went on to exec to the program that it started, so that a table has one row for
//! both.

use foldhash::HashMap;

use crate::model::{Delay, Entry, Interval, Process, TaskIdentity};

pub fn join_forks(interval: &mut Interval) {
    let tasks = || interval.entries.values().filter_map(|entry| Some((&entry.task, entry.task.process.as_ref()?)));
    let next = |process: &Process| (process.pid, process.start_ns, process.exec_id.wrapping_add(1));
    let forks = tasks().filter(|(_, process)| process.life.is_bare_fork());
    let mut forks: HashMap<_, _> = forks.map(|(_, process)| (next(process), process.key())).collect();
    // The first entry of a program is that of the thread which ran the exec.
    let heirs = tasks().filter_map(|(task, process)| Some((forks.remove(&process.key())?, task.clone())));
    let heirs: HashMap<_, _> = heirs.collect();
    if heirs.is_empty() {
        return;
    }
    let heir = |task: &TaskIdentity| heirs.get(&task.process.as_ref()?.key());
    let (forks, rest): (Vec<_>, Vec<_>) =
        std::mem::take(&mut interval.entries).into_iter().partition(|(_, entry)| heir(&entry.task).is_some());
    interval.entries.extend(rest);
    for (_, Entry { task, stats }) in forks {
        interval.add_stats(heir(&task).cloned().unwrap_or(task), stats);
    }
    let party = |task: &TaskIdentity| match heir(task) {
        Some(heir) => TaskIdentity { process: heir.process.clone(), ..task.clone() },
        None => task.clone(),
    };
    for delay in std::mem::take(&mut interval.delays).into_values() {
        let culprit = delay.culprit.map(party);
        interval.add_delay(Delay { victim: party(&delay.victim), culprit, ..delay });
    }
}
