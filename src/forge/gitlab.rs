//! GitLab CI: what started the job, how long it has, and the log's sections.

use std::time::{Duration, SystemTime};

use super::client::gitlab::Client;
use crate::base::host::Environment;
use crate::base::secrets::Secret;
use crate::base::verdict::{Failure, Result};
use crate::trust::{Anchor, Login};

/// A runner keeps 4 MiB of log by default. The job's other output and the summary need some of it.
pub const LOG_ALLOWANCE: u64 = 2 << 20;

pub struct Gitlab {
    env: Environment,
    created: SystemTime,
}

impl Gitlab {
    pub fn new(env: &Environment) -> Self {
        Self { env: env.clone(), created: SystemTime::now() }
    }

    fn first_of(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.env.get(name))
    }

    fn token(&self) -> Result<Secret> {
        self.first_of(&["CORDON_GITLAB_TOKEN", "GITLAB_TOKEN"]).map(Secret::new).ok_or_else(|| {
            Failure::invalid("there is no token, and the job's own cannot write to merge requests")
                .with_fix("store a project access token with the api scope as the masked variable CORDON_GITLAB_TOKEN")
        })
    }

    pub fn client(&self) -> Result<Client> {
        Client::new(&self.env, self.token()?, "CI_PROJECT_ID")
    }

    /// A fork's pipeline runs in another project than the one that holds its merge request.
    pub fn thread_client(&self) -> Result<Client> {
        match self.env.get("CI_MERGE_REQUEST_PROJECT_ID") {
            Some(_) => Client::new(&self.env, self.token()?, "CI_MERGE_REQUEST_PROJECT_ID"),
            None => self.client(),
        }
    }

    pub fn login(&self) -> Option<Login> {
        Login::new(self.env.get("CI_SERVER_URL"), "oauth2", self.token().ok())
    }

    pub fn thread(&self) -> Option<u64> {
        self.env.get("CI_MERGE_REQUEST_IID")?.parse().ok()
    }

    pub fn job(&self) -> String {
        self.env.get("CI_JOB_NAME").unwrap_or_default().to_owned()
    }

    /// A fork's branch is not in this project, where its name may mean another.
    pub fn branch(&self) -> Option<&str> {
        let names = ["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_DEFAULT_BRANCH"];
        self.first_of(&names).filter(|_| !self.is_from_fork())
    }

    fn is_from_fork(&self) -> bool {
        let source = self.env.get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID");
        source.is_some() && source != self.first_of(&["CI_MERGE_REQUEST_PROJECT_ID", "CI_PROJECT_ID"])
    }

    pub fn anchor(&self) -> Anchor {
        let is_set = |name: &&str| self.env.get(name).is_some();
        let source = self.env.get("CI_PIPELINE_SOURCE");
        // The target's tip is known only to a merged-results pipeline.
        let bases = ["CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA"];
        let named_by = match bases.into_iter().find(is_set) {
            Some(base) => base,
            None if source == Some("merge_request_event") || is_set(&"CI_MERGE_REQUEST_IID") => bases[1],
            None if source == Some("external_pull_request_event") => "CI_EXTERNAL_PULL_REQUEST_TARGET_BRANCH_SHA",
            None => "CI_COMMIT_SHA",
        };
        let commit = self.env.get(named_by).map(str::to_owned);
        let job_token = self.env.get("CI_JOB_TOKEN").map(Secret::new);
        let login = Login::new(self.env.get("CI_SERVER_URL"), "gitlab-ci-token", job_token);
        Anchor { commit, named_by, workspace: self.env.path("CI_PROJECT_DIR"), login }
    }

    pub fn explain_missing_key(&self, failure: Failure) -> Failure {
        if self.is_from_fork() {
            let failure = Failure::invalid("there is no key: a fork's pipeline gets none of this project's variables");
            return failure.with_fix("a maintainer can read the change, and then run the pipeline in this project");
        }
        failure.with_fix(
            "add ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN as a masked CI/CD variable; \
             a protected one reaches protected branches only",
        )
    }

    /// A job that times out uploads no artifacts, so a tenth of its time is kept for the gate and the upload.
    pub fn time_left(&self, now: SystemTime) -> Option<Duration> {
        let timeout = self.timeout()?;
        let reserve = (timeout / 10).clamp(Duration::from_secs(30), Duration::from_secs(300)).min(timeout / 2);
        Some(timeout.saturating_sub(self.spent(now) + reserve))
    }

    pub fn time_for_comment(&self) -> Option<Duration> {
        Some(self.timeout()?.saturating_sub(self.spent(SystemTime::now())) / 2)
    }

    fn timeout(&self) -> Option<Duration> {
        let job = self.env.get("CI_JOB_TIMEOUT").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        let script = self.env.get("RUNNER_SCRIPT_TIMEOUT").and_then(|time| humantime::parse_duration(time).ok());
        job.into_iter().chain(script).min()
    }

    fn spent(&self, now: SystemTime) -> Duration {
        let started = self.env.get("CI_JOB_STARTED_AT").and_then(parse_time).unwrap_or(self.created);
        now.duration_since(started).unwrap_or_default()
    }
}

/// A self-managed server gives the time in its own zone.
fn parse_time(text: &str) -> Option<SystemTime> {
    let zoned = text.len().checked_sub("+00:00".len()).and_then(|at| text.split_at_checked(at));
    let Some((local, zone)) = zoned.filter(|(_, zone)| zone.starts_with(['+', '-'])) else {
        return humantime::parse_rfc3339(text).ok();
    };
    let (hours, minutes) = zone[1..].split_once(':')?;
    let offset = Duration::from_secs((hours.parse::<u64>().ok()? * 60 + minutes.parse::<u64>().ok()?) * 60);
    let local = humantime::parse_rfc3339_weak(local).ok()?;
    if zone.starts_with('+') { local.checked_sub(offset) } else { local.checked_add(offset) }
}

pub fn section_start(now: SystemTime) -> String {
    format!("\x1b[0Ksection_start:{}:cordon_log[collapsed=true]\r\x1b[0KCordon: live log\n", seconds(now))
}

pub fn section_end(now: SystemTime) -> String {
    format!("\x1b[0Ksection_end:{}:cordon_log\r\x1b[0K\n", seconds(now))
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}
