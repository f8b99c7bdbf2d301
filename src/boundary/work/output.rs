//! Passes the jail's output on to ours: searched, redacted and inert, in bounded memory.

use std::borrow::Cow;
use std::io::{self, Read};

use super::watch::Watch;
use crate::base::console::{Line, Stream};
use crate::base::secrets::Secrets;

/// A longer line is broken.
const MAX_LINE: usize = 256 * 1024;
/// Kept back at a break, so that a secret across it is still redacted whole.
const OVERLAP: usize = 16 * 1024;

pub(super) fn relay(mut from: impl Read, to: Stream, watch: &Watch) -> io::Result<()> {
    let mut scanner = watch.secrets.scanner();
    let mut reported = Vec::new();
    let mut buffer = vec![0; 64 * 1024];
    let mut pending = Vec::new();
    loop {
        let count = from.read(&mut buffer)?;
        scanner.feed(&buffer[..count]);
        let found = scanner.found();
        watch.report(found.iter().filter(|found| !reported.contains(*found)).cloned());
        reported = found;
        pending.extend_from_slice(&buffer[..count]);
        let ready = take_ready(&mut pending, count == 0, &watch.secrets);
        if !ready.is_empty() {
            printable(&ready, &watch.secrets).print_within_allowance(to);
        }
        if count == 0 {
            return Ok(());
        }
    }
}

fn take_ready(pending: &mut Vec<u8>, is_last: bool, secrets: &Secrets) -> Vec<u8> {
    let end = match memchr::memrchr(b'\n', pending) {
        _ if is_last => pending.len(),
        Some(newline) => newline + 1,
        None if pending.len() > MAX_LINE => {
            *pending = secrets.redact_bytes(pending).into_owned();
            let end = pending.len().saturating_sub(OVERLAP);
            let is_continuation = |at: &usize| pending[*at] & 0xc0 == 0x80;
            (end.saturating_sub(3)..=end).rev().find(|at| !is_continuation(at)).unwrap_or(end)
        }
        None => 0,
    };
    let rest = pending.split_off(end);
    std::mem::replace(pending, rest)
}

fn printable(bytes: &[u8], secrets: &Secrets) -> Line {
    let redacted = secrets.redact_bytes(bytes);
    let text = String::from_utf8_lossy(&redacted);
    let line = Line::plain(&text);
    // Dropping an escape code can join the halves of a secret.
    match (line.text() != text).then(|| secrets.redact(line.text())) {
        Some(Cow::Owned(again)) => Line::plain(again),
        _ => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::secrets::{Decoys, Secret};

    const SECRET: &str = "tok-0123456789-abcdefghij";

    fn secrets() -> Secrets {
        Secrets::new(vec![("TOKEN".into(), Secret::new(SECRET))], &Decoys::fresh().unwrap()).unwrap()
    }

    #[test]
    fn a_secret_at_the_break_of_an_endless_line_is_redacted() {
        let secrets = secrets();
        for offset in [MAX_LINE - OVERLAP - 5, MAX_LINE - 5] {
            let line = format!("{}{SECRET}{}", " ".repeat(offset), " ".repeat(MAX_LINE));
            let (first, second) = line.as_bytes().split_at(MAX_LINE + 1);
            let mut pending = first.to_vec();
            let mut shown = printable(&take_ready(&mut pending, false, &secrets), &secrets).text().to_owned();
            assert!(pending.len() <= OVERLAP + 3);
            pending.extend(second);
            shown += printable(&take_ready(&mut pending, true, &secrets), &secrets).text();
            assert_eq!(shown.trim(), "[redacted]");
        }
    }

    #[test]
    fn a_secret_split_by_an_escape_code_is_redacted() {
        let split = format!("{}\x1b[0m{}", &SECRET[..12], &SECRET[12..]);
        assert_eq!(printable(split.as_bytes(), &secrets()).text(), "[redacted]");
    }
}
