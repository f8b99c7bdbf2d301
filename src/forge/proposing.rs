//! What `cordon publish` needs from the platform.

use super::client::{self, Forge, Proposal};
use super::comment::or_fix;
use super::{Ci, Place};
use crate::base::verdict::{Failure, Result};
use crate::trust::Login;

const GITHUB_FIX: &str = "check that the job has `pull-requests: write`, and that the repository's settings \
                          let GitHub Actions create pull requests";
const GITLAB_FIX: &str = "check that the token has the api scope and the Developer role";

/// The repository that the job runs in, with a token that can write to it.
pub struct Project {
    client: Client,
    pub login: Option<Login>,
    /// The branch that the job runs on.
    pub branch: Option<String>,
}

enum Client {
    Github(client::github::Client),
    Gitlab(client::gitlab::Client),
}

impl Ci {
    pub fn project(&self) -> Result<Project> {
        let (client, login, branch) = match &self.place {
            Place::Github(github) => (Client::Github(github.client()?), github.login(), github.branch()),
            Place::Gitlab(gitlab) => (Client::Gitlab(gitlab.client()?), gitlab.login(), gitlab.branch()),
            Place::Local => {
                let failure = Failure::invalid("cordon publish runs only in GitHub Actions or GitLab CI");
                return Err(failure.with_fix("here, apply the report's changes.patch with `git apply`"));
            }
        };
        Ok(Project { client, login, branch: branch.map(str::to_owned) })
    }

    pub fn annotate(&self, failure: &Failure) {
        if let Place::Github(_) = &self.place {
            super::github::annotate(failure);
        }
    }

    pub fn announce_proposal(&self, branch: &str, address: &str) {
        if let Place::Github(github) = &self.place {
            github.announce_proposal(branch, address);
        }
    }
}

impl Project {
    pub async fn find_proposal(&self, branch: &str) -> Result<Option<String>> {
        let found = match &self.client {
            Client::Github(client) => client.find_proposal(branch).await,
            Client::Gitlab(client) => client.find_proposal(branch).await,
        };
        found.map_err(|failure| self.explain("look for an earlier request", failure))
    }

    pub async fn propose(&self, proposal: &Proposal) -> Result<String> {
        let opened = match &self.client {
            Client::Github(client) => client::propose(client, proposal).await,
            Client::Gitlab(client) => client::propose(client, proposal).await,
        };
        opened.map_err(|failure| {
            self.explain(&format!("open a request for the pushed branch {}", proposal.branch), failure)
        })
    }

    fn explain(&self, step: &str, failure: Failure) -> Failure {
        let fix = if matches!(self.client, Client::Github(_)) { GITHUB_FIX } else { GITLAB_FIX };
        or_fix(Failure { reason: format!("could not {step}: {}", failure.reason), ..failure }, fix)
    }
}
