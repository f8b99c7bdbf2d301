//! A folder per agent. Each fills in the boundary's `Agent` trait, and one `Registration`.

pub mod claude;
mod package;
mod registration;

pub use package::{CHOOSE_A_CACHE, Package, Pinned};
pub use registration::{AgentOptions, Registration};

/// The agent that runs unless another is named.
pub const DEFAULT: &Registration = &claude::REGISTRATION;
