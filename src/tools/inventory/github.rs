//! Walks GitHub workflows, the local workflows that they call, and composite actions.

use std::collections::BTreeSet;

use super::job::{ForeignCode, Found, Job, names_after, scan_script, split_words};
use super::launch::{Agent, Launch, Wrapper, among, under_cordon};
use super::repository::{Repository, Source};
use crate::base::document::Node;

/// Local actions and workflows can call each other in ways that multiply.
const MAX_CALLS: usize = 10_000;
/// These run with the repository's secrets on behalf of anyone.
const PRIVILEGED_TRIGGERS: &str = "pull_request_target issue_comment issues workflow_run discussion discussion_comment";
const PULL_REQUEST_REFS: &[&str] =
    &["pull_request.head", "head_ref", "head_sha", "head_branch", "head_repo", "merge_commit_sha", "pull/"];

pub fn scan(repository: &Repository) -> Vec<Found> {
    let mut walk = Walk { repository, open: Vec::new(), called: BTreeSet::new(), calls: 0, found: Vec::new() };
    let is_workflow = |path: &&str| path.strip_prefix(".github/workflows/").is_some_and(|name| !name.contains('/'));
    let workflows: Vec<_> = repository.yaml_paths().filter(is_workflow).filter_map(|it| repository.yaml(it)).collect();
    let (reusable, started): (Vec<_>, Vec<_>) = workflows.iter().partition(|it| triggers(it) == ["workflow_call"]);
    for source in started {
        walk.workflow(source, &Job { triggers: triggers(source), ..Job::default() });
    }
    // What nothing here calls may still be called from another repository.
    for source in reusable {
        if !walk.called.contains(&source.path) {
            walk.workflow(source, &Job { triggers: triggers(source), ..Job::default() });
        }
    }
    for path in repository.yaml_paths().filter(|path| is_action(path) && !is_workflow(path)) {
        if !walk.called.contains(path) {
            let caller = || vec!["the caller's".to_owned()];
            let name = "(composite action)".into();
            let mut job =
                Job { workflow: path.into(), name, triggers: caller(), permissions: caller(), ..Job::default() };
            walk.composite(path, &Node::default(), &mut job);
        }
    }
    walk.found
}

fn is_action(path: &str) -> bool {
    matches!(path.rsplit('/').next(), Some("action.yml" | "action.yaml"))
}

fn triggers(workflow: &Source) -> Vec<String> {
    let on = workflow.tree.get("on");
    let keys = on.entries().iter().map(|entry| entry.key.as_str());
    keys.chain(on.items().iter().filter_map(Node::text)).map(str::to_owned).collect()
}

struct Walk<'a> {
    repository: &'a Repository,
    /// The files that are being walked, outermost first.
    open: Vec<String>,
    called: BTreeSet<String>,
    calls: usize,
    found: Vec<Found>,
}

impl Walk<'_> {
    fn workflow(&mut self, source: &Source, caller: &Job) {
        if source.tree.get("jobs").entries().is_empty() && !source.tree.is_null() {
            self.repository.skip(format!("{}: this workflow has no map of `jobs`", source.path), true);
        }
        for entry in source.tree.get("jobs").entries() {
            let definition = &entry.value;
            let mut job = Job { workflow: source.path.clone(), name: entry.key.clone(), ..caller.clone() };
            job.secrets.extend(secrets(source.tree.get("env")).chain(secrets(definition)));
            let stated = [definition, &source.tree].into_iter().find_map(|it| permissions(it.get("permissions")));
            job.permissions = stated.unwrap_or(job.permissions);
            if job.permissions.is_empty() {
                job.permissions.push("the repository's default".into());
            }
            job.define("", source.tree.get("env"));
            job.define("", definition.get("env"));
            self.steps(source, definition.get("steps"), &mut job);
            self.reusable_workflow(source, definition, job);
        }
    }

    fn reusable_workflow(&mut self, source: &Source, definition: &Node, mut job: Job) {
        let uses = definition.get("uses");
        match uses.text() {
            Some(path) if path.starts_with("./") => {
                job.define("inputs.", definition.get("with"));
                self.call(path, |walk, called| walk.workflow(called, &job));
            }
            Some(remote) => {
                self.repository
                    .skip(format!("{}:{}: {remote} is in another repository", source.path, uses.line), false);
            }
            None => {}
        }
    }

    fn call(&mut self, path: &str, walk_it: impl FnOnce(&mut Self, &Source)) {
        let Some(source) = self.repository.yaml(path).filter(|source| !self.open.contains(&source.path)) else {
            return;
        };
        self.calls += 1;
        if self.calls > MAX_CALLS {
            return self.repository.skip(format!("more than {MAX_CALLS} calls of local actions and workflows"), true);
        }
        self.called.insert(source.path.clone());
        self.open.push(source.path.clone());
        walk_it(self, &source);
        self.open.pop();
    }

    fn composite(&mut self, path: &str, with: &Node, job: &mut Job) {
        self.call(path, |walk, action| {
            let mut inner = job.clone();
            inner.define("inputs.", action.tree.get("inputs"));
            for entry in with.entries() {
                let value = job.value_of(entry.value.text().unwrap_or_default());
                inner.variables.insert(format!("inputs.{}", entry.key), value.into());
            }
            walk.steps(action, action.tree.get("runs").get("steps"), &mut inner);
            job.foreign_code = inner.foreign_code;
        });
    }

    fn steps(&mut self, source: &Source, steps: &Node, job: &mut Job) {
        for step in steps.items() {
            let mut here = job.clone();
            here.define("", step.get("env"));
            self.found.extend(scan_script(self.repository, &here, source, step.get("run")));
            if let Some(uses) = step.entry("uses") {
                let name = uses.value.text().unwrap_or_default();
                match action(name, step.get("with"), &here) {
                    Some(launch) => {
                        self.found.push(Found {
                            file: source.path.clone(),
                            line: uses.line,
                            job: here.clone(),
                            launch,
                        });
                    }
                    None if name.starts_with("./") => self.local_action(source, uses.line, name, step, &mut here),
                    None => {}
                }
            }
            job.foreign_code = after(step, &here);
        }
    }

    fn local_action(&mut self, source: &Source, line: usize, folder: &str, step: &Node, job: &mut Job) {
        match ["yml", "yaml"].iter().find_map(|end| self.repository.resolve(&format!("{folder}/action.{end}"))) {
            Some(path)
                if self.repository.yaml(&path).is_some_and(|it| it.tree.get("name").text() == Some("Cordon")) =>
            {
                self.called.insert(path);
                let launch = cordon_action(folder, step.get("with"), job);
                self.found.extend(launch.map(|launch| Found {
                    file: source.path.clone(),
                    line,
                    job: job.clone(),
                    launch,
                }));
            }
            Some(path) => self.composite(&path, step.get("with"), job),
            None => self.repository.skip(format!("{}:{line}: {folder} is not in this repository", source.path), false),
        }
    }
}

