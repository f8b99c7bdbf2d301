//! The private folder of one run, and the sweep of those that killed runs left.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::claim::Claim;
use super::repository::enclosing_top;
use crate::base::host::Environment;
use crate::base::verdict::{Failure, Result, Step};

const PREFIX: &str = "cordon-run-";
const MEMORY: &str = "/dev/shm";
const FIX: &str = "set TMPDIR to a writable folder outside the checkout";

/// Removed on drop. Only [`Scratch::remove`] tells whether that worked.
pub struct Scratch {
    claim: Claim,
    in_memory: Option<Claim>,
    removed: bool,
}

impl Scratch {
    pub fn create(env: &Environment, checkout: &Path) -> Result<Self> {
        let parent = temporary_folder(env, checkout)?;
        sweep(&parent, env);
        let claim = Claim::create(&parent, PREFIX)
            .or_boundary(format!("make a scratch folder in {}", parent.display()))
            .map_err(|failure| failure.with_fix(FIX))?;
        // Only for speed, so a host without it loses nothing.
        let memory = Path::new(MEMORY).canonicalize().ok().filter(|memory| !memory.starts_with(checkout));
        let in_memory = memory.and_then(|memory| {
            sweep(&memory, env);
            Claim::create(&memory, PREFIX).ok()
        });
        Ok(Self { claim, in_memory, removed: false })
    }

    pub fn path(&self) -> &Path {
        &self.claim.path
    }

    /// For the few hundred tiny files that make up a jail, which a disk is slow to create and delete.
    pub fn for_small_files(&self) -> &Path {
        &self.in_memory.as_ref().unwrap_or(&self.claim).path
    }

    /// A name for the file that the probes plant in the home, by which the sweep can find it.
    pub fn probe_file_name(&self) -> String {
        probe_file_name(&self.claim)
    }

    pub fn remove(mut self) -> Result<()> {
        self.removed = true;
        self.remove_both().or_boundary(format!("remove the scratch folder {}", self.path().display()))
    }

    fn remove_both(&self) -> io::Result<()> {
        self.claim.remove().and(self.in_memory.as_ref().map_or(Ok(()), Claim::remove))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !self.removed {
            // Nobody is left to tell, and the next run's sweep tries again.
            let _ = self.remove_both();
        }
    }
}

fn probe_file_name(claim: &Claim) -> String {
    format!(".cordon-probe-{}", claim.id)
}

fn temporary_folder(env: &Environment, checkout: &Path) -> Result<PathBuf> {
    let top = enclosing_top(checkout, env).unwrap_or(checkout);
    let candidates = env.path("TMPDIR").into_iter().chain(["/tmp".into(), "/var/tmp".into()]);
    candidates.filter_map(|folder| folder.canonicalize().ok()).find(|folder| !folder.starts_with(top)).ok_or_else(
        || {
            Failure::invalid(format!("every temporary folder lies inside the checkout, {}", top.display()))
                .with_fix(FIX)
        },
    )
}

/// A leftover that cannot be removed is no reason to fail this run.
fn sweep(parent: &Path, env: &Environment) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if let Err(error) = remove_if_abandoned(parent, &entry, env) {
            tracing::debug!(%error, path = ?entry.path(), "could not sweep");
        }
    }
}

fn remove_if_abandoned(parent: &Path, entry: &fs::DirEntry, env: &Environment) -> io::Result<()> {
    let name = entry.file_name();
    if Claim::id_in(&name, PREFIX).is_none() || entry.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
        return Ok(());
    }
    let Some(claim) = Claim::abandoned(parent, &name, PREFIX)? else { return Ok(()) };
    if let Some(home) = env.path("HOME") {
        // It is there only if the run was killed during its probes.
        let _ = fs::remove_file(home.join(probe_file_name(&claim)));
    }
    claim.remove()
}
