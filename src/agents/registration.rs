//! What is known of an agent before a run configures it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::package::Package;
use crate::base::event::Events;
use crate::base::host::Environment;
use crate::base::verdict::Result;
use crate::boundary::agent::Agent;
use crate::boundary::jail::Paths;
use crate::policy::Policy;
use crate::trust::{InstructionLayout, Instructions};

pub struct Registration {
    pub package: Package,
    pub instructions: InstructionLayout,
    /// May narrow the policy, by what the host's own configuration of the agent forbids.
    pub configure: fn(AgentOptions<'_>, &mut Policy) -> Result<Box<dyn Agent>>,
    pub helpers: &'static [Helper],
}

/// What Cordon's binary does for the agent inside the jail, and the argument that asks for it.
pub type Helper = (&'static str, fn() -> Result<()>);

pub struct AgentOptions<'a> {
    /// With no link in its path.
    pub binary: PathBuf,
    pub prompt: String,
    pub instructions: Instructions,
    /// The JSON Schema that the answer must match.
    pub output_schema: Option<Value>,
    /// Turns the plan's paths, and the two below, into those that the agent must be given.
    pub paths: Paths,
    /// The top of the repository.
    pub workspace: &'a Path,
    /// Where the agent starts.
    pub current: &'a Path,
    /// Stands in for `/` when the host's own configuration is read.
    pub root: &'a Path,
    pub env: &'a Environment,
    pub events: &'a Events,
}
