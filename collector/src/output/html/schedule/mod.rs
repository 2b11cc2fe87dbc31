//! Puts the schedule into the page: a lane for each CPU and for each busy or stalled thread, which a script draws.

mod encode;
mod kept;
mod lanes;
mod tenants;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::time::SystemTime;

use indexmap::IndexSet;
use maud::{Markup, html};
use serde_json::json;

use self::encode::{Encoder, TICK_NS, states};
use self::kept::INTERRUPT_TID;
pub use self::kept::KeptTrace;
use self::lanes::{AllLanes, BUSY_THREADS};
use self::tenants::OTHER_TENANTS_TID;
use super::card;
use super::states::class;
use crate::model::{IDLE_REASONS, Stall, ThreadState};
use crate::output::human::{duration, exact};

/// It goes after the page's own script.
pub const SCRIPT: &str = concat!(include_str!("lanes.js"), include_str!("paint.js"), include_str!("view.js"));

/// None if no trace is kept, as in the report of a recording.
pub fn draw(trace: &KeptTrace, stalls: &[Stall]) -> Option<Markup> {
    if !trace.has_schedule() {
        return None;
    }
    let lanes = AllLanes::of(trace);
    let place = |stall| trace.stretch_of(stall).map(|when| (lanes.involved(stall, &when), when));
    let stalls = Vec::from_iter(stalls.iter().map(place));
    let busiest = lanes.busiest();
    let involved = stalls.iter().flatten().flat_map(|(tids, _)| tids);
    let tids = IndexSet::<u32>::from_iter(busiest.iter().take(BUSY_THREADS).chain(involved).copied());
    let threads_left_out = busiest.iter().filter(|tid| !tids.contains(*tid)).count();

    // Tick 0 is on a whole second of the wall clock, so that round ticks are round clock times.
    let wall_ns = trace.clock.1.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
    let ahead_ns = wall_ns - i128::from(trace.clock.0);
    let origin_s = (i128::from(trace.extent.start) + ahead_ns).div_euclid(1_000_000_000);
    let local = crate::model::local(trace.clock.1);
    let mut encoder = Encoder::new(origin_s * 1_000_000_000 - ahead_ns);
    let mut headings = Vec::new();
    for (cpu, lane) in &lanes.cpus {
        encoder.push(lane);
        headings.push(json!({"cpu": cpu, "spans": lane.len()}));
    }
    for lane in tids.iter().map(|tid| &lanes.threads[tid]) {
        encoder.push(lane);
        let last_name = lane.last().map(|span| encoder.number(&span.thread));
        headings.push(json!({"thread": last_name, "spans": lane.len()}));
    }
    let ticks = |stretch: &Range<u64>| [stretch.start, stretch.end].map(|time_ns| encoder.tick(time_ns));
    let stall = |(tids, when): &(IndexSet<u32>, _)| json!({"when": ticks(when), "tids": Vec::from_iter(tids)});
    let mut outline = json!({
        "tickNs": TICK_NS,
        "originSeconds": origin_s as i64 + i64::from(local.offset().seconds()),
        "zone": local.strftime("%Z").to_string(),
        "extent": ticks(&trace.extent),
        "stretches": Vec::from_iter(trace.stretches.iter().map(ticks)),
        "stalls": Vec::from_iter(stalls.iter().map(|placed| placed.as_ref().map(stall))),
        "parties": {INTERRUPT_TID.to_string(): "an interrupt", OTHER_TENANTS_TID.to_string(): "(other tenants)"},
        "lanes": headings,
    });
    let (threads, packed) = encoder.finish();
    outline["threads"] = json!(threads);
    let caption = caption(trace, threads_left_out);
    Some(
        html! { div #schedule data-outline=(outline) data-lanes=(packed) { (card("Schedule", &caption, controls())) } },
    )
}

/// Says what part of the measurement it shows.
fn caption(trace: &KeptTrace, threads_left_out: usize) -> String {
    let kept_ns: u64 = trace.stretches.iter().map(|stretch| stretch.end - stretch.start).sum();
    let [kept, traced] = [kept_ns, trace.traced_ns].map(|time_ns| duration(time_ns as f64));
    let time = if kept_ns < trace.traced_ns {
        format!("{kept} of the {traced} that were traced: the end, and the surroundings of the worst stalls")
    } else {
        "All that was traced".into()
    };
    match threads_left_out {
        0 => time,
        count => format!("{time}. Less busy threads are only on the CPUs' lanes: {} of them", exact(count as u64)),
    }
}

/// The legend also gives the script each state's colour and words.
fn controls() -> Markup {
    let is_faint = |state| matches!(state, ThreadState::Asleep(reason) if IDLE_REASONS.contains(&reason));
    html! {
        noscript { p.dim { "The schedule needs JavaScript." } }
        div.viewer hidden {
            div.tools {
                button type="button" data-zoom="0.5" title="Zoom in" { "+" }
                button type="button" data-zoom="2" title="Zoom out" { "−" }
                button type="button" data-zoom="Infinity" { "All" }
                output {}
                small { "Drag to pan. Ctrl and the wheel, a pinch or a double click zooms." }
            }
            canvas.ruler role="img" aria-label="The whole trace, with its stalls and the part that is in view" {}
            div.lanes tabindex="0" { div { canvas role="img" aria-label="The states of CPUs and threads" {} } }
            ul.legend {
                @for state in states() {
                    li data-phrase=(state.phrase()) { i.(class(state)).faint[is_faint(state)] {} (state.name()) }
                }
                li data-phrase="running, not measured" { i.outsider {} "running, not measured" }
                li.gap { i {} "not traced, or not kept" }
            }
        }
    }
}
