//! The trusted commit's tree, fetched if the clone lacks it.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::mirror::{Login, Mirror, in_checkout};
use crate::base::host::{Environment, Git};
use crate::base::verdict::{Failure, Result, Step};

const FETCH_FIX: &str = "check out this repository with git and give the job a token that can read it, \
                         fetch the whole history, or keep the file outside the checkout";

/// What the platform says about the job's checkout.
pub struct Anchor {
    pub commit: Option<String>,
    /// Where the platform names the commit, for errors.
    pub named_by: &'static str,
    pub workspace: Option<PathBuf>,
    /// For a fetch, when the checkout has kept no credentials.
    pub login: Option<Login>,
}

pub struct Commit {
    id: String,
    root: PathBuf,
    git: Git,
    fetched: Option<Mirror>,
}

pub enum Entry {
    File { object: String, size: u64 },
    Link { target: PathBuf },
    Folder,
    Submodule,
    Absent,
}

impl Commit {
    pub fn open(root: &Path, anchor: &Anchor, env: &Environment) -> Result<Self> {
        let is_full_id = |id: &String| matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let id = anchor.commit.clone().filter(is_full_id).ok_or_else(|| {
            Failure::invalid(format!("could not tell which commit to trust: {} names none", anchor.named_by))
                .with_fix("a local runner needs a whole event, with the full id of the base commit")
        })?;
        let mut commit = Self { id, root: root.to_owned(), git: Git::find(env, root)?, fetched: None };
        if !commit.is_whole() {
            tracing::debug!(commit.id, "fetching the trusted commit");
            let fetched = commit.fetch(env, anchor).or_invalid(format!("fetch the trusted commit {}", commit.id));
            commit.fetched = Some(fetched.map_err(|failure| failure.with_fix(FETCH_FIX))?);
        }
        Ok(commit)
    }

    /// A partial clone can have the commit without its files.
    fn is_whole(&self) -> bool {
        let commit = format!("{}^{{commit}}", self.id);
        Git::output(self.command().args(["rev-list", "--quiet", "--objects", "--no-walk", &commit, "--"])).is_ok()
    }

    /// Takes the trees now and each file when it is read, so that a large repository is not cloned twice.
    fn fetch(&self, env: &Environment, anchor: &Anchor) -> io::Result<Mirror> {
        let with = |login| {
            let mirror = Mirror::of(&self.root, &self.git, env, login)?;
            mirror.run(&["fetch", "--quiet", "--no-tags", "--depth=1", "--filter=blob:none", "origin", &self.id])?;
            Ok(mirror)
        };
        with(None).or_else(|error| anchor.login.as_ref().map_or(Err(error), |login| with(Some(login))))
    }

    fn command(&self) -> Command {
        self.fetched.as_ref().map_or_else(|| in_checkout(&self.git, &self.root), Mirror::command)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn entry(&self, name: &Path) -> Result<Entry> {
        if name.as_os_str().is_empty() {
            return Ok(Entry::Folder);
        }
        let step = format!("read {} from commit {:.12}", name.display(), self.id);
        let args = ["--literal-pathspecs", "ls-tree", "-z", "--long", "--full-tree", &self.id, "--"];
        let listing = Git::output(self.command().args(args).arg(name)).or_invalid(&step)?;
        Ok(match String::from_utf8_lossy(&listing).split_whitespace().take(4).collect::<Vec<_>>()[..] {
            [] => Entry::Absent,
            [_, "tree", ..] => Entry::Folder,
            [_, "commit", ..] => Entry::Submodule,
            ["120000", _, object, _] => Entry::Link { target: OsString::from_vec(self.blob(object)?).into() },
            [_, _, object, size] => Entry::File { object: object.to_owned(), size: size.parse().or_invalid(&step)? },
            _ => return Err(Failure::invalid(format!("could not {step}: git listed it in an unknown form"))),
        })
    }

    pub fn blob(&self, object: &str) -> Result<Vec<u8>> {
        Git::output(self.command().args(["cat-file", "blob", object])).or_invalid("read a file of the trusted commit")
    }
}
