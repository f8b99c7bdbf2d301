//! Lends large ignored folders, such as `node_modules`, through an overlay instead of copying them.
//!
//! The copy is the upper layer and the checkout the lower. Every other folder at the top is opaque,
//! so it is whole in the copy, can be renamed, and is all that the gate has to read. Only folders at
//! the top are lent: the folders above a deeper one could not be renamed, and `git mv` would fail.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, FileType, Mode, StatxAttributes, StatxFlags, XattrFlags};
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, Entry, Folder, Scope};
use super::parallel;
use super::patterns::PathSet;
use super::tree::{self, Stamp, Tree};
use super::withheld::Withheld;
use super::writer::Writer;
use crate::base::host::Owner;

/// Fewer entries are copied in about the time that it takes to try an overlay.
const WORTH_LENDING: usize = 1000;

/// What the jail must mount on top of `upper`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlay {
    pub lower: PathBuf,
    pub upper: PathBuf,
    /// An empty folder beside `upper`.
    pub spare: PathBuf,
    /// Owns all that is lent.
    pub lender: Owner,
    /// The jail's user, when Cordon is root.
    pub borrower: Option<Owner>,
}

pub struct OverlayBuilder<'a> {
    pub checkout: &'a Tree,
    pub copy: &'a Tree,
    pub withheld: &'a Withheld,
    pub keep: &'a PathSet,
    pub writer: Writer<'a>,
    pub overlay: Overlay,
    pub can_overlay: &'a (dyn Fn(&Overlay) -> bool + Sync),
}

/// The baseline of lent folders. It lists their links and what is withheld, but no files.
pub type Lent = Vec<(PathBuf, Folder)>;

impl OverlayBuilder<'_> {
    /// Takes the folders that are lent out of `folders`, which are those at the top. Whatever stands in
    /// the way of lending one only means that it is copied, and the copy reports what is wrong.
    pub fn choose(&self, folders: &mut Vec<(PathBuf, Scope)>, top: &Scope) -> Lent {
        let mut lent = Lent::new();
        let mut works = None;
        folders.retain(|(path, scope)| {
            let may_lend = works != Some(false) && top.is_ignored(path, true) && !top.holds_tracked(path);
            let survey = may_lend.then(|| self.survey(path, scope).ok()).flatten();
            let Some(survey) = survey.filter(|_| {
                *works.get_or_insert_with(|| self.overlay.is_mountable(self.writer, self.can_overlay).unwrap_or(false))
            }) else {
                return true;
            };
            lent.extend(survey);
            false
        });
        lent
    }

    /// Makes the finished copy an upper layer that shows `lent` of the checkout, and nothing else.
    pub fn seal(&self, baseline: &Baseline, lent: &[PathBuf]) -> io::Result<Option<Overlay>> {
        if lent.is_empty() {
            return Ok(None);
        }
        self.writer.folder(&self.overlay.spare)?;
        let top = self.copy.folder(Path::new(""))?;
        let present: HashMap<_, _> = tree::list(&top)?.into_iter().collect();
        for (name, _) in present.iter().filter(|(_, kind)| **kind == FileType::Directory) {
            if !lent.iter().any(|path| path == Path::new(name)) {
                make_opaque(&tree::open_folder(&top, name)?)?;
            }
        }
        // Also two that may yet appear in the checkout while the agent works.
        let report = self.withheld.report.iter().filter_map(|report| report.iter().next());
        let mut absent: Vec<OsString> = report.chain([OsStr::new(".env")]).map(OsStr::to_owned).collect();
        absent.extend(tree::list(&self.checkout.folder(Path::new(""))?)?.into_iter().map(|(name, _)| name));
        absent.sort();
        absent.dedup();
        absent.iter().filter(|name| !present.contains_key(*name)).try_for_each(|name| white_out(&top, name))?;
        lent.iter().try_for_each(|path| self.cover(baseline, path))?;
        Ok(Some(self.overlay.clone()))
    }

    /// Hides what is withheld in a lent folder, which exists in the copy, and below it.
    fn cover(&self, baseline: &Baseline, top: &Path) -> io::Result<()> {
        let mut made = vec![top];
        for (path, folder) in baseline.0.iter().filter(|(path, _)| path.starts_with(top)) {
            for (name, _) in folder.entries.iter().filter(|(_, entry)| matches!(entry, Entry::Withheld)) {
                let missing: Vec<_> = path.ancestors().take_while(|above| !made.contains(above)).collect();
                for above in missing.into_iter().rev() {
                    let (parent, name) = self.copy.locate(above)?;
                    fs::mkdirat(parent, name, Mode::RWXU)?;
                    made.push(above);
                }
                white_out(&self.copy.folder(path)?, name)?;
            }
        }
        made.iter()
            .try_for_each(|path| self.writer.finish(self.copy.folder(path)?, &Stamp::of(self.checkout.folder(path)?)?))
    }

    /// Fails unless the folder is large and an overlay would show it as a copy does.
    fn survey(&self, top: &Path, scope: &Scope) -> io::Result<Lent> {
        check_plain(&self.checkout.folder(Path::new(""))?, top.as_os_str(), self.overlay.lender)?;
        let folders = parallel::walk(top.to_owned(), |path, found| self.survey_folder(path, scope, found))?;
        if folders.iter().map(|(.., count)| count).sum::<usize>() < WORTH_LENDING {
            return Err(io::Error::other("it is small"));
        }
        Ok(folders.into_iter().map(|(path, entries, _)| (path, Folder { scope: scope.clone(), entries })).collect())
    }

    fn survey_folder(
        &self,
        path: PathBuf,
        scope: &Scope,
        found: &mut Vec<PathBuf>,
    ) -> io::Result<(PathBuf, HashMap<OsString, Entry>, usize)> {
        self.writer.go_on()?;
        let folder = self.checkout.folder(&path)?;
        let listing = tree::list(&folder)?;
        let (count, mut entries) = (listing.len(), HashMap::new());
        for (name, kind) in listing {
            let inner = path.join(&name);
            // A repository needs a `.git` of its own, and the gate compares kept files with their copies.
            // What `files.show` brings in must be searched, and only a copy is.
            if name == ".git"
                || self.withheld.is_shown_after_all(&inner)
                || self.keep.covers(&inner, kind == FileType::Directory)
            {
                return Err(io::Error::other("it must be copied"));
            }
            check_plain(&folder, &name, self.overlay.lender)?;
            let entry = match kind {
                _ if self.withheld.covers(&inner, kind, scope) => Entry::Withheld,
                FileType::RegularFile => continue,
                FileType::Symlink => Entry::Link(tree::read_link(&folder, &name)?),
                FileType::Directory => Entry::Folder,
                _ => Entry::Withheld,
            };
            found.extend(matches!(entry, Entry::Folder).then_some(inner));
            entries.insert(name, entry);
        }
        Ok((path, entries, count))
    }
}

