//! What the checkout has and the stage does not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::baseline::Scope;
use super::claim::Claim;
use super::interrupted::APPLY_PREFIX;
use super::patterns::PathSet;
use super::repository::Repository;
use crate::base::verdict::{Failure, Result};

/// By convention these list a project's variables, without their values.
const ENV_TEMPLATES: [&[u8]; 3] = [b".example", b".sample", b".template"];

pub struct Withheld {
    pub hide: PathSet,
    /// The report folder, if it lies in the workspace.
    pub report: Option<PathBuf>,
}

impl Withheld {
    pub fn covers(&self, path: &Path, kind: FileType, scope: &Scope) -> bool {
        let name = path.file_name().unwrap_or_default();
        let is_folder = kind == FileType::Directory;
        if name == ".git" || self.hide.names(path, is_folder) {
            return true;
        }
        // A folder called `.env` is a Python environment.
        let unless_tracked =
            (!is_folder && is_env_file(name)) || self.is_in_report(path) || Claim::id_in(name, APPLY_PREFIX).is_some();
        unless_tracked && !scope.is_tracked(path) && !scope.holds_tracked(path)
    }

    pub fn is_in_report(&self, path: &Path) -> bool {
        self.report.as_ref().is_some_and(|report| path.starts_with(report))
    }

    pub fn check_untracked(&self, repository: &Repository) -> Result<()> {
        if self.hide.is_empty() {
            return Ok(());
        }
        let Some(path) = repository.tracked().find(|path| self.hide.covers(path, false)) else { return Ok(()) };
        let reason = format!("files.hide names {}, which git tracks, so the history would show it", path.display());
        Err(Failure::invalid(reason).with_fix("narrow the pattern in files.hide so that it names untracked files only"))
    }
}

fn is_env_file(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name == b".env" || name.starts_with(b".env.") && !ENV_TEMPLATES.iter().any(|ending| name.ends_with(ending))
}
