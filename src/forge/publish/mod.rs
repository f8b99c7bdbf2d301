//! Turns a passed run's patch into a pull or merge request, in a job where no agent runs.
//!
//! The report comes from a job that ran untrusted code, so nothing in it is believed.

mod artifact;
mod branch;
mod judge;

use std::path::{Path, PathBuf};

use super::{Ci, Proposal};
use crate::base::console;
use crate::base::host::{Environment, Git};
use crate::base::secrets::{Decoys, Secrets};
use crate::base::verdict::{Failure, Result, Step};
use crate::boundary::gate::Rules;
use crate::policy::Policy;
use crate::trust::{self, Mirror, real_secrets};
use artifact::Artifact;
use branch::Branch;

#[derive(Clone, Debug, clap::Args)]
pub struct PublishOptions {
    /// The report directory of a run that passed
    pub report_dir: PathBuf,
    /// The policy whose protected paths apply [default: cordon.yml]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// The branch to propose the changes to [default: the one that the job runs on]
    #[arg(long, value_name = "BRANCH")]
    pub base: Option<String>,
    /// What the new branch's name starts with; a digest of the patch follows
    #[arg(long, value_name = "TEXT", default_value = "cordon/")]
    pub branch_prefix: String,
    /// The title of the request, and the subject of its commit
    #[arg(long, value_name = "TEXT", default_value = "Apply the changes of a Cordon run", allow_hyphen_values = true)]
    pub title: String,
    /// Markdown of your own, put above the run's summary
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub body: Option<String>,
    /// Open the request as a draft
    #[arg(long)]
    pub draft: bool,
}

pub async fn publish(options: &PublishOptions, ci: &Ci, env: &Environment, current: &Path) -> Result<()> {
    let artifact = Artifact::read(&options.report_dir)?;
    if artifact.patch.is_empty() {
        console::note("the run changed nothing, so there is nothing to publish");
        return Ok(());
    }
    let project = ci.project()?;
    ci.refuse_roots_from(trust::root_of(current).unwrap_or(current))?;
    ci.admit().await?;
    let root = trust::root_of(current).ok_or_else(|| {
        Failure::invalid("this is not a git checkout").with_fix("check out the repository before cordon publish")
    })?;
    let (rules, policy) = rules(options, ci, root, current)?;
    let secrets = Secrets::new(real_secrets(env, &policy), &Decoys::fresh()?)?;
    let base = options.base.clone().or(project.branch.clone()).ok_or_else(|| {
        Failure::invalid("this job runs on no branch of this repository").with_fix("name one with --base")
    })?;
    let proposal = Proposal {
        branch: format!("{}{}", options.branch_prefix, artifact.digest(&base)),
        base,
        title: options.title.clone(),
        body: options
            .body
            .iter()
            .map(|body| format!("{body}\n\n"))
            .chain([ci.page(&artifact.redacted(&secrets)?)])
            .collect(),
        is_draft: options.draft,
    };
    let address = match project.find_proposal(&proposal.branch).await? {
        Some(address) => {
            console::note("these changes were published before");
            address
        }
        None => {
            let mirror = Mirror::of(root, &Git::find(env, root)?, env, project.login.as_ref());
            let mirror = mirror.or_invalid("prepare the branch")?;
            let branch = Branch::new(&mirror, &proposal, &artifact.patch)?;
            let change = branch.apply_to_base()?;
            judge::judge(&mirror, &change, &rules, &secrets)?;
            branch.push(&change, env)?;
            project.propose(&proposal).await?
        }
    };
    ci.announce_proposal(&proposal.branch, &address);
    console::say(address);
    Ok(())
}

fn rules(options: &PublishOptions, ci: &Ci, root: &Path, current: &Path) -> Result<(Rules, Policy)> {
    let mut files = ci.trusted_files(current);
    let policy = files.policy(options.policy.as_deref())?;
    let named = files.paths.iter().map(|file| current.join(file));
    let spellings = named.flat_map(|named| named.canonicalize().into_iter().chain([named]));
    let in_use = spellings.filter_map(|path| Some(path.strip_prefix(root).ok()?.components().collect())).collect();
    let start = current.strip_prefix(root).or_invalid("place the current directory in the checkout")?;
    Ok((Rules::new(&policy.files, start, in_use), policy))
}
