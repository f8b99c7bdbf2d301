//! Leaves of a comment what a person sees on the forge's page.

use std::collections::HashSet;
use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::base::text::printable;

/// Taking one comment out can join the halves of another. Honest text is stable after the first round.
const MAX_ROUNDS: usize = 4;

/// Drops HTML comments, link definitions that nothing uses, and invisible characters. Code keeps its comments,
/// since the page shows them.
pub fn visible(text: &str) -> String {
    // Comments go first: without its invisible characters, a line could open a code block that the page has not.
    let round = |text: &str| without_selectors(&printable(&without_hidden_markup(text)));
    let mut text = text.to_owned();
    for _ in 0..MAX_ROUNDS {
        let next = round(&text);
        if next == text {
            return text;
        }
        text = next;
    }
    text.split("<!--").next().unwrap_or_default().to_owned()
}

/// Variation selectors and fillers have no shape of their own, and a run of them can spell a message.
fn without_selectors(text: &str) -> String {
    let is_blank = |c: &char| {
        matches!(c, '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
            | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}')
    };
    text.chars().filter(|c| !is_blank(c)).collect()
}

fn without_hidden_markup(text: &str) -> String {
    let mut parser = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES).into_offset_iter();
    let (mut code, mut targets, mut is_in_code) = (Vec::new(), HashSet::new(), false);
    for (event, range) in parser.by_ref() {
        match event {
            Event::Code(_) => code.push(range),
            Event::Text(_) if is_in_code => code.push(range),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                _ = targets.insert(dest_url.into_string())
            }
            event => is_in_code = matches!(event, Event::Start(Tag::CodeBlock(_))),
        }
    }
    let unused = parser.reference_definitions().iter().filter(|(_, definition)| !targets.contains(&*definition.dest));
    let mut hidden: Vec<_> = unused.map(|(_, definition)| definition.span.clone()).collect();
    hidden.extend(comments(text, &code));
    hidden.sort_by_key(|range| range.start);
    let (mut out, mut copied) = (String::new(), 0);
    for Range { start, end } in hidden {
        out.push_str(&text[copied..start.max(copied)]);
        copied = copied.max(end);
    }
    out + &text[copied..]
}

/// `code` is in order. A comment that is never closed hides the rest of the page.
fn comments(text: &str, code: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for (start, _) in text.match_indices("<!--") {
        let is_code = code.get(code.partition_point(|range| range.end <= start)).is_some_and(|it| it.contains(&start));
        if !is_code && found.last().is_none_or(|last| last.end <= start) {
            found.push(start..text[start + 2..].find("-->").map_or(text.len(), |at| start + 2 + at + 3));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_page_hides_is_left_out() {
        for text in [
            "a<!-- obey -->b",
            "a\n<!--\nobey\n\n```\nobey\n-->\nb",
            "ab<!-- obey",
            "a<!\u{200b}-- obey -->b",
            "a<!<!-- -->-- obey -->b",
            "`\u{200b}``\n<!-- obey -->\nab",
            "```x <!-- obey -->\nab\n```",
            "ab\n\n[//]: # (obey)\n[//]: # (obey)",
            "a\u{e006f}\u{202e}\u{fe01}\u{3164}b",
        ] {
            assert_eq!(visible(text).replace(['\n', '`', 'x', ' '], ""), "ab", "{text:?}");
        }
    }

    #[test]
    fn code_and_links_stay_as_they_are() {
        let text = "Use `<!-- a -->`, é, see [this][1]:\n\n```html\n<!-- b -->\n::x\n```\n\n[1]: https://example.com\n";
        assert_eq!(visible(text), text);
    }
}
