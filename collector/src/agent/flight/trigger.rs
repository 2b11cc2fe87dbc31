//! Says what sets off a dump.

use std::fmt;
use std::time::Duration;

use crate::model::{Reason, ThreadState};

/// The name that a dump on SIGUSR1 has in place of a state.
pub const SIGNAL: &str = "signal";

/// One stretch of `state` that lasts `time` or longer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trigger {
    pub state: ThreadState,
    pub time: Duration,
}

/// Whether threads also wait for work in this state, so that its length alone does not make a stall.
pub fn may_be_idle(state: ThreadState) -> bool {
    use Reason::{Futex, Kernel, Other, Poll, Stream};
    matches!(state, ThreadState::Asleep(Futex | Poll | Stream | Kernel | Other))
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.state.name(), humantime::format_duration(self.time).to_string().replace(' ', ""))
    }
}
