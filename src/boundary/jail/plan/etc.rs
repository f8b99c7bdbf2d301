//! The jail's `/etc`: the host's, without what not everyone may read.
//!
//! A mount per entry would be slow, and a single one would leave no place for our own files. So the
//! host's folder is mounted once at [`ORIGINAL`], its private parts shut, and `/etc` links into it.

use std::fs::DirEntry;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::{Mount, Plan};
use crate::base::verdict::{Result, Step};
use crate::trust::WITHHELD_IN_ETC;

const ETC: &str = "/etc";
/// At the top level, so that links such as `../usr/share/zoneinfo/UTC` still resolve.
const ORIGINAL: &str = "/.etc";

pub(super) fn add(plan: &mut Plan) -> Result<()> {
    plan.files =
        std::mem::take(&mut plan.files).into_iter().map(|(path, contents)| (cheapest_place(path), contents)).collect();
    let own = plan.files.keys().map(PathBuf::as_path).chain(plan.mounts.iter().map(Mount::target));
    let replaced = own.filter_map(|path| Some(path.strip_prefix(ETC).ok()?.to_owned())).collect();
    let mut mirror = Mirror { host_etc: ETC.as_ref(), is_our_user: plan.owner.is_none(), replaced, covers: Vec::new() };
    let entries = mirror.entries(Path::new("")).or_boundary("look through /etc")?.unwrap_or_default();
    plan.mounts.extend([Mount::read_only(ETC, ORIGINAL)].into_iter().chain(mirror.covers).chain(entries));
    Ok(())
}

/// The host's path that lies under a target of the plan.
pub fn on_the_host(target: &Path) -> PathBuf {
    target.strip_prefix(ORIGINAL).map_or_else(|_| target.to_owned(), |rest| Path::new(ETC).iter().chain(rest).collect())
}

/// A CA bundle is mounted over the host's, which spares a link for each of the hundreds of files beside it.
/// So is git's configuration, because the host's holds a credential.
fn cheapest_place(path: PathBuf) -> PathBuf {
    let goes_on_top = |rest: &Path| rest.iter().count() > 1 || rest == Path::new("gitconfig");
    match path.strip_prefix(ETC) {
        Ok(rest) if goes_on_top(rest) && path.symlink_metadata().is_ok_and(|meta| meta.is_file()) => {
            Path::new(ORIGINAL).join(rest)
        }
        _ => path,
    }
}

struct Mirror<'a> {
    host_etc: &'a Path,
    /// Whether the jail runs as Cordon's own user, and not as a spare one that owns nothing.
    is_our_user: bool,
    replaced: Vec<PathBuf>,
    covers: Vec<Mount>,
}

impl Mirror<'_> {
    /// `None` if nothing below is private or replaced, so that one link to the folder will do.
    fn entries(&mut self, folder: &Path) -> io::Result<Option<Vec<Mount>>> {
        let mut is_whole = !self.replaced.iter().any(|path| path.starts_with(folder));
        let mut mounts = vec![Mount::Folder { target: Path::new(ETC).join(folder) }];
        let mut linked = Vec::new();
        for entry in self.host_etc.join(folder).read_dir()? {
            let entry = entry?;
            let (path, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            if !self.admit(&entry, &path)? {
                is_whole = false;
                continue;
            }
            // Walked even if it is replaced, for the private files in it.
            let inner = if kind.is_dir() { self.entries(&path)? } else { None };
            match inner {
                _ if self.is_replaced(&path, kind.is_dir()) => is_whole = false,
                Some(inner) => {
                    is_whole = false;
                    mounts.extend(inner);
                }
                None => linked.push((path, kind.is_symlink())),
            }
        }
        if is_whole && !folder.as_os_str().is_empty() {
            return Ok(None);
        }
        for (path, is_link) in linked {
            // Links are repeated as they are, since programs read the time zone's name from one.
            let points_to =
                if is_link { self.host_etc.join(&path).read_link()? } else { Path::new(ORIGINAL).join(&path) };
            mounts.push(Mount::link(Path::new(ETC).join(path), points_to));
        }
        Ok(Some(mounts))
    }

    /// Whether the jail gets this entry. If not, it is covered unless its permissions already shut the jail out.
    fn admit(&mut self, entry: &DirEntry, path: &Path) -> io::Result<bool> {
        let (kind, is_withheld) = (entry.file_type()?, WITHHELD_IN_ETC.iter().any(|name| path == Path::new(name)));
        if kind.is_symlink() {
            return Ok(!is_withheld);
        }
        if !is_withheld {
            let others = entry.metadata()?.permissions().mode() & 0o007;
            if (kind.is_file() && others & 0o4 != 0) || (kind.is_dir() && others & 0o5 == 0o5) {
                return Ok(true);
            }
            let may = |what| access(&entry.path(), what).is_ok();
            let is_ours =
                self.is_our_user && [AccessFlags::R_OK, AccessFlags::W_OK, AccessFlags::X_OK].into_iter().any(may);
            if others == 0 && !is_ours {
                return Ok(false);
            }
        }
        let target = Path::new(ORIGINAL).join(path);
        self.covers.push(if kind.is_dir() { Mount::CoverFolder { target } } else { Mount::CoverFile { target } });
        Ok(false)
    }

    /// A link on the way to one of our files gives way to a real folder.
    fn is_replaced(&self, path: &Path, is_folder: bool) -> bool {
        self.replaced.iter().any(|own| own == path || (!is_folder && own.starts_with(path)))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};

    use super::*;

    /// The names that get a link, and those that are covered.
    fn mirrored(is_our_user: bool) -> [Vec<String>; 2] {
        let etc = tempfile::tempdir().unwrap();
        let files = [
            ("passwd", 0o644),
            ("shadow", 0o640),
            ("environment", 0o644),
            ("ssl/a.pem", 0o644),
            ("ssl/a.key", 0o600),
            ("fonts/conf", 0o644),
        ];
        for (name, mode) in files {
            let path = etc.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, "")).unwrap();
            fs::set_permissions(path.parent().unwrap(), Permissions::from_mode(0o755)).unwrap();
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
        let mut mirror =
            Mirror { host_etc: etc.path(), is_our_user, replaced: vec!["passwd".into()], covers: Vec::new() };
        let mut links = mirror.entries(Path::new("")).unwrap().unwrap();
        links.retain(|mount| matches!(mount, Mount::Link { .. }));
        [links, mirror.covers].map(|mounts| {
            let mut names: Vec<String> = mounts.iter().map(|mount| mount.target().display().to_string()).collect();
            names.sort();
            names
        })
    }

    #[test]
    fn private_files_get_no_link_and_are_covered_if_the_jails_user_could_read_them() {
        let [links, covers] = mirrored(true);
        assert_eq!(links, ["/etc/fonts", "/etc/ssl/a.pem"]);
        assert_eq!(covers, ["/.etc/environment", "/.etc/shadow", "/.etc/ssl/a.key"]);
        assert_eq!(mirrored(false), [links, vec!["/.etc/environment".to_owned()]]);
    }
}
