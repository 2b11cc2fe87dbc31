//! Wraps bodies in checksummed frames, and finds the intact frames in possibly damaged input.
//!
//! A frame's head is the same in every version, so that any release can tell a newer file from a damaged one.

use std::io::{self, Read};
use std::ops::Range;

pub const MARK: [u8; 8] = *b"\x89SLICE\r\n";
/// The mark, the version, the body's length and checksum, and the checksum of all those.
const HEAD_BYTES: usize = 22;
/// The limit on a body, and on what it decompresses to.
pub const MAX_BYTES: usize = 32 << 20;
const READ_BYTES: usize = 64 << 10;

pub fn encode(version: u16, body: &[u8]) -> Vec<u8> {
    let (length, checksum) = (body.len() as u32, crc32(body));
    let head = [&MARK[..], &version.to_le_bytes(), &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
    [&head[..], &crc32(&head).to_le_bytes(), body].concat()
}

pub fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub struct Frame<'a> {
    /// Where it lies in the source.
    pub place: Range<u64>,
    pub version: u16,
    pub body: &'a [u8],
}

pub struct Frames<R> {
    source: R,
    buffer: Vec<u8>,
    /// The bytes consumed from the buffer, and from the source as a whole.
    passed: usize,
    pub offset: u64,
    /// Where the last damaged frame claimed to end.
    damaged_until: u64,
}

impl<R: Read> Frames<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), passed: 0, offset: 0, damaged_until: 0 }
    }

    /// The next intact frame, if one starts before the offset `limit`.
    pub fn next(&mut self, limit: u64) -> io::Result<Option<Frame<'_>>> {
        while self.offset < limit {
            let ahead = self.peek(HEAD_BYTES)?;
            let Some(head) = ahead.first_chunk::<HEAD_BYTES>() else {
                let rest = ahead.len();
                self.pass(rest);
                break;
            };
            let word = |at: usize| u32::from_le_bytes([head[at], head[at + 1], head[at + 2], head[at + 3]]);
            let (version, length, checksum) = (word(8) as u16, word(10) as usize, word(14));
            if !head.starts_with(&MARK) || word(18) != crc32(&head[..18]) || length > MAX_BYTES {
                let before_mark = 1 + ahead[1..].iter().take_while(|&&byte| byte != MARK[0]).count();
                self.pass(before_mark);
                continue;
            }
            let (bytes, ahead) = (HEAD_BYTES + length, self.peek(HEAD_BYTES + length)?);
            let is_intact = ahead.get(HEAD_BYTES..bytes).is_some_and(|body| crc32(body) == checksum);
            let (present, place) = (bytes.min(ahead.len()), self.offset..self.offset + bytes as u64);
            if is_intact {
                self.pass(bytes);
                return Ok(Some(Frame { place, version, body: &self.buffer[self.passed - length..self.passed] }));
            }
            // If a frame has lost bytes, the next one starts inside it. Searching only one level deep
            // keeps the time linear.
            self.pass(if place.start < self.damaged_until { present } else { HEAD_BYTES });
            self.damaged_until = place.end;
        }
        Ok(None)
    }

    /// At least `bytes` of what comes next, unless the source ends first.
    fn peek(&mut self, bytes: usize) -> io::Result<&[u8]> {
        if self.buffer.len() - self.passed < bytes {
            self.buffer.drain(..std::mem::take(&mut self.passed));
            let wanted = (bytes - self.buffer.len()).max(READ_BYTES);
            self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.passed..])
    }

    fn pass(&mut self, bytes: usize) {
        self.passed += bytes;
        self.offset += bytes as u64;
    }
}
