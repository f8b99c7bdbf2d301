//! Guesses from a variable's name whether it holds a secret.

const SECRET_ENDINGS: [&str; 8] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "CREDENTIAL", "CREDENTIALS"];
const SECRET_WORDS: [&str; 6] = ["KEY", "PAT", "PASS", "JWT", "AUTH", "SECRETS"];
/// Words which say that a value is about a secret, or is meant to be seen.
const PUBLIC_WORDS: [&str; 5] = ["PUBLIC", "PUB", "PUBLISHABLE", "CACHE", "GPG"];
const LABEL_ENDINGS: [&str; 14] = [
    "ID",
    "NAME",
    "FILE",
    "PATH",
    "DIR",
    "URL",
    "URI",
    "SOCK",
    "ARN",
    "USER",
    "USERNAME",
    "TYPE",
    "HOST",
    "FINGERPRINT",
];

/// Whether a variable's name says that it holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let has = |list: &[&str]| words.iter().any(|word| list.contains(word));
    let is_plain = words.iter().any(|word| SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending)));
    let is_label = words.last().is_some_and(|last| LABEL_ENDINGS.contains(last)) && !name.ends_with("SECRET_ID");
    !is_label && (is_plain || has(&["PRIVATE"]) && has(&["KEY"]) || has(&SECRET_WORDS) && !has(&PUBLIC_WORDS))
}
