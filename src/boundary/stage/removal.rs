//! Removes a tree that the agent wrote, which may have locked folders, links and any depth.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType};

use super::parallel;
use super::tree::{self, Stamp, Tree};
use crate::base::secrets::random_token;

/// A folder deeper than this is first moved to the top, so depth costs neither descriptors nor time.
const MAX_DEPTH: usize = 32;

/// Fails, and leaves the rest, once `stopped` is true.
pub fn remove_tree(top: &Path, stopped: &(dyn Fn() -> bool + Sync)) -> io::Result<()> {
    let go_on = || if stopped() { Err(io::Error::other("the run was stopped, and has to end")) } else { Ok(()) };
    let tree = Tree::open(top)?;
    let top_folder = tree.folder(Path::new(""))?;
    let folders = parallel::walk(PathBuf::new(), |path, found| remove_files(&tree, &top_folder, path, found, &go_on))?;
    for path in folders.iter().flatten().rev() {
        go_on()?;
        remove_folder(&tree, path)?;
    }
    std::fs::remove_dir(top)
}

/// Returns the folder if it has to wait for those below it.
fn remove_files(
    tree: &Tree,
    top: &OwnedFd,
    path: PathBuf,
    found: &mut Vec<PathBuf>,
    go_on: &impl Fn() -> io::Result<()>,
) -> io::Result<Option<PathBuf>> {
    go_on()?;
    let folder = tree.folder(&path)?;
    let depth = path.components().count();
    for (name, kind) in tree::list(&folder)? {
        go_on()?;
        if kind != FileType::Directory {
            fs::unlinkat(&folder, &name, AtFlags::empty())?;
            continue;
        }
        tree::unlock(&folder, &name, &Stamp::at(&folder, &name)?, 0o700)?;
        found.push(if depth < MAX_DEPTH { path.join(name) } else { move_to_top(&folder, &name, top)? });
    }
    if depth == 0 {
        return Ok(None);
    }
    if found.is_empty() {
        return remove_folder(tree, &path).map(|()| None);
    }
    Ok(Some(path))
}

fn move_to_top(folder: &OwnedFd, name: &OsStr, top: &OwnedFd) -> io::Result<PathBuf> {
    let fresh = random_token(16).map_err(io::Error::other)?;
    fs::renameat(folder, name, top, &fresh)?;
    Ok(fresh.into())
}

fn remove_folder(tree: &Tree, path: &Path) -> io::Result<()> {
    let (parent, name) = tree.locate(path)?;
    Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
}
