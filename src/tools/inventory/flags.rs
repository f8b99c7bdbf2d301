//! Finds an argument whose value only the running job knows, and which could be a flag that matters.

use super::job::array_in;
use super::launch::among;

/// The flags of any agent that take no value. What follows `-p` is a prompt either way.
const SWITCHES: &str = "-- -p --print --prompt -q --quiet -y --yolo -d --debug --verbose --json --bare --continue \
    --full-auto --ephemeral --search --oss --skip-git-repo-check --strict-mcp-config --no-session-persistence \
    --dangerously-skip-permissions --dangerously-bypass-approvals-and-sandbox --allow-all --allow-all-tools --silent";
const LISTS: &str =
    "--allowedTools --allowed-tools --disallowedTools --disallowed-tools --tools --add-dir --mcp-config";
/// Their values decide about prompts or the sandbox.
const DECISIVE: &str = "--permission-mode --settings --setting-sources --allowedTools --allowed-tools --sandbox -s \
    -c --config --approval-mode --allow-tool";
const SUBCOMMANDS: &str = "exec e review resume";

/// `is_quoted` tells whether an expansion stays one word.
pub fn unknown(args: &[String], is_quoted: impl Fn(&str) -> bool) -> Option<String> {
    let (mut flag, mut operands) = ("", Vec::new());
    for arg in args {
        let word = match arg.split_once('=').filter(|_| arg.starts_with('-')) {
            Some((name, value)) => {
                flag = name;
                value
            }
            None if arg.starts_with('-') && arg != "-" => {
                flag = if among(SWITCHES, arg) { "" } else { arg };
                continue;
            }
            None => arg,
        };
        let is_decisive =
            among(DECISIVE, flag) && (word.starts_with('$') || word.starts_with("sandbox") && word.contains('$'));
        if is_decisive || word.starts_with('$') && is_named_like_flags(word) {
            return Some(word.to_owned());
        }
        if flag.is_empty() && !among(SUBCOMMANDS, word) {
            operands.push(word);
        }
        flag = if among(LISTS, flag) { flag } else { "" };
    }
    // A lone operand in quotes is the prompt.
    let is_unknown = |word: &&&str| word.starts_with('$') && (operands.len() > 1 || !is_quoted(word));
    operands.iter().find(is_unknown).map(ToString::to_string)
}

fn is_named_like_flags(word: &str) -> bool {
    let lower = word.to_ascii_lowercase();
    let mut parts = lower.split(|c: char| !c.is_ascii_alphabetic());
    array_in(word).is_some() || parts.any(|part| among("flag flags args opts options", part))
}
