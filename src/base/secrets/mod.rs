//! Holding, finding and redacting secrets.

mod decoys;
mod fields;
mod mask;
mod names;
mod scanner;
mod secret;
mod spellings;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use crate::base::verdict::{Result, Step};
pub use decoys::Decoys;
pub(crate) use fields::redacted;
pub use mask::{Mask, Masker};
pub use names::is_secret_name;
use scanner::Needles;
pub use scanner::Scanner;
pub use secret::{Secret, random_token};

/// A shorter value turns up in honest text by chance, so it is neither sought nor redacted.
pub const MIN_SECRET_BYTES: usize = 8;

const REDACTED: &[u8] = b"[redacted]";

/// Which secret was seen; never its value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    pub decoy: bool,
    pub label: String,
}

/// The real secrets and the decoys of one run.
pub struct Secrets {
    needles: Arc<Needles>,
    spellings: AhoCorasick,
    /// Spellings from this index on are pieces of an encoding, and take their whole run with them.
    first_piece: usize,
}

impl Secrets {
    pub fn new(real: Vec<(String, Secret)>, decoys: &Decoys) -> Result<Self> {
        let real = real.iter().map(|(label, secret)| (Found { decoy: false, label: label.clone() }, secret.expose()));
        let planted = decoys.values().map(|(label, value)| (Found { decoy: true, label: label.to_owned() }, value));
        let all: Vec<(Found, &str)> = real
            .chain(planted)
            .map(|(found, value)| (found, value.trim()))
            .filter(|(_, value)| value.len() >= MIN_SECRET_BYTES)
            .collect();
        let mut patterns: Vec<String> = all.iter().flat_map(|(_, value)| spellings::legible(value)).collect();
        let first_piece = patterns.len();
        patterns.extend(all.iter().flat_map(|(_, value)| spellings::encoded_pieces(value)));
        // An NFA, because a DFA takes longer to build than a short run lasts.
        let spellings = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(patterns)
            .or_boundary("prepare the redaction of secrets")?;
        Ok(Self { needles: Needles::new(&all), spellings, first_piece })
    }

    /// Every secret in `bytes`, under any stack of the known encodings, each once.
    pub fn find(&self, bytes: &[u8]) -> Vec<Found> {
        let mut scanner = self.scanner();
        scanner.feed(bytes);
        scanner.found()
    }

    pub fn scanner(&self) -> Scanner {
        Scanner::new(Arc::clone(&self.needles))
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.redact_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8_lossy(&bytes).into_owned()),
        }
    }

    pub fn redact_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut out = Vec::new();
        let mut done = 0;
        for hit in self.spellings.find_iter(bytes) {
            if hit.end() <= done {
                continue;
            }
            let (mut start, mut end) = (hit.start().max(done), hit.end());
            if hit.pattern().as_usize() >= self.first_piece {
                start -= bytes[done..start].iter().rev().take_while(|&&byte| scanner::is_base64(byte)).count();
                end += bytes[end..].iter().take_while(|&&byte| scanner::is_base64(byte)).count();
            }
            out.extend_from_slice(&bytes[done..start]);
            out.extend_from_slice(REDACTED);
            done = end;
        }
        if done == 0 {
            return Cow::Borrowed(bytes);
        }
        out.extend_from_slice(&bytes[done..]);
        Cow::Owned(out)
    }
}
