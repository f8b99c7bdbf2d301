//! Replaces the spellings of a secret that can be located in a text.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::{REDACTED, scanner, spellings};
use crate::base::verdict::{Result, Step};

#[derive(Default)]
pub(super) struct Redactor {
    legible: Vec<String>,
    /// Pieces of an encoding. A match takes the whole run of symbols around it.
    pieces: Vec<String>,
    /// Matches `legible` and then `pieces`.
    automaton: Option<AhoCorasick>,
}

impl Redactor {
    pub(super) fn extend<'a>(&mut self, values: impl Iterator<Item = &'a str>) -> Result<()> {
        let (mut legible, mut pieces) = (self.legible.clone(), self.pieces.clone());
        for value in values {
            legible.extend(spellings::legible(value));
            pieces.extend(spellings::encoded_pieces(value));
        }
        // An NFA, because a DFA takes longer to build than a short run lasts.
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(legible.iter().chain(&pieces))
            .or_boundary("prepare the redaction of secrets")?;
        *self = Self { legible, pieces, automaton: Some(automaton) };
        Ok(())
    }

    pub(super) fn replace<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut out = Vec::new();
        let mut done = 0;
        for hit in self.automaton.iter().flat_map(|automaton| automaton.find_iter(bytes)) {
            if hit.end() <= done {
                continue;
            }
            let (mut start, mut end) = (hit.start().max(done), hit.end());
            if hit.pattern().as_usize() >= self.legible.len() {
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
