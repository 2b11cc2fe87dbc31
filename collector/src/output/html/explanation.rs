//! Draws what held the threads up: the sentences, the worst stalls, the chains and a command's critical path.

use maud::{Markup, html};

use super::card;
use super::chart::{share, tip};
use super::schedule::KeptTrace;
use super::states::{badge, class};
use crate::model::{Chain, Stall, ThreadGroup, local_timestamp};
use crate::output::explanation::{sentences, who};
use crate::output::grid::shorten;
use crate::output::human::{self, percent, printable};
use crate::report::{Explained, StepRow};

const CHAINS: usize = 15;
const CRITICAL_SUMS: usize = 12;
const LEAST_LISTED_SHARE: f64 = 0.005;

pub fn draw(explained: &Explained, trace: &KeptTrace) -> Markup {
    let sentences = sentences(explained);
    html! {
        @if !sentences.is_empty() { ul.findings { @for sentence in sentences { li.told { (printable(&sentence)) } } } }
        @if let Some(schedule) = super::schedule::draw(trace, &explained.stalls) { (schedule) }
        @if !explained.stalls.is_empty() { (stalls(&explained.stalls, trace)) }
        @if let Some(steps) = &explained.critical_path { (critical_path(explained, steps)) }
        @if !explained.chains.is_empty() { (chains(explained)) }
    }
}

fn name(group: &ThreadGroup) -> String {
    shorten(&printable(&who(group)), 48)
}

fn time(time_ns: u64) -> String {
    human::duration(time_ns as f64)
}

fn bar(part: f64, class: &str) -> Markup {
    html! { td.bar { svg aria-hidden="true" { rect class=(class) width=(share(part)) height="100%" rx="2" {} } } }
}

fn head(texts: &[&str], numbers: &[&str]) -> Markup {
    html! { thead { tr {
        @for text in texts { th.text scope="col" { (text) } }
        @for number in numbers { th scope="col" { (number) } }
        td {}
    } } }
}

fn stalls(stalls: &[Stall], trace: &KeptTrace) -> Markup {
    let longest_ns = stalls.iter().map(|stall| stall.time_ns).fold(1, u64::max);
    let table = html! {
        div.scroll { table.roots #stalls {
            (head(&["BEGAN", "THREAD", "STATE", "ROOT", "ROOT'S STATE"], &["THREADS", "TIME"]))
            tbody { @for (index, stall) in stalls.iter().enumerate() {
                @let (victim, is_shown) = (&stall.victim, trace.stretch_of(stall).is_some());
                tr data-stall=[is_shown.then_some(index)] {
                    th scope="row" {
                        @if is_shown { a href="#schedule" { (local_timestamp(stall.at)) } } @else { (local_timestamp(stall.at)) }
                    }
                    td.text data-tip=(tip(&[format!("{}, pid {}", victim.process, victim.pid)])) {
                        (printable(&victim.name)) " " small { (victim.tid) }
                    }
                    td.text { (badge(stall.state)) }
                    td.text { (name(&stall.root.group)) }
                    td.text { (badge(stall.root.state)) }
                    td { (stall.threads) }
                    td { (time(stall.time_ns)) }
                    (bar(stall.time_ns as f64 / longest_ns as f64, class(stall.root.state)))
                }
            } }
        } }
    };
    card(
        "The worst stalls",
        "Single waits and sleeps that were not idleness. THREADS counts those that were held up alike",
        table,
    )
}

fn chains(explained: &Explained) -> Markup {
    let is_held_up = |chain: &Chain| {
        let is_its = |stall: &Stall| stall.root == chain.root && stall.victim.group() == chain.victim;
        chain.root.state.is_busy_or_blocked() || explained.stalls.iter().any(is_its)
    };
    let mut rows = Vec::from_iter(&explained.chains);
    rows.sort_by_key(|row| !is_held_up(&row.chain));
    let (shown, rest) = rows.split_at(rows.len().min(CHAINS));
    let longest_ns = shown.iter().map(|row| row.time_ns).fold(1, u64::max);
    let table = html! {
        div.scroll { table.roots #chains {
            (head(&["THREADS", "ASLEEP", "WOKEN BY", "ROOT", "ROOT'S STATE"], &["TIME"]))
            tbody { @for row in shown { @let chain = &row.chain; tr.dim[!is_held_up(chain)] {
                th scope="row" { (name(&chain.victim)) }
                td.text { (badge(chain.reason)) }
                td.text { @match &chain.waker { Some(waker) => (name(waker)), None => span.dim { (human::NONE) } } }
                td.text { (name(&chain.root.group)) }
                td.text { (badge(chain.root.state)) }
                td { (time(row.time_ns)) }
                (bar(row.time_ns as f64 / longest_ns as f64, class(chain.root.state)))
            } } }
        } }
    };
    let mut caption =
        "Each sleep, followed from waker to waker to its root. Those that may be mere idleness come last, in grey"
            .to_owned();
    if !rest.is_empty() {
        let rest_ns = rest.iter().map(|row| row.time_ns).fold(0, u64::saturating_add);
        caption += &format!(". Further chains, {} in all, are left out", time(rest_ns));
    }
    card("Chains", &caption, table)
}

fn critical_path(explained: &Explained, steps: &[StepRow]) -> Markup {
    let whole_ns = steps.iter().map(|step| step.time_ns).fold(0, u64::saturating_add).max(1);
    let part = |time_ns: u64| time_ns as f64 / whole_ns as f64;
    let sums = explained.critical_sums().into_iter().filter(|(.., time_ns)| part(*time_ns) >= LEAST_LISTED_SHARE);
    let content = html! {
        (super::steps::draw(steps, whole_ns))
        div.scroll { table.roots #critical-path {
            (head(&["THREADS", "STATE"], &["TIME", "SHARE"]))
            tbody { @for (group, state, time_ns) in sums.take(CRITICAL_SUMS) { tr {
                th scope="row" { (name(group)) }
                td.text { (badge(state)) }
                td { (time(time_ns)) }
                td { (percent(part(time_ns))) }
                (bar(part(time_ns), class(state)))
            } } }
        } }
    };
    card("Critical path", "What the wall time was made of, in order, and its largest sums", content)
}
