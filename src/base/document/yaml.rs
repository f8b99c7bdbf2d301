//! Builds the tree of a YAML file, and refuses one that would cost too much to read.

use std::cell::{Cell, OnceCell};
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::{Entry, Kind, MAX_DEPTH, Node, at_line, too_deep};
use crate::base::verdict::{Failure, Result};

const MAX_EXPANDED_BYTES: usize = 8 * 1024 * 1024;
const BYTES_PER_NODE: usize = 32;
const BRACKETS_PER_TRIAL: usize = 2048;
/// Each scalar's position comes in a message that repeats all the keys above it.
const MAX_MESSAGE_BYTES: usize = 256 * 1024 * 1024;
const MARKER: &str = "(a scalar)";

/// One tree for each document in the file.
pub fn parse_yaml(file: &str, text: &str) -> Result<Vec<Node>> {
    // The parser scans a whole document before we see any of it, in time that grows with the square
    // of its bracket depth. Trying ever longer beginnings finds deep nesting while that is cheap.
    for end in trial_ends(text) {
        let trial = Reader::new(&text[..end]);
        if let Err(error) = trial.documents()
            && trial.over_limit.get().is_some()
        {
            return Err(trial.failure(file, &error));
        }
    }
    let reader = Reader::new(text);
    reader.documents().map_err(|error| reader.failure(file, &error))
}

/// Each place where the brackets may have become [`BRACKETS_PER_TRIAL`] deeper. A closing bracket counts only if no
/// string, comment or tag can have begun since its opening one.
fn trial_ends(text: &str) -> Vec<usize> {
    let (mut ends, mut depth, mut closable) = (Vec::new(), 0, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'[' | b'{' => (depth, closable) = (depth + 1, closable + 1),
            b']' | b'}' if closable > 0 => (depth, closable) = (depth - 1, closable - 1),
            b'"' | b'\'' | b'#' | b'!' => closable = 0,
            _ => {}
        }
        ends.extend((depth > (ends.len() + 1) * BRACKETS_PER_TRIAL).then_some(at));
    }
    ends
}

/// Puts the line first, and adds a fix for common mistakes that the parser's message does not explain.
pub fn yaml_failure(file: &str, text: &str, error: &yaml_serde::Error) -> Failure {
    let message = error.to_string();
    let Some(place) = error.location() else {
        let problem = if message == "repetition limit exceeded" { too_repetitive() } else { message };
        return Failure::invalid(format!("{file}: {problem}"));
    };
    let message = message.replacen(&format!(" at line {} column {}", place.line(), place.column()), "", 1);
    let failure = at_line(file, place.line(), &message);
    let line = text.lines().nth(place.line() - 1).unwrap_or_default();
    let fix = if line.trim_start_matches(' ').starts_with('\t') {
        "indent with spaces: YAML allows no tabs there".to_owned()
    } else if line.starts_with("```") {
        "remove the ``` lines, which belong to the page that this was copied from".to_owned()
    } else if message.contains("scanning an alias") {
        "put quotes around a value that starts with `*`".to_owned()
    } else if let Some(number) = text.lines().take(place.line()).position(has_misplaced_no_break_space) {
        format!("replace the no-break space on line {} with a plain one", number + 1)
    } else {
        return failure;
    };
    failure.with_fix(fix)
}

fn has_misplaced_no_break_space(line: &str) -> bool {
    line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
}

fn too_repetitive() -> String {
    format!("aliases expand past the limit of {} MiB, or of 100 uses for each value", MAX_EXPANDED_BYTES >> 20)
}

struct Reader<'a> {
    text: &'a str,
    /// The scalar that a visitor has just read. See [`Level::scalar`].
    scalar: Cell<Option<Kind>>,
    /// The line of the latest scalar.
    line: Cell<usize>,
    spent: Cell<usize>,
    message_bytes: Cell<usize>,
    over_limit: OnceCell<String>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str) -> Self {
        let (scalar, spent, message_bytes, over_limit) = Default::default();
        Self { text, scalar, line: Cell::new(1), spent, message_bytes, over_limit }
    }

    fn documents(&self) -> yaml_serde::Result<Vec<Node>> {
        let top = Level { reader: self, depth: 0 };
        yaml_serde::Deserializer::from_str(self.text).map(|document| top.deserialize(document)).collect()
    }

    /// The message is `PATH: MARKER at line L column C`, with no position for the first character of the file.
    fn note_line<E: de::Error>(&self, error: &E) -> std::result::Result<(), E> {
        let message = error.to_string();
        self.message_bytes.set(self.message_bytes.get() + message.len());
        if self.message_bytes.get() > MAX_MESSAGE_BYTES {
            return Err(self.refuse("too many values lie under very long keys".to_owned()));
        }
        let position = message.rsplit(MARKER).next().and_then(|rest| rest.strip_prefix(" at line "));
        self.line.set(position.and_then(|rest| rest.split(' ').next()?.parse().ok()).unwrap_or(1));
        Ok(())
    }

    fn refuse<E: de::Error>(&self, problem: String) -> E {
        E::custom(self.over_limit.get_or_init(|| problem))
    }

    /// Leaves the parser's path out of a message about a limit, since that path can be very long.
    fn failure(&self, file: &str, error: &yaml_serde::Error) -> Failure {
        match (self.over_limit.get(), error.location()) {
            (Some(problem), Some(place)) => at_line(file, place.line(), problem),
            _ => yaml_failure(file, self.text, error),
        }
    }
}

