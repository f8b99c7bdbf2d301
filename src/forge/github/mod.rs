//! GitHub Actions: what started the job, and who may.

mod announce;

use serde_json::Value;

use super::client::github::Client;
use crate::base::document;
use crate::base::host::Environment;
use crate::base::secrets::Secret;
use crate::base::verdict::{Failure, Result};
use crate::trust::{Anchor, Login};
pub use announce::annotate;

pub const BEGIN: &str = "::group::Cordon: live log\n";
pub const END: &str = "::endgroup::\n";

/// GitHub sends no event that is larger.
const MAX_EVENT_BYTES: usize = 25 << 20;

/// Events that someone without write access can cause, and whose jobs get the repository's secrets.
const OPEN_EVENTS: &[&str] = &[
    "commit_comment",
    "discussion",
    "discussion_comment",
    "fork",
    "gollum",
    "issue_comment",
    "issues",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_target",
    "watch",
    "workflow_run",
];

pub struct Github {
    env: Environment,
    /// Null if it cannot be read. Whatever depends on it then refuses.
    event: Value,
}

impl Github {
    pub fn new(env: &Environment) -> Self {
        let bytes = env.path("GITHUB_EVENT_PATH").and_then(|path| document::read(&path, MAX_EVENT_BYTES).ok());
        let event = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        Self { env: env.clone(), event }
    }

    fn event_name(&self) -> &str {
        self.env.get("GITHUB_EVENT_NAME").unwrap_or_default()
    }

    fn field(&self, pointer: &str) -> Option<&str> {
        self.event.pointer(pointer)?.as_str()
    }

    fn token(&self) -> Option<Secret> {
        ["CORDON_GITHUB_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"].iter().find_map(|name| self.env.get(name)).map(Secret::new)
    }

    pub fn client(&self) -> Result<Client> {
        let missing = || Failure::invalid("there is no token").with_fix("set GITHUB_TOKEN to `${{ github.token }}`");
        Client::new(&self.env, self.token().ok_or_else(missing)?)
    }

    pub fn login(&self) -> Option<Login> {
        Login::new(self.env.get("GITHUB_SERVER_URL"), "x-access-token", self.token())
    }

    /// The pull request or issue that the event is about.
    pub fn thread(&self) -> Option<u64> {
        let places = ["/pull_request/number", "/issue/number", "/workflow_run/pull_requests/0/number"];
        places.iter().find_map(|pointer| self.event.pointer(pointer)?.as_u64())
    }

    pub fn job(&self) -> String {
        ["GITHUB_WORKFLOW", "GITHUB_JOB"].map(|name| self.env.get(name).unwrap_or_default()).join("/")
    }

    pub fn job_url(&self) -> Option<String> {
        let [server, repository, run] =
            ["GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID"].map(|name| self.env.get(name));
        Some(format!("{}/{}/actions/runs/{}", server?, repository?, run?))
    }

    /// A fork's branch is not in this repository, where its name may mean another.
    pub fn branch(&self) -> Option<&str> {
        if self.event["pull_request"].is_object() {
            return self.field("/pull_request/head/ref").filter(|_| !self.is_from_fork());
        }
        let own = self.env.get("GITHUB_REF").and_then(|name| name.strip_prefix("refs/heads/"));
        own.or_else(|| self.field("/repository/default_branch"))
    }

    fn is_from_fork(&self) -> bool {
        let head = self.event.pointer("/pull_request/head/repo");
        let base = self.field("/pull_request/base/repo/full_name").or(self.env.get("GITHUB_REPOSITORY"));
        head.is_some_and(|head| head["full_name"].as_str() != base)
    }

    pub fn anchor(&self) -> Anchor {
        // On these events GITHUB_SHA is a merge that holds the author's code.
        let (commit, named_by) = match self.event_name() {
            "" => (None, "GITHUB_EVENT_NAME"),
            "merge_group" => (self.field("/merge_group/base_sha"), "merge_group.base_sha in the event file"),
            name if name.starts_with("pull_request") => {
                (self.field("/pull_request/base/sha"), "pull_request.base.sha in the event file")
            }
            _ => (self.env.get("GITHUB_SHA"), "GITHUB_SHA"),
        };
        Anchor {
            commit: commit.map(str::to_owned),
            named_by,
            workspace: self.env.path("GITHUB_WORKSPACE"),
            login: self.login(),
        }
    }

    pub async fn admit(&self, allowed: &[String]) -> Result<()> {
        if !OPEN_EVENTS.contains(&self.event_name()) {
            return Ok(());
        }
        let actor = self
            .env
            .get("GITHUB_ACTOR")
            .ok_or_else(|| Failure::invalid("GITHUB_ACTOR does not say who started the run"))?;
        if allowed.iter().any(|name| name.trim().eq_ignore_ascii_case(actor)) {
            return Ok(());
        }
        let naming = format!("name {actor} in the action's `allowed-actors`, or with --allow-actor");
        match async { self.client()?.permission(actor).await }.await {
            Ok(permission) if matches!(permission.as_str(), "admin" | "maintain" | "write") => Ok(()),
            Ok(permission) => {
                let event = self.event_name();
                let reason =
                    format!("{actor} may not start a run on {event}: that takes write access, not {permission}");
                Err(Failure::invalid(reason).with_fix(format!("if that is meant, {naming}")))
            }
            Err(Failure { reason, fix, .. }) => {
                let reason = format!("could not look up whether {actor} has write access: {reason}");
                Err(Failure::invalid(reason).with_fix(fix.unwrap_or_else(|| format!("for a bot, {naming}"))))
            }
        }
    }

    pub fn explain_missing_key(&self, failure: Failure) -> Failure {
        if self.is_from_fork() && self.event_name() != "pull_request_target" {
            let failure = Failure::invalid("there is no key: GitHub gives no secrets to a pull request from a fork");
            return failure.with_fix(
                "skip forks with `if: github.event.pull_request.head.repo.full_name == github.repository`, \
                 or let a maintainer start the run with a comment",
            );
        }
        if self.env.get("GITHUB_ACTOR") == Some("dependabot[bot]") {
            let failure = Failure::invalid("there is no key: GitHub gives Dependabot's runs no Actions secrets");
            return failure.with_fix("store the key as a Dependabot secret too, or skip the job for Dependabot");
        }
        failure.with_fix("store the key as a secret, and pass it as the action's `api-key` or `oauth-token`")
    }
}