fn input<'a>(with: &'a Node, key: &str, job: &'a Job) -> Option<&'a str> {
    let given = with.get(key).text().or(with.get(&key.replace('-', "_")).text());
    given.map(|text| job.value_of(text)).filter(|text| !text.is_empty())
}

fn cordon_action(uses: &str, with: &Node, job: &Job) -> Option<Launch> {
    let given = |key| input(with, key, job).map(str::to_owned);
    given("publish").is_none().then(|| under_cordon(uses, given("command").as_slice(), given("policy")))
}

/// The agents' own actions, with their inputs turned into the flags that they amount to.
fn action(uses: &str, with: &Node, job: &Job) -> Option<Launch> {
    let name = uses.split_once('@')?.0.to_ascii_lowercase();
    let input = |key: &str| input(with, key, job);
    let flag = |flag: &str, key: &str| input(key).map(|value| format!("{flag}={value}"));
    let words = |key: &str| job.expand(split_words(&input(key).unwrap_or_default().replace(['[', ']'], " ")));
    let (agent, mut args) = match name.split('/').collect::<Vec<_>>()[..] {
        [_, "cordon" | "cordon-action"] => return cordon_action(uses, with, job),
        ["anthropics", "claude-code-action" | "claude-code-base-action" | "claude-code-security-review", ..] => {
            let mut args = job.expand(split_words(input("claude_args").unwrap_or_default()));
            args.extend(flag("--settings", "settings").into_iter().chain(flag("--allowedTools", "allowed_tools")));
            (Agent::ClaudeCode, args)
        }
        ["openai", "codex-action"] => {
            (Agent::Codex, words("codex-args").iter().map(|word| word.trim_end_matches(',').to_owned()).collect())
        }
        // It always starts Gemini with this flag.
        ["google-github-actions", "run-gemini-cli"] | ["google-gemini", "gemini-cli-action"] => {
            (Agent::Gemini, vec!["--yolo".into()])
        }
        [_, action] if among("copilot-cli copilot-cli-action", action) && input("prompt").is_some() => (
            Agent::Copilot,
            (input("allow-all-tools") == Some("true")).then(|| "--allow-all-tools".into()).into_iter().collect(),
        ),
        _ => return None,
    };
    args.extend(flag("--sandbox", "sandbox"));
    Some(Launch { agent, via: uses.into(), args, wrapper: Wrapper::None })
}

fn secrets(node: &Node) -> impl Iterator<Item = String> {
    let expressions = node.texts().flat_map(|text| text.split("${{").skip(1)).filter_map(|it| it.split("}}").next());
    expressions.flat_map(|expression| {
        let named = names_after(expression, "secrets.").chain(names_after(expression, "secrets['"));
        let all = expression.to_ascii_lowercase().contains("tojson(secrets)").then_some("all secrets");
        named.chain(all).chain(expression.contains("github.token").then_some("GITHUB_TOKEN")).map(str::to_owned)
    })
}

fn permissions(node: &Node) -> Option<Vec<String>> {
    let scopes = node.entries().iter().map(|it| format!("{}: {}", it.key, it.value.text().unwrap_or_default()));
    let stated: Vec<String> = scopes.chain(node.text().map(str::to_owned)).collect();
    (!node.is_null()).then(|| if stated.is_empty() { vec!["none".into()] } else { stated })
}

fn after(step: &Node, job: &Job) -> ForeignCode {
    let uses = step.get("uses").text().unwrap_or_default();
    let script = step.get("run").text().unwrap_or_default();
    if job.foreign_code != ForeignCode::Absent {
        return if script.is_empty() && !uses.starts_with("./") { job.foreign_code } else { ForeignCode::Run };
    }
    let names_a_pull_request = |text: &str| PULL_REQUEST_REFS.iter().any(|it| job.value_of(text).contains(it));
    let by_action = uses.starts_with("actions/checkout@") && step.get("with").texts().any(names_a_pull_request);
    let by_script = super::shell::commands(script).iter().any(|command| match &command.words[..] {
        [gh, pr, checkout, ..] if [gh, pr, checkout] == ["gh", "pr", "checkout"] => true,
        [git, verb, rest @ ..] if git == "git" && among("fetch checkout switch pull", verb) => {
            rest.iter().any(|word| names_a_pull_request(word))
        }
        _ => false,
    });
    let is_privileged = job.triggers.iter().any(|trigger| among(PRIVILEGED_TRIGGERS, trigger));
    if is_privileged && (by_action || by_script) { ForeignCode::CheckedOut } else { ForeignCode::Absent }
}
