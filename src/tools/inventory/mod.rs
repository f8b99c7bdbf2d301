//! Finds every place in a repository where an agent runs unattended, and says what it can reach.

mod assess;
mod github;
mod gitlab;
mod job;
mod launch;
mod posture;
mod repository;
mod shell;
pub mod table;
#[cfg(test)]
mod tests;

use std::path::Path;

use serde::Serialize;

use crate::base::verdict::Result;
pub use job::Platform;
pub use launch::Agent;
use repository::Repository;

/// The output of `--json`, which `docs/inventory.md` describes. Its strings come from the repository.
#[derive(Debug, Serialize)]
pub struct Inventory {
    pub schema: u32,
    pub sites: Vec<Site>,
    pub unread: Vec<Unread>,
}

/// One place where an agent runs, in one job.
#[derive(Debug, PartialEq, Serialize)]
pub struct Site {
    pub file: String,
    pub line: usize,
    pub platform: Platform,
    /// The file that defines the job.
    pub workflow: String,
    pub job: String,
    pub agent: Agent,
    pub via: String,
    pub triggers: Vec<String>,
    /// The secrets whose real values the agent can get.
    pub secrets: Vec<String>,
    pub token_permissions: Vec<String>,
    #[serde(flatten)]
    pub reach: Reach,
    pub findings: Vec<Finding>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Reach {
    pub boundary: Boundary,
    pub reads: String,
    pub writes: String,
    pub network: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Boundary {
    None,
    /// The agent's own, which covers the commands that it runs.
    AgentSandbox,
    /// A container or another sandbox, whose settings are not judged.
    Other,
    Cordon,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub message: String,
}

/// Something that may hold an agent and was not read.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unread {
    pub reason: String,
    /// It is in this repository and broken, as opposed to being elsewhere.
    pub error: bool,
}

pub fn scan(folder: &Path) -> Result<Inventory> {
    let repository = Repository::open(folder)?;
    let found = github::scan(&repository).into_iter().chain(gitlab::scan(&repository));
    let mut sites: Vec<Site> = found.map(|found| assess::assess(&repository, found)).collect();
    sites.sort_by(|a, b| (&a.file, a.line, &a.workflow, &a.job).cmp(&(&b.file, b.line, &b.workflow, &b.job)));
    sites.dedup();
    Ok(Inventory { schema: 1, sites, unread: repository.into_unread() })
}

impl Inventory {
    pub fn finding_count(&self) -> usize {
        self.sites.iter().map(|site| site.findings.len()).sum()
    }
}
