//! Writes the new files, with their final modes and owners, beside the checkout's own.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{self, AtFlags, Gid, Mode, Uid};
use rustix::io::Errno;

use super::{ApplyStep, Outcome, Steps, new_name};
use crate::boundary::gate::change::{Change, Version};
use crate::boundary::gate::compare::Sides;
use crate::boundary::stage::tree::{self, Stamp, Tree};

pub(super) fn all(sides: &Sides, work: &OwnedFd, changes: &[Change], steps: &mut Steps<'_>) -> Outcome {
    for (index, change) in changes.iter().enumerate() {
        let Some(after) = &change.after else { continue };
        let name = new_name(index);
        steps.run(ApplyStep::Prepare, &change.path, || {
            match after {
                Version::Link(target) => fs::symlinkat(target, work, &name)?,
                Version::File(stamp) => write_file(sides, change, stamp, work, name.as_ref())?,
            }
            give(work, name.as_ref(), &nearest(&sides.checkout, &change.path)?)
        })?;
    }
    Ok(())
}

/// Of the stage's mode only the executable bit counts, as in git.
fn write_file(sides: &Sides, change: &Change, after: &Stamp, work: &OwnedFd, name: &OsStr) -> io::Result<()> {
    let mut file = tree::create_file(work, name, if after.is_executable() { 0o777 } else { 0o666 })?;
    io::copy(&mut sides.copy.file(&change.path)?.0, &mut file)?;
    let Some(Version::File(before)) = &change.before else { return Ok(()) };
    let old = before.permissions();
    let mode = match (before.is_executable(), after.is_executable()) {
        (false, true) => old | 0o100 | (old & 0o044) >> 2,
        (true, false) => old & !0o111,
        _ => old,
    };
    Ok(fs::fchmod(file, Mode::from_raw_mode(mode))?)
}

/// What the checkout has at `path`, or else above it.
fn nearest(checkout: &Tree, path: &Path) -> io::Result<Stamp> {
    let stamp = |path| checkout.locate(path).and_then(|(parent, name)| Stamp::at(parent, name)).ok();
    path.ancestors().find_map(stamp).map_or_else(|| Stamp::of(checkout.folder(Path::new(""))?), Ok)
}

/// Gives an entry the owner and group of `like`. Only root can give a file away; for anyone else it is
/// theirs, as it would be with git, in the same group if they belong to it.
pub(super) fn give(parent: impl AsFd, name: &OsStr, like: &Stamp) -> io::Result<()> {
    let is_root = nix::unistd::geteuid().is_root();
    let (uid, gid) = (is_root.then(|| Uid::from_raw(like.uid)), Some(Gid::from_raw(like.gid)));
    match fs::chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::PERM | Errno::INVAL) if !is_root => Ok(()),
        given => Ok(given?),
    }
}