#[derive(Clone, Copy)]
struct Level<'a> {
    reader: &'a Reader<'a>,
    depth: usize,
}

type Built<E> = std::result::Result<Node, E>;

impl Level<'_> {
    fn below<E: de::Error>(self) -> std::result::Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(self.reader.refuse(too_deep()));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn node<E: de::Error>(self, line: Option<usize>, kind: Kind) -> Built<E> {
        let length = if let Kind::Scalar(text) | Kind::Tagged(text, _) = &kind { text.len() } else { 0 };
        self.reader.spent.set(self.reader.spent.get() + BYTES_PER_NODE + length);
        if self.reader.spent.get() > MAX_EXPANDED_BYTES {
            return Err(self.reader.refuse(too_repetitive()));
        }
        Ok(Node { line: line.unwrap_or(self.reader.line.get()), kind })
    }

    /// The parser tells a position only in an error. So a visitor puts each scalar aside and fails, and
    /// [`Level::deserialize`] joins the scalar to the error's line. A second parser, for positions alone, would
    /// disagree with this one on which files are valid.
    fn scalar<E: de::Error>(self, kind: Kind) -> Built<E> {
        self.reader.scalar.set(Some(kind));
        Err(E::custom(MARKER))
    }
}

impl<'de> DeserializeSeed<'de> for Level<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Built<D::Error> {
        from.deserialize_any(self).or_else(|error| {
            let Some(scalar) = self.reader.scalar.take() else { return Err(error) };
            self.reader.note_line(&error)?;
            self.node(None, scalar)
        })
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E: de::Error>(self, value: $type) -> Built<E> {
            self.scalar(Kind::Scalar(value.to_string()))
        })*
    };
}

impl<'de> Visitor<'de> for Level<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    visit_scalars!(visit_i128: i128, visit_u128: u128, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Built<E> {
        self.scalar(Kind::Null)
    }

    fn visit_none<E: de::Error>(self) -> Built<E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Built<A::Error> {
        let below = self.below()?;
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(below)? {
            items.push(item);
        }
        self.node(items.first().map(|item| item.line), Kind::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Built<A::Error> {
        let below = self.below()?;
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry_seed(below, below)? {
            entries.push(Entry { key: key.text().unwrap_or_default().to_owned(), line: key.line, value });
        }
        self.node(entries.first().map(|entry| entry.line), Kind::Map(entries))
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Built<A::Error> {
        let (tag, content): (String, _) = tagged.variant()?;
        let inner = content.newtype_variant_seed(self)?;
        self.node(Some(inner.line), Kind::Tagged(tag, Box::new(inner)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_scalar_has_the_line_that_it_starts_on() {
        let text = "a:\n- 1\n# a\n- true\n- \"x\\ty\"\n- &it it's\n- |\n  one\n  two\n- !tag z\n- *it\n(a scalar) at line 7 : 2.5\n";
        let tree = parse_yaml("file", text).unwrap().remove(0);
        assert_eq!(tree.scalars().iter().map(|node| node.line).collect::<Vec<_>>(), [2, 4, 5, 6, 7, 10, 6, 12]);
        assert_eq!(tree.entries().iter().map(|entry| entry.line).collect::<Vec<_>>(), [1, 12]);
    }

    #[test]
    fn only_brackets_that_may_stay_open_cost_a_trial() {
        assert!(trial_ends(&"a: {b: [c]}\n".repeat(10_000)).is_empty());
        for nesting in ["[", "[']',", "[ # ]\n"] {
            assert_eq!(trial_ends(&nesting.repeat(10_000)).len(), 4, "{nesting}");
        }
    }

    #[test]
    fn a_huge_key_over_many_values_is_refused() {
        let text = format!("? {}\n: [{}]", "k".repeat(200_000), "1,".repeat(100_000));
        assert!(parse_yaml("file", &text).unwrap_err().reason.contains("very long keys"));
    }
}
