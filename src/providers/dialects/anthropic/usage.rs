//! Finds the token counts in a Messages answer, whether it is a stream of events or one JSON object.

use serde_json::Value;

use crate::base::event::Usage;
use crate::boundary::gateway::Meter;

/// Of a longer event or answer nothing is read.
pub const MAX_EVENT_BYTES: usize = 32 << 20;

/// Each count by its name in `usage`, and in the metrics that Bedrock adds. The last is the output.
const COUNTS: [(&str, &str); 4] = [
    ("input_tokens", "inputTokenCount"),
    ("cache_creation_input_tokens", "cacheWriteInputTokenCount"),
    ("cache_read_input_tokens", "cacheReadInputTokenCount"),
    ("output_tokens", "outputTokenCount"),
];

/// The counts of one answer. An event states running totals, so the highest of each is kept.
#[derive(Default)]
pub struct Tally(Option<[u64; 4]>);

impl Tally {
    pub fn read(&mut self, event: &[u8]) {
        // Most events are a few words of text, and not worth parsing.
        let words = ["\"usage\"", "\"error\"", "invocationMetrics\""];
        if !words.iter().any(|word| memchr::memmem::find(event, word.as_bytes()).is_some()) {
            return;
        }
        let Ok(event) = serde_json::from_slice::<Value>(event) else { return };
        if event["type"] == "error" {
            self.note_error();
        }
        for (index, (name, metric)) in COUNTS.into_iter().enumerate() {
            let metrics = &event["amazon-bedrock-invocationMetrics"];
            let stated = [&event["usage"][name], &event["message"]["usage"][name], &metrics[metric]];
            for count in stated.into_iter().filter_map(Value::as_u64) {
                let highest = &mut self.0.get_or_insert_default()[index];
                *highest = count.max(*highest);
            }
        }
    }

    /// An answer that is only an error has used no tokens, which is a count too.
    pub fn note_error(&mut self) {
        self.0.get_or_insert_default();
    }

    pub fn usage(&self) -> Option<Usage> {
        let [input, written, read, output_tokens] = self.0?;
        Some(Usage { input_tokens: input.saturating_add(written).saturating_add(read), output_tokens })
    }
}

/// Tells the two forms apart by their first byte, since LLM gateways do not all keep the content type.
#[derive(Default)]
pub struct TextMeter {
    tally: Tally,
    is_json: Option<bool>,
    /// The unfinished line, or all of the JSON so far.
    held: Vec<u8>,
}

impl TextMeter {
    fn hold(&mut self, bytes: &[u8]) {
        self.held.extend_from_slice(&bytes[..bytes.len().min(MAX_EVENT_BYTES - self.held.len())]);
    }
}

impl Meter for TextMeter {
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
