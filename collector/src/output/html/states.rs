//! Colours the states of threads, as the bars of where the time went do.

use maud::{Markup, html};

use crate::model::{Reason, ThreadState};

pub fn class(state: ThreadState) -> &'static str {
    match state {
        ThreadState::Running => "c0",
        ThreadState::Waiting => "c1",
        ThreadState::Throttled => "throttled",
        ThreadState::Asleep(Reason::Disk) => "c3",
        ThreadState::Asleep(Reason::Kernel) => "c7",
        ThreadState::Asleep(Reason::Stopped) => "c8",
        ThreadState::Asleep(Reason::Futex) => "c4",
        ThreadState::Asleep(Reason::Stream) => "c5",
        ThreadState::Asleep(Reason::Poll) => "c2",
        ThreadState::Asleep(Reason::Child) => "c9",
        ThreadState::Asleep(Reason::Timer) => "rest",
        ThreadState::Asleep(Reason::Other) => "blank",
        ThreadState::Unknown => "unknown",
    }
}

/// Its colour and its word.
pub fn badge(state: ThreadState) -> Markup {
    html! { span.state data-tip=(state.phrase()) { i class=(class(state)) {} (state.name()) } }
}
