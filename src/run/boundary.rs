//! The jail's plan and the gateway's set-up, which the probes and the agent share.

use std::path::{Path, PathBuf};

use super::inputs::Inputs;
use super::session::Session;
use super::{Task, rehearsal};
use crate::base::host::{Owner, Places};
use crate::base::verdict::Result;
use crate::boundary::gateway::Setup;
use crate::boundary::jail::plan::{self, DECOY_FILE, HOME, Plan};
use crate::boundary::probe;

pub(super) struct Boundary {
    pub plan: Plan,
    pub gateway: Setup,
    pub scratch: PathBuf,
    planted_name: String,
}

impl Boundary {
    pub fn plan(session: &Session, inputs: &Inputs, owner: Option<Owner>) -> Result<Self> {
        let (env, policy, scratch) = (&session.env, &inputs.policy, session.scratch()?);
        let credentials = match session.job.task {
            Task::Rehearsal => &rehearsal::with_made_up_credentials(env, policy)?,
            _ => env,
        };
        let gateway = Setup::new(policy, credentials, inputs.extra_roots.clone(), inputs.model.clone())?;
        let places = Places::survey(env, &session.workspace, scratch.path());
        let generated = scratch.for_small_files().to_owned();
        let mut plan =
            Plan::survey(plan::PlanOptions { policy, env, places, generated, owner, files: gateway.files() })?;
        plan.variables.extend(gateway.environment());
        let (name, value) = session.decoys.variable();
        plan.set_variable(name, value);
        plan.add_file(Path::new(HOME).join(DECOY_FILE), session.decoys.aws_credentials_file());
        Ok(Self { plan, gateway, scratch: scratch.path().to_owned(), planted_name: scratch.probe_file_name() })
    }

    pub fn subject<'a>(&'a self, session: &'a Session, inputs: &'a Inputs) -> probe::Subject<'a> {
        let Self { plan, gateway, scratch, planted_name } = self;
        probe::Subject { plan, gateway, secrets: &inputs.secrets, decoys: &session.decoys, scratch, planted_name }
    }
}
