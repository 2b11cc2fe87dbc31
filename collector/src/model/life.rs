//! Says who a process is: its parent, its start, its end and its arguments.

use std::sync::Arc;

use slicestat_common::processes::ARGUMENT_BYTES;

use crate::text;

/// What is known of a process beyond its key and name. Times are by the clock of [`Interval::clock_ns`].
///
/// [`Interval::clock_ns`]: super::Interval::clock_ns
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Life {
    /// Zero if the parent is outside the reader's pid namespace, or there is none.
    pub ppid: Option<u32>,
    /// None for a process that is older than the collection.
    pub started_ns: Option<u64>,
    pub end: Option<End>,
    pub arguments: Option<Arc<Arguments>>,
}

/// How a process's program ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    /// The process ended. `status` is its exit code, or 128 plus the signal that ended it.
    Exit { at_ns: u64, status: u8 },
    /// The process went on to another program.
    Exec,
    /// The same, for a fork that did next to nothing else.
    ExecAfterFork,
}

impl Life {
    /// Fills in what only an `earlier` record of the same program knew. The parent is the first that was seen.
    pub fn inherit(&mut self, earlier: &Self) {
        self.ppid = earlier.ppid.or(self.ppid);
        self.started_ns = earlier.started_ns.or(self.started_ns);
        self.end = self.end.or(earlier.end);
        self.arguments = self.arguments.take().or_else(|| earlier.arguments.clone());
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.end, Some(End::Exit { .. }))
    }

    pub fn is_bare_fork(&self) -> bool {
        self.end == Some(End::ExecAfterFork)
    }

    /// Moves its times to a clock that is ahead by `by_ns`, which wraps for one that is behind.
    pub(super) fn shift(&mut self, by_ns: u64) {
        self.started_ns = self.started_ns.map(|ns| ns.wrapping_add(by_ns));
        if let Some(End::Exit { at_ns, .. }) = &mut self.end {
            *at_ns = at_ns.wrapping_add(by_ns);
        }
    }
}

/// A process's command line.
#[derive(Clone, Debug, PartialEq)]
pub struct Arguments {
    /// The arguments, with a zero between each two.
    pub text: Arc<str>,
    /// Whether there were more than [`ARGUMENT_BYTES`].
    pub is_cut: bool,
}

impl Arguments {
    /// Parses the start of a command line of `length` bytes. Zeros at its end are dropped, since titles are padded with
    /// them. None if that leaves nothing.
    pub fn parse(bytes: &[u8], length: usize) -> Option<Self> {
        let bytes = &bytes[..bytes.len().min(length).min(ARGUMENT_BYTES)];
        let used = bytes.iter().rposition(|&byte| byte != 0)? + 1;
        let words: Vec<_> = bytes[..used].split(|&byte| byte == 0).map(text::from_bytes).collect();
        Some(Self { text: words.join("\0").into(), is_cut: length > ARGUMENT_BYTES && used + 1 >= ARGUMENT_BYTES })
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split('\0')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(bytes: &[u8]) -> Option<(Vec<String>, bool)> {
        Arguments::parse(bytes, bytes.len()).map(|it| (it.words().map(String::from).collect(), it.is_cut))
    }

    #[test]
    fn arguments_keep_their_bounds_and_lose_their_padding() {
        assert_eq!(parse(b"cc\0\0a b\0\xff\0"), Some((["cc", "", "a b", "\\xff"].map(String::from).into(), false)));
        assert_eq!(parse(&[&b"db: writer"[..], &[0; 5000]].concat()), Some((vec!["db: writer".into()], false)));
        assert_eq!(parse(b"\0\0"), None);
    }

    #[test]
    fn long_arguments_are_cut_and_say_so() {
        let line = |length| [vec![b'x'; length], vec![0]].concat();
        assert_eq!(parse(&line(ARGUMENT_BYTES - 1)), Some((vec!["x".repeat(ARGUMENT_BYTES - 1)], false)));
        assert_eq!(parse(&line(ARGUMENT_BYTES + 1)), Some((vec!["x".repeat(ARGUMENT_BYTES)], true)));
    }
}
