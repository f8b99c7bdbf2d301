//! Splits an answer into the JSON objects that may state its tokens: each event of a stream, or the whole.

use crate::base::event::Usage;
use crate::boundary::gateway::Meter;

/// Of a longer event or answer nothing is read.
pub const MAX_EVENT_BYTES: usize = 32 << 20;

/// Knows where one API states its counts.
pub trait Counts: Send {
    fn read(&mut self, event: &[u8]);

    /// `None` while the answer has stated none.
    fn usage(&self) -> Option<Usage>;
}

/// Tells the two forms apart by their first byte, since LLM gateways do not all keep the content type.
#[derive(Default)]
pub struct TextMeter<T> {
    tally: T,
    is_json: Option<bool>,
    /// The unfinished line, or all of the JSON so far.
    held: Vec<u8>,
}

impl<T> TextMeter<T> {
    fn hold(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(&bytes[..bytes.len().min(MAX_EVENT_BYTES - self.held.len())]);
    }
}

impl<T: Counts> Meter for TextMeter<T> {
    fn read(&mut self, bytes: &[u8]) -> Option<Usage> {
        self.is_json = self.is_json.or_else(|| bytes.trim_ascii_start().first().map(|first| *first == b'{'));
        if self.is_json? {
            self.hold(bytes);
            if bytes.trim_ascii_end().ends_with(b"}") {
                self.tally.read(&self.held);
            }
            return self.tally.usage();
        }
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            self.hold(piece);
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                if let Some(data) = self.held.trim_ascii_start().strip_prefix(b"data:") {
                    self.tally.read(data);
                }
                self.held.clear();
            }
        }
        self.tally.usage()
    }
}
