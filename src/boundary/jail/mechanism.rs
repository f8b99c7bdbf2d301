//! What differs between the two jails. The plan before it, and all that follows the init's greeting, is the same.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;

use super::plan::Plan;
use super::protocol::{Listener, Program, Start};
use crate::base::verdict::{Failure, Result};

pub(super) trait Mechanism: Sync {
    /// Writes one jail's files into `folder`, and says how to start it.
    fn prepare(&self, plan: &Plan, folder: &Path, program: Program, listeners: &[Listener]) -> Result<Launch>;

    /// Explains what the jail's first process printed before it gave up.
    fn not_started(&self, message: &str) -> Failure;

    fn first_process(&self) -> &'static str;

    /// Whether the kernel ends every other process before the init. Otherwise the first process waits for them all.
    fn ends_with_its_init(&self) -> bool;
}

pub(super) struct Launch {
    /// Its standard input becomes the init's, and speaks the `protocol`.
    pub command: Command,
    pub start: Start,
    /// The listeners, in order. `None` if the init must make them, in a network of its own.
    pub sockets: Option<Vec<OwnedFd>>,
}
