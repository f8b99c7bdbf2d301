//! What both CI platforms have in common: a job, and the agents that its scripts start.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::launch::{Launch, Meaning, Wrapper, interpret, is_name_character};
use super::repository::{Repository, Source};
use super::shell;
use crate::base::document::Node;

const MAX_SCRIPT_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    #[default]
    GitHub,
    GitLab,
}

/// What an agent finds around it at one step of a job.
#[derive(Clone, Default)]
pub struct Job {
    pub platform: Platform,
    /// The file that defines the job.
    pub workflow: String,
    pub name: String,
    pub triggers: Vec<String>,
    pub secrets: BTreeSet<String>,
    pub permissions: Vec<String>,
    /// By the name that scripts use: `FLAGS`, or `inputs.flags`.
    pub variables: BTreeMap<String, String>,
    pub foreign_code: ForeignCode,
}

/// What has become of a pull request's code in a job that holds secrets.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum ForeignCode {
    #[default]
    Absent,
    CheckedOut,
    /// Another step has run in that checkout, outside any boundary.
    Run,
}

pub struct Found {
    pub file: String,
    pub line: usize,
    pub job: Job,
    pub launch: Launch,
}

impl Job {
    pub fn define(&mut self, prefix: &str, variables: &Node) {
        for entry in variables.entries() {
            let value = &entry.value;
            if let Some(text) = value.text().or(value.get("value").text()).or(value.get("default").text()) {
                let text = self.value_of(text).to_owned();
                self.variables.insert(format!("{prefix}{}", entry.key), text);
            }
        }
    }

    /// What `$NAME`, `${NAME}`, `${{ env.NAME }}` or `$[[ inputs.name ]]` stands for; else the text itself.
    pub fn value_of<'a>(&'a self, text: &'a str) -> &'a str {
        let name = text.trim().strip_prefix('$').map(|rest| rest.trim_matches(['{', '}', '[', ']', ' ']));
        name.and_then(|name| self.variables.get(name.trim_start_matches("env."))).map_or(text, String::as_str)
    }

    /// Puts in the variables that name the program or hold flags. Others, such as prompts, stay as they are.
    pub fn expand(&self, words: Vec<String>) -> Vec<String> {
        let mut expanded = Vec::new();
        for word in words {
            let value = self.value_of(&word);
            if value != word && (expanded.is_empty() || value.starts_with('-')) {
                expanded.extend(split_words(value));
            } else {
                expanded.push(if value.contains(' ') && !value.starts_with('{') { word } else { value.to_owned() });
            }
        }
        expanded
    }
}

/// For an input that holds arguments, on one line or several.
pub fn split_words(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    shlex::split(&lines.join("\n")).unwrap_or_else(|| text.split_whitespace().map(str::to_owned).collect())
}

/// The names that follow each `marker` in the text.
pub fn names_after<'a>(text: &'a str, marker: &'a str) -> impl Iterator<Item = &'a str> {
    let names = text.split(marker).skip(1).filter_map(|rest| rest.split(|c| !is_name_character(c)).next());
    names.filter(|name| !name.is_empty())
}

/// Finds the agents in one step's script, and in the repository's shell scripts that it runs.
pub fn scan_script(repository: &Repository, job: &Job, source: &Source, script: &Node) -> Vec<Found> {
    let mut scan = Scan { repository, job: job.clone(), followed: BTreeSet::new(), found: Vec::new() };
    let text = script.text().unwrap_or_default();
    let locate = |command: &shell::Command| source.line_of(text, command.line, script.line, &command.words[0]);
    scan.script(job.value_of(text), &source.path, &locate, &Wrapper::None, 0);
    scan.found
}

struct Scan<'a> {
    repository: &'a Repository,
    job: Job,
    followed: BTreeSet<String>,
    found: Vec<Found>,
}

type Locate<'a> = &'a dyn Fn(&shell::Command) -> usize;

impl Scan<'_> {
    fn script(&mut self, text: &str, file: &str, locate: Locate, wrapper: &Wrapper, depth: usize) {
        if depth > MAX_SCRIPT_DEPTH {
            return self.repository.skip(format!("{file}: scripts nest deeper than {MAX_SCRIPT_DEPTH} levels"), true);
        }
        for command in shell::commands(text) {
            self.remember_assignments(&command.words);
            match interpret(&self.job.expand(command.words.clone()), wrapper) {
                Meaning::Launch(launch) => {
                    self.found.push(Found { file: file.into(), line: locate(&command), job: self.job.clone(), launch });
                }
                Meaning::Inline(script, wrapper) => {
                    self.script(&script, file, &|_| locate(&command), &wrapper, depth + 1)
                }
                Meaning::File(path, wrapper) => self.follow(&path, &wrapper, depth + 1),
                Meaning::Other => {}
            }
        }
    }

    fn remember_assignments(&mut self, words: &[String]) {
        let assignments = words.iter().skip_while(|word| *word == "export").map_while(|word| word.split_once('='));
        for (name, value) in assignments {
            let value = self.job.value_of(value).to_owned();
            self.job.variables.insert(name.into(), value);
        }
    }

    fn follow(&mut self, path: &str, wrapper: &Wrapper, depth: usize) {
        // Such as `$GITHUB_WORKSPACE/ci/agent.sh`.
        let path = path.strip_prefix('$').and_then(|rest| rest.split_once('/')).map_or(path, |(_, rest)| rest);
        let Some(path) = self.repository.resolve(path).filter(|path| self.followed.insert(path.clone())) else {
            return;
        };
        let text = match self.repository.text(&path) {
            outcome if path.ends_with(".sh") => self.repository.or_record(outcome),
            outcome => outcome.ok().filter(|text| has_shell_shebang(text)),
        };
        self.script(&text.unwrap_or_default(), &path, &|command| command.line + 1, wrapper, depth);
    }
}

fn has_shell_shebang(text: &str) -> bool {
    text.lines().next().is_some_and(|line| line.starts_with("#!") && line.split_whitespace().any(shell::is_shell))
}
