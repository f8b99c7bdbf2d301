//! Finds the token counts in a Messages answer.

use serde_json::Value;

use crate::base::event::Usage;
use crate::providers::dialects::meter::Counts;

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
    /// An answer that is only an error has used no tokens, which is a count too.
    pub fn note_error(&mut self) {
        self.0.get_or_insert_default();
    }
}

impl Counts for Tally {
    fn read(&mut self, event: &[u8]) {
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

    fn usage(&self) -> Option<Usage> {
        let [input, written, read, output_tokens] = self.0?;
        Some(Usage { input_tokens: input.saturating_add(written).saturating_add(read), output_tokens })
    }
}
