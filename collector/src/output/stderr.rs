//! Writes slicestat's own messages. A stderr that is closed or stalled never stops the work.

use std::io::Write;
use std::sync::LazyLock;

use super::file::Stream;

/// Further messages are dropped while this much waits for the reader.
const MOST_BACKLOG: usize = 1 << 20;

static STDERR: LazyLock<Stream> = LazyLock::new(|| {
    let stream = Stream::new(std::io::stderr());
    stream.defer(true);
    stream
});

pub fn write(text: &str) {
    if STDERR.backlog() < MOST_BACKLOG {
        let _ = STDERR.clone().write_all(text.as_bytes());
    }
}

pub fn is_backed_up() -> bool {
    STDERR.backlog() > 0
}

/// Waits until the reader has taken every message.
pub fn drain() {
    let _ = STDERR.drain();
}
