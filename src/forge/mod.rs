//! The CI platform around a run: its context in, the report out.

mod client;
mod comment;
mod github;
mod gitlab;
mod local;
mod proposing;
pub mod publish;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use crate::base::console::{self, Stream};
use crate::base::host::Environment;
use crate::base::verdict::{Failure, Result};
use crate::report::{Report, ReportDir};
use crate::trust::{self, TrustedFiles};
pub use client::Proposal;
use github::Github;
use gitlab::Gitlab;
pub use proposing::Project;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "In CI")]
#[group(id = "ci")]
pub struct Options {
    /// Keep the summary in one comment on the pull or merge request
    #[arg(long)]
    pub comment: bool,
    /// Tells this job's comment from those of other jobs [default: the job's name]
    #[arg(long, value_name = "KEY")]
    pub comment_key: Option<String>,
    /// A GitHub login that may start the run without write access; repeat it, or use commas
    #[arg(long = "allow-actor", value_name = "LOGIN", value_delimiter = ',')]
    pub allowed_actors: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Platform {
    Github,
    Gitlab,
}

pub struct Ci {
    place: Place,
    env: Environment,
    options: Options,
    is_admitted: AtomicBool,
}

enum Place {
    /// No CI, or a mimicked one: files come from the disk, and nothing is announced.
    Local,
    Github(Github),
    Gitlab(Gitlab),
}

impl Ci {
    pub fn detect(env: &Environment, options: Options) -> Self {
        let is_on = |name| env.get(name) == Some("true");
        let place = if is_on("GITHUB_ACTIONS") {
            Place::Github(Github::new(env))
        } else if is_on("GITLAB_CI") {
            Place::Gitlab(Gitlab::new(env))
        } else {
            Place::Local
        };
        Self::new(place, env, options)
    }

    fn new(place: Place, env: &Environment, options: Options) -> Self {
        Self { place, env: env.clone(), options, is_admitted: false.into() }
    }

    /// Gives `env` a runner's variables, with made-up tokens and with the runner's files under `folder`.
    pub fn mimic(platform: Platform, env: &mut Environment, folder: &Path) -> Result<Self> {
        local::mimic(platform, env, folder)?;
        Ok(Self::new(Place::Local, env, Options::default()))
    }

    /// Refuses a run that someone without write access started.
    pub async fn admit(&self) -> Result<()> {
        // GitLab itself lets only members start a pipeline that holds the project's variables.
        if let Place::Github(github) = &self.place {
            github.admit(&self.options.allowed_actors).await?;
        }
        self.is_admitted.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// In CI, refuses certificate authorities that a pull request could replace.
    pub fn refuse_roots_from(&self, checkout: &Path) -> Result<()> {
        if matches!(self.place, Place::Local) { Ok(()) } else { trust::refuse_roots_from(checkout, &self.env) }
    }

    pub fn explain_missing_key(&self, failure: Failure) -> Failure {
        match &self.place {
            Place::Github(github) => github.explain_missing_key(failure),
            Place::Gitlab(gitlab) => gitlab.explain_missing_key(failure),
            Place::Local => failure,
        }
    }

    /// The reader of the policy, the prompt and CA files. Their paths count from `current`.
    pub(crate) fn trusted_files(&self, current: &Path) -> TrustedFiles {
        match &self.place {
            Place::Github(github) => TrustedFiles::at_commit(current, github.anchor(), &self.env),
            Place::Gitlab(gitlab) => TrustedFiles::at_commit(current, gitlab.anchor(), &self.env),
            Place::Local => TrustedFiles::on_disk(current),
        }
    }

    /// The most that the agent may run, so that Cordon's timeout fires before the job's.
    pub fn time_left(&self) -> Option<Duration> {
        match &self.place {
            Place::Gitlab(gitlab) => gitlab.time_left(SystemTime::now()),
            // GitHub does not tell a step its timeout, but it cancels with a signal, which leaves a report.
            Place::Github(_) | Place::Local => None,
        }
    }

    /// A folder outside the checkout that later steps of the job can read.
    pub fn default_report_dir(&self) -> Option<PathBuf> {
        matches!(self.place, Place::Github(_)).then(|| self.env.path("RUNNER_TEMP")).flatten()
    }

    /// Opens the live log's section.
    pub fn begin(&self) {
        match &self.place {
            Place::Github(_) => mark(github::BEGIN),
            Place::Gitlab(_) => {
                console::limit_agent_output(gitlab::LOG_ALLOWANCE);
                mark(&gitlab::section_start(SystemTime::now()));
            }
            Place::Local => {}
        }
    }

    pub fn end(&self) {
        match &self.place {
            Place::Github(_) => mark(github::END),
            Place::Gitlab(_) => mark(&gitlab::section_end(SystemTime::now())),
            Place::Local => {}
        }
    }

    /// Shows the report where the platform's users look. Trouble here never changes the verdict.
    pub async fn announce(&self, report: &Report, directory: &ReportDir) {
        if let Place::Github(github) = &self.place {
            github.announce(report, directory.path());
        }
        // Someone who may not start a run must not get the last run's comment replaced either.
        if self.options.comment && self.is_admitted.load(Ordering::Relaxed) {
            self.comment(report).await;
        }
    }
}

/// Both platforms read their markers from either stream, and standard output may be the command's own.
fn mark(marker: &str) {
    console::write(Stream::Err, marker);
}
