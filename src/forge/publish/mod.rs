//! Turns a passed run's patch into a pull or merge request, in a job where no agent runs.
//!
//! The report comes from a job that ran untrusted code, so nothing in it is believed.

mod artifact;
mod branch;
mod description;
mod judge;
mod tree;

use std::path::{Path, PathBuf};

use super::{Ci, Proposal};
use crate::base::console;
use crate::base::host::{Environment, Git};
use crate::base::secrets::{Decoys, Secrets};
use crate::base::verdict::{Failure, Result, Step};
use crate::boundary::gate::Rules;
use crate::boundary::stage;
use crate::policy::Policy;
use crate::report::Report;
use crate::trust::{self, Mirror, job_secrets};
use artifact::Artifact;
use branch::Branch;

/// Each is compared with every changed path.
const MAX_INPUTS: usize = 1000;

#[derive(Clone, Debug, clap::Args)]
pub struct PublishOptions {
    /// The report directory of a run that passed
    pub report_dir: PathBuf,
    /// The policy whose protected paths apply [default: the nearest cordon.yml or cordon.yaml]
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// The run's prompt file, to protect it whatever the report says
    #[arg(long, value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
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
    let Artifact { report, patch } = Artifact::read(&options.report_dir)?;
    if patch.size == 0 {
        match description::reported_paths(&report).is_empty() {
            true => console::note("the run changed nothing, so there is nothing to publish"),
            false => {
                console::warn("the report lists changes, but changes.patch is empty, so there is nothing to publish")
            }
        }
        return Ok(());
    }
    let project = ci.project()?;
    ci.refuse_roots_from(trust::root_of(current).unwrap_or(current))?;
    ci.admit().await?;
    let root = trust::root_of(current).ok_or_else(|| {
        Failure::invalid("this is not a git checkout").with_fix("check out the repository before cordon publish")
    })?;
    let git = Git::find(env, root)?;
    let (rules, policy) = rules(options, &report, ci, &git, root, current)?;
    let secrets = Secrets::new(
        [job_secrets(env, &policy, root), stage::checkout_tokens(current, env)?].concat(),
        &Decoys::fresh()?,
    )?;
    let base = options.base.clone().or(project.branch.clone()).ok_or_else(|| {
        Failure::invalid("this job runs on no branch of this repository").with_fix("name one with --base")
    })?;
    let mut proposal = Proposal {
        branch: format!("{}{}", options.branch_prefix, patch.digest(&base).or_invalid("read the patch")?),
        base,
        title: options.title.clone(),
        body: String::new(),
        is_draft: options.draft,
    };
    let address = match project.find_proposal(&proposal.branch).await? {
        Some(address) => {
            console::note("these changes were published before");
            address
        }
        None => {
            let mirror = Mirror::of(root, &git, env, project.login.as_ref()).or_invalid("prepare the branch")?;
            let branch = Branch::new(&mirror, &proposal, &patch)?;
            let change = branch.apply_to_base()?;
            let diffstat = judge::judge(&mirror, &change, &rules, &secrets)?;
            let body = description::describe(ci, options.body.as_deref(), report, diffstat, &secrets)?;
            branch.push(&change, env)?;
            proposal.body = body;
            project.propose(&proposal).await?
        }
    };
    ci.announce_proposal(&proposal.branch, &address);
    console::say(address);
    Ok(())
}

/// The report names the run's prompt file. It can only add to what is protected.
fn rules(
    options: &PublishOptions,
    report: &Report,
    ci: &Ci,
    git: &Git,
    root: &Path,
    current: &Path,
) -> Result<(Rules, Policy)> {
    if report.policy.inputs.len() > MAX_INPUTS {
        return Err(Failure::invalid(format!("the report names more than {MAX_INPUTS} prompt and CA files")));
    }
    let mut files = ci.trusted_files(current);
    let policy = files.policy(options.policy.as_deref())?;
    files.ca_certs(&policy)?;
    let mut in_use: Vec<_> =
        files.paths.iter().chain(&options.prompt_file).flat_map(|path| files.names_of(path)).collect();
    in_use.extend(report.policy.inputs.iter().map(|path| PathBuf::from(path.raw())));
    let repository = stage::repository::Reader::new(root, git, &ci.env).read(Path::new(""))?;
    in_use.extend(repository.iter().flat_map(|repository| repository.paths_run(root, &ci.env)));
    let start = current.strip_prefix(root).or_invalid("place the current directory in the checkout")?;
    Ok((Rules::new(&policy.files, policy.files.base(start), in_use), policy))
}
