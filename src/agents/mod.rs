//! A folder per agent. Each fills in the boundary's `Agent` trait, and one `Registration`.

pub mod claude;
mod package;
mod registration;

use std::ffi::OsString;

use crate::base::verdict::Result;
pub use package::{CHOOSE_A_CACHE, Package, Pinned};
pub use registration::{AgentOptions, Registration};

/// The agent that runs unless another is named.
pub const DEFAULT: &Registration = &claude::REGISTRATION;

const ALL: [&Registration; 1] = [&claude::REGISTRATION];

/// Runs this process as an agent's helper, if that is what it was started as.
pub fn run_as_helper(argv: &[OsString]) -> Option<Result<()>> {
    let [_, role] = argv else { return None };
    ALL.iter().flat_map(|agent| agent.helpers).find(|(name, _)| role == name).map(|(_, main)| main())
}
