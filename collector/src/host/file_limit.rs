//! A need for descriptors in, room for them out, or the limit that is in the way.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// What collection opens as it goes: the iterator, folders, outputs.
const SPARE: u64 = 16;
/// With less than this left over, the soft limit is raised. An embedding program's children inherit
/// it, so it is not raised without need.
const COMFORT: u64 = 256;

/// Makes sure that `wanted` more can be opened. `purpose` completes "too low for".
pub fn make_room(wanted: usize, purpose: &str) -> Result<(), String> {
    // Before Linux 6.2, procfs's `fd_count` would also count `.`, `..` and the descriptors that it opens itself.
    let needed = (std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count) + wanted) as u64 + SPARE;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if let Some(maximum) = maximum.filter(|&maximum| maximum < needed) {
        return Err(format!(
            "the hard limit on open files, {maximum}, is too low for {purpose}; raise it to {needed} or more \
             (ulimit -Hn, LimitNOFILE)"
        ));
    }
    if current.is_some_and(|current| current < needed + COMFORT) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
    Ok(())
}
