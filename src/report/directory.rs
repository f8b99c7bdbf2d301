//! The report directory. It may lie in the checkout, so no link there is ever followed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::{Report, junit, markdown};
use crate::base::verdict::{Failure, Result, Step};

pub struct ReportDir {
    path: PathBuf,
    folder: OwnedFd,
}

impl ReportDir {
    pub const REPORT: &str = "report.json";
    pub const EVENTS: &str = "events.jsonl";
    pub const SUMMARY: &str = "summary.md";
    pub const JUNIT: &str = "junit.xml";
    pub const PATCH: &str = "changes.patch";
    pub const SETTINGS: &str = "managed-settings.json";

    /// Makes the folder and clears an earlier run's files, which could pass for this run's.
    pub fn create(requested: &Path, current: &Path, workspace: &Path) -> Result<Self> {
        let step = format!("use {} as the report directory", requested.display());
        let path = resolve(&current.join(requested), workspace).or_invalid(&step)?;
        if current.starts_with(&path) {
            let failure = Failure::invalid(format!("could not {step}: it holds the checkout"));
            return Err(failure.with_fix("give --out a folder of its own"));
        }
        let directory = Self { folder: open_without_links(&path).or_invalid(&step)?, path };
        for name in [Self::REPORT, Self::EVENTS, Self::SUMMARY, Self::JUNIT, Self::PATCH, Self::SETTINGS] {
            directory.remove(name).or_invalid(&step)?;
        }
        directory.new_file(Self::PATCH).or_invalid(&step)?;
        Ok(directory)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn new_file(&self, name: &str) -> io::Result<File> {
        self.remove(name)?;
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        Ok(openat(&self.folder, name, flags, Mode::from_bits_truncate(0o644))?.into())
    }

    /// Writes the whole file or none of it: half a patch could apply cleanly.
    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        let draft = format!(".{name}.part");
        let written = self.new_file(&draft).and_then(|mut file| file.write_all(contents));
        let renamed =
            written.and_then(|()| Ok(nix::fcntl::renameat(&self.folder, draft.as_str(), &self.folder, name)?));
        renamed
            .or_else(|error| self.remove(&draft).and(self.remove(name)).and(Err(error)))
            .or_boundary(format!("write {}", self.path.join(name).display()))
    }

    /// `report.json` goes last, so that a green one means that the rest is there.
    pub fn write_report(&self, report: &Report) -> Result<()> {
        self.write(Self::SUMMARY, markdown::render(report, markdown::SUMMARY_LIMIT).as_bytes())?;
        self.write(Self::JUNIT, junit::render(report).as_bytes())?;
        let json = serde_json::to_string_pretty(report).or_boundary("encode the report")? + "\n";
        self.write(Self::REPORT, json.as_bytes())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        match unlinkat(&self.folder, name, UnlinkatFlags::NoRemoveDir) {
            Ok(()) | Err(Errno::ENOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}

/// Follows the user's own links, and refuses those that the repository chose.
fn resolve(path: &Path, workspace: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if resolved.is_symlink() {
            if resolved.starts_with(workspace) {
                return Err(io::Error::other(format!("{} is a link in the checkout", resolved.display())));
            }
            resolved = resolved.canonicalize()?;
        }
    }
    Ok(resolved)
}

fn open_without_links(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let mut folder = openat(AT_FDCWD, "/", flags, Mode::empty())?;
    for name in path.iter().skip(1) {
        folder = match openat(&folder, name, flags, Mode::empty()) {
            Err(Errno::ENOENT) => match mkdirat(&folder, name, Mode::from_bits_truncate(0o755)) {
                Ok(()) | Err(Errno::EEXIST) => openat(&folder, name, flags, Mode::empty())?,
                Err(errno) => return Err(errno.into()),
            },
            opened => opened?,
        };
    }
    Ok(folder)
}
