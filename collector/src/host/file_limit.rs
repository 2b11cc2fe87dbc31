//! Raises the limit on open files when more descriptors are needed, or explains why it is too low.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Reserved for what is opened during collection: the iterator, folders and outputs.
const SPARE: u64 = 16;
/// The soft limit is raised if fewer descriptors than this would remain. It is not raised otherwise, because the
/// children of an embedding program inherit it.
const HEADROOM: u64 = 256;

/// Ensures that `wanted` more descriptors can be opened. In the error, `purpose` follows the words "too low for".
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
    if current.is_some_and(|current| current < needed + HEADROOM) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
    Ok(())
}
