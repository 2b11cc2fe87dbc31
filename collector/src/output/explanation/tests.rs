use std::time::{Duration, UNIX_EPOCH};

use super::{lead, render, sentences};
use crate::model::{Chain, Explanation, Root, Stall, ThreadGroup, ThreadState, Victim};
use crate::report::Explained;

const MS: u64 = 1_000_000;

fn root(name: &str, state: &str) -> Root {
    Root { group: ThreadGroup::of(name, &"java".into()), state: ThreadState::named(state).unwrap() }
}

/// Each chain is a victim, its reason, its waker, its root with its state, and a time in ms.
fn explained(chains: &[&str], stalls: Vec<Stall>) -> Explained {
    let mut explanation = Explanation { covered_ns: 5000 * MS, stalls, ..Explanation::default() };
    for words in chains.iter().map(|chain| Vec::from_iter(chain.split(' '))) {
        let Root { group: victim, state: reason } = root(words[0], words[1]);
        let waker = (words[2] != "-").then(|| root(words[2], "running").group);
        let chain = Chain { victim, reason, waker, root: root(words[3], words[4]) };
        explanation.add_chain(chain, words[5].parse::<u64>().unwrap() * MS);
    }
    Explained::of(&explanation, 5000 * MS)
}

fn stall(name: &str, threads: u32, root: Root) -> Stall {
    let victim = Victim { name: name.into(), process: "java".into(), pid: 812, tid: 840 };
    let (at, state) = (UNIX_EPOCH + Duration::from_millis(36_003_120), ThreadState::named("futex").unwrap());
    Stall { at, victim, state, time_ns: 298 * MS, root, threads }
}

#[test]
fn a_stall_leads_and_time_outs_and_idle_pools_are_left_out() {
    let chains = [
        "worker-1 futex worker-2 refresher disk 1800",
        "worker-1 futex refresher refresher running 600",
        "worker-1 futex - worker-1 futex 9000",
        "pool futex ticker ticker timer 19000",
        "pool futex ticker ticker running 100",
    ];
    let explained = explained(&chains, vec![stall("worker-3", 8, root("refresher", "disk"))]);
    let expected = [
        "8 threads of worker-* (java) lost up to 298 ms on a futex at 10:00:03.120Z, behind refresher (java), which was \
         waiting for the disk.",
        "In all, worker-* (java) slept for 2.40 s on a futex, behind refresher (java), which was waiting for the disk \
         (75%) or running (25%).",
        "The trace covers 100% of the time.",
    ];
    assert_eq!(sentences(&explained), expected);
    assert!(!render(&explained).contains("pool"));
}

#[test]
fn an_idle_server_leads_to_its_client() {
    let chains = ["server poll client client poll 4500", "server poll client client running 500"];
    let said = sentences(&explained(&chains, Vec::new())).join(" ");
    assert!(
        said.starts_with("No stall") && said.contains("behind client (java), which was waiting for outside"),
        "{said}"
    );
}

#[test]
fn a_name_cannot_drive_the_terminal() {
    let name = "\x1b]0;x\x07\n";
    let chain = format!("{name} futex {name} {name}2 disk 300");
    let explained = explained(&[&chain], vec![stall(name, 1, root(name, "disk"))]);
    let text = lead(&explained, crate::output::Markup::Terminal) + &render(&explained);
    assert!(!text.contains("\x1b]") && !text.contains('\x07') && text.contains("840"), "{text:?}");
}
