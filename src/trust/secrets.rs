//! Which of the runner's variables hold real secrets.

use percent_encoding::percent_decode_str;

use super::variables::{MODEL_KEYS, PROXY_VARIABLES};
use crate::base::host::Environment;
use crate::base::secrets::{Secret, is_secret_name};
use crate::policy::Policy;

/// A guessed secret this long does not turn up in honest text by chance.
const LONG: usize = 16;

/// The label and the value of each secret that must not leave the runner.
pub fn real_secrets(env: &Environment, policy: &Policy) -> Vec<(String, Secret)> {
    let credentials = policy.network.credential_names();
    let is_passed = |name: &str| policy.env.pass.iter().any(|passed| passed == name);
    // A value that the policy hands in is no secret, under whichever other name the runner has it too.
    let handed_in: Vec<&str> = env.iter().filter(|(name, _)| is_passed(name)).map(|(_, value)| value).collect();
    let mut named = Vec::new();
    let mut guessed = Vec::new();
    for (name, value) in env.iter().map(|(name, value)| (name, value.trim())) {
        if MODEL_KEYS.contains(&name) || credentials.contains(&name) {
            named.push((name.to_owned(), value.to_owned()));
        } else if PROXY_VARIABLES.contains(&name.to_uppercase().as_str()) {
            named.extend(url_password(value).map(|password| (format!("the password in {name}"), password)));
        } else if is_secret_name(name) && looks_secret(value) && !handed_in.iter().any(|given| given.contains(value)) {
            guessed.push((name.to_owned(), value.to_owned()));
        }
    }
    let mut secrets: Vec<(String, Secret)> = Vec::new();
    for (label, value) in named.into_iter().chain(guessed) {
        if !value.is_empty() && secrets.iter().all(|(_, known)| known.expose() != value) {
            secrets.push((label, Secret::new(value)));
        }
    }
    secrets
}

fn looks_secret(value: &str) -> bool {
    let is_url = value.contains("://") && !value.contains(['\n', '{']);
    value.len() >= LONG && !is_url && !is_path(value)
}

/// One base64 secret in 64 begins with a slash too, but has no dot and mixes cases with digits.
fn is_path(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_random = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) && !value.contains(['.', '_', '-']);
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start)) && !(is_random && value.len() >= 32)
}

fn url_password(value: &str) -> Option<String> {
    let (userinfo, _) = value.split_once("://").map_or(value, |(_, rest)| rest).rsplit_once('@')?;
    let (_, password) = userinfo.split_once(':')?;
    Some(percent_decode_str(password).decode_utf8_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn real_secrets_are_the_named_ones_and_long_values_of_secret_names() {
        let env: Environment = [
            ("ANTHROPIC_API_KEY", "model-key"),
            ("REGISTRY_LOGIN", "rule-value\n"),
            ("https_proxy", "http://user:p%40ssword1@proxy.example:3128"),
            ("AWS_SECRET_ACCESS_KEY", "/Q83vEjRWeJq83vEjRWeJq83vEjRWeJq83vEjRWe"),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "eyJ0123456789abcdef"),
            ("PGPASSWORD", "correct horse battery"),
            ("ACTIONS_ID_TOKEN_REQUEST_URL", "https://tokens.example/0123456789"),
            ("AWS_ACCESS_KEY_ID", "AKIA0123456789ABCDEF"),
            ("CACHE_KEY", "linux-node-0123456789abcdef"),
            ("DB_PASSWORD", "postgres"),
            ("DEPLOY_KEY", "/builds/acme/app.tmp/DEPLOY_KEY"),
            ("GIT_AUTHOR_EMAIL", "release-bot@example.com"),
            ("SSH_AUTH_SOCK", "/tmp/ssh-0123456789/agent.1"),
            ("TEST_TOKEN", "handed-in-0123456789"),
            ("TEST_TOKEN_TOO", "handed-in-0123456789"),
            ("TOKENIZERS_PARALLELISM", "false-0123456789abcdef"),
        ]
        .into_iter()
        .collect();
        let yaml = "{version: 1, network: {allow: [{host: a.example, credential: REGISTRY_LOGIN}]}}";
        let mut policy = Policy::parse("cordon.yml", yaml.as_bytes()).unwrap();
        policy.env.pass.push("TEST_TOKEN".into());
        let real = real_secrets(&env, &policy);
        let labels: Vec<&str> = real.iter().map(|(label, _)| label.as_str()).collect();
        let named = ["ANTHROPIC_API_KEY", "REGISTRY_LOGIN", "the password in https_proxy"];
        assert_eq!(labels, [named, ["ACTIONS_ID_TOKEN_REQUEST_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD"]].concat());
        assert_eq!([real[1].1.expose(), real[2].1.expose()], ["rule-value", "p@ssword1"]);
    }
}
