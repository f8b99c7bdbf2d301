//! Lists the host's `/etc`, and tells what not everyone may read there.

use std::ffi::OsString;
use std::fs::DirEntry;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::thread::JoinHandle;

use nix::unistd::{AccessFlags, access};

use crate::base::host::Owner;
use crate::trust::WITHHELD_IN_ETC;

pub(super) const ETC: &str = "/etc";

pub(super) type Listing = Vec<(OsString, Entry)>;

pub(super) enum Entry {
    File,
    Link,
    Folder(Listing),
    /// The jail does not get it, and has no way into it: it is a link, or its permissions shut the jail out.
    Closed,
    /// The jail does not get it, so it must be covered.
    Private {
        is_folder: bool,
    },
}

/// A listing in progress. It is the slowest part of a plan and depends on nothing else, so it can begin first.
pub struct HostEtc {
    /// The jail's user, for whom it is made.
    pub owner: Option<Owner>,
    thread: io::Result<JoinHandle<io::Result<Listing>>>,
}

impl HostEtc {
    pub fn start(owner: Option<Owner>) -> Self {
        let list = move || list(ETC.as_ref(), &WITHHELD_IN_ETC, owner.is_none());
        Self { owner, thread: std::thread::Builder::new().spawn(list) }
    }

    pub(super) fn finish(self) -> io::Result<Listing> {
        self.thread?.join().unwrap_or_else(|_| Err(io::Error::other("the listing crashed")))
    }
}

/// `is_our_user` is whether the jail runs as Cordon's own user, and not as a spare one that owns nothing.
pub(super) fn list(folder: &Path, withheld: &[&str], is_our_user: bool) -> io::Result<Listing> {
    let mut listing = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        let is_withheld = withheld.iter().any(|withheld| name == *withheld);
        listing.push((name, judge(&entry, is_withheld, is_our_user)?));
    }
    Ok(listing)
}

fn judge(entry: &DirEntry, is_withheld: bool, is_our_user: bool) -> io::Result<Entry> {
    let kind = entry.file_type()?;
    let private = Entry::Private { is_folder: kind.is_dir() };
    if kind.is_symlink() {
        return Ok(if is_withheld { Entry::Closed } else { Entry::Link });
    }
    if is_withheld {
        return Ok(private);
    }
    let others = entry.metadata()?.permissions().mode() & 0o007;
    if kind.is_file() && others & 0o4 != 0 {
        return Ok(Entry::File);
    }
    if kind.is_dir() && others & 0o5 == 0o5 {
        return list(&entry.path(), &[], is_our_user).map(Entry::Folder);
    }
    let may = |what| access(&entry.path(), what).is_ok();
    let is_ours = is_our_user && [AccessFlags::R_OK, AccessFlags::W_OK, AccessFlags::X_OK].into_iter().any(may);
    Ok(if others == 0 && !is_ours { Entry::Closed } else { private })
}
