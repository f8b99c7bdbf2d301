//! Tells which values the job already shows to anyone who can read the repository or its pipelines.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use memchr::memmem;

use crate::base::host::{Environment, Git};

/// They name the repository, the branch, the commit and the job.
const JOB_VARIABLES: &str = "GITHUB_REPOSITORY GITHUB_REF GITHUB_HEAD_REF GITHUB_BASE_REF GITHUB_SHA GITHUB_WORKFLOW \
    GITHUB_JOB CI_PROJECT_PATH CI_COMMIT_REF_NAME CI_COMMIT_SHA CI_MERGE_REQUEST_TARGET_BRANCH_NAME CI_JOB_NAME";
/// A word of a name seldom mixes letters and digits over this length, or reaches twice this length.
const RANDOM_WORD: usize = 8;

/// Those of `values` that are public. Where git cannot tell, a value stays a secret.
pub(super) fn public_values<'v>(
    values: Vec<&'v str>,
    env: &Environment,
    root: &Path,
    arguments: &[String],
) -> Vec<&'v str> {
    let names = JOB_VARIABLES.split_ascii_whitespace().filter_map(|name| env.get(name));
    let names: Vec<String> = names.chain(root.to_str()).map(slug).collect();
    let is_named = |value: &&str| {
        // A real key can get into a prompt or a command line by mistake, and must then still be redacted.
        let is_argument = !looks_random(value) && arguments.iter().any(|argument| argument.contains(*value));
        let slug = slug(value);
        is_argument || names.iter().any(|name| name.contains(&slug))
    };
    let (mut public, mut rest): (Vec<_>, Vec<_>) =
        values.into_iter().filter(|value| !value.contains('\n')).partition(is_named);
    let Ok(git) = Git::find(env, root) else { return public };
    let questions: [&[&str]; 3] = [
        &["for-each-ref", "--format=%(refname)"],
        &["ls-tree", "-r", "-z", "--name-only", "HEAD"],
        // The values go to standard input, since any user can read a command line.
        &["grep", "--no-color", "-I", "-h", "-o", "-F", "-f", "-", "HEAD"],
    ];
    for question in questions {
        if rest.is_empty() {
            break;
        }
        let answer = ask(git.in_checkout(root).args(question), &rest.join("\n")).unwrap_or_default();
        public.extend(rest.extract_if(.., |value| memmem::find(&answer, value.as_bytes()).is_some()));
    }
    public
}

fn ask(git: &mut Command, input: &str) -> Option<Vec<u8>> {
    let ((reader, mut writer), input) = (std::io::pipe().ok()?, input.to_owned());
    std::thread::spawn(move || writer.write_all(input.as_bytes()));
    Git::output(git.stdin(reader)).ok()
}

/// Tools derive their keys from a name by changing its case and punctuation, as in `acme_app` for `Acme/app`.
fn slug(text: &str) -> String {
    text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "-")
}

fn looks_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| {
        word.len() >= 2 * RANDOM_WORD || word.len() >= RANDOM_WORD && word.contains(|c: char| c.is_ascii_digit())
    })
}