impl Overlay {
    /// Whether the scratch can hold an upper layer, and the jail can mount one over this lower layer.
    pub(super) fn is_mountable(&self, writer: Writer<'_>, can_overlay: &dyn Fn(&Self) -> bool) -> io::Result<bool> {
        let ours = Owner { uid: nix::unistd::geteuid().as_raw(), gid: nix::unistd::getegid().as_raw() };
        if self.borrower.is_none() && self.lender != ours {
            return Ok(false);
        }
        let folder = self.spare.with_extension("trial");
        let trial = Self { upper: folder.join("upper"), spare: folder.join("spare"), ..self.clone() };
        [&trial.upper.join(".git"), &trial.spare].into_iter().try_for_each(|path| writer.folder(path))?;
        let upper = Tree::open(&trial.upper)?;
        make_opaque(&upper.folder(Path::new(".git"))?)?;
        white_out(&upper.folder(Path::new(""))?, OsStr::new(".env"))?;
        Ok(can_overlay(&trial))
    }
}

/// An overlay does not cross into another mount, and the agent could not remove a stranger's file.
pub(super) fn check_plain(parent: &OwnedFd, name: &OsStr, lender: Owner) -> io::Result<()> {
    let facts = fs::statx(parent, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::UID | StatxFlags::GID)?;
    let is_mount = facts.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
    let is_plain = !is_mount && Owner { uid: facts.stx_uid, gid: facts.stx_gid } == lender;
    if is_plain { Ok(()) } else { Err(io::Error::other("it is a mount, or someone else's")) }
}

fn make_opaque(folder: &OwnedFd) -> io::Result<()> {
    let mode = Mode::from_raw_mode(Stamp::of(folder)?.mode);
    fs::fchmod(folder, mode | Mode::WUSR)?;
    fs::fsetxattr(folder, "user.overlay.opaque", b"y", XattrFlags::empty())?;
    Ok(fs::fchmod(folder, mode)?)
}

/// To an overlay, the device 0:0 means that there is nothing by this name.
pub(super) fn white_out(folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    Ok(fs::mknodat(folder, name, FileType::CharacterDevice, Mode::empty(), 0)?)
}
