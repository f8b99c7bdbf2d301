//! Cordon runs a coding agent unattended in CI, behind a boundary that is tested before every run.
//!
//! Start reading at the `run` module; `docs/architecture.md` has the map. Each folder imports only from those
//! listed after it, which `tests/acceptance/layout/` holds.

pub mod cli;

mod tools;

mod run;

mod forge;

mod report;

mod agents;

mod providers;

mod boundary;

mod trust;

pub mod policy;

mod base;

mod compat;

#[cfg(any(test, fuzzing))]
#[doc(hidden)]
#[path = "../fuzz/targets/mod.rs"]
pub mod fuzz;

#[doc(hidden)]
pub use compat::*;
