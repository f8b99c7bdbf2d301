//! The one way to read a file that configures a run: the policy, a prompt or a CA file.

use std::path::{Path, PathBuf};

use super::commit::Anchor;
use super::reader::{MAX_BYTES, Reader, read_from_disk, too_large};
use super::source::PolicySource;
use super::variables;
use crate::base::host::Environment;
use crate::base::verdict::{Failure, Result};
use crate::policy::Policy;

/// Parses a policy, and holds it to the lists of variables that no policy may hand in. `file` names it in errors.
pub fn parse_policy(file: &str, bytes: &[u8]) -> Result<Policy> {
    Policy::parse_with(file, bytes, variables::reserved)
}

/// In CI a file inside the checkout comes from the trusted commit; any other file comes from the disk.
pub struct TrustedFiles {
    /// Paths count from here.
    current: PathBuf,
    /// `None` outside CI.
    ci: Option<(Anchor, Environment)>,
    reader: Reader,
    pub source: PolicySource,
    /// Every path that was asked for. The agent may change none of them.
    pub paths: Vec<PathBuf>,
}

impl TrustedFiles {
    pub fn on_disk(current: &Path) -> Self {
        let (reader, source, paths) = Default::default();
        Self { current: current.to_owned(), ci: None, reader, source, paths }
    }

    pub fn at_commit(current: &Path, anchor: Anchor, env: &Environment) -> Self {
        Self { ci: Some((anchor, env.clone())), ..Self::on_disk(current) }
    }

    /// The named policy, or else the default file, or else the built-in policy.
    pub fn policy(&mut self, named: Option<&Path>) -> Result<Policy> {
        let path = named.unwrap_or(Policy::DEFAULT_FILE.as_ref());
        // The parser has a lower limit of its own.
        let Some(text) = self.read_start(path)? else {
            return if named.is_some() { Err(self.missing("policy", path)) } else { Ok(Policy::default()) };
        };
        self.source.file = Some(path.to_string_lossy().into());
        let policy = parse_policy(&path.to_string_lossy(), &text)?;
        self.source.tunnels =
            policy.network.allow.iter().filter(|rule| rule.tunnel).map(|rule| rule.host.to_string().into()).collect();
        Ok(policy)
    }

    pub fn read(&mut self, path: &Path) -> Result<Option<Vec<u8>>> {
        match self.read_start(path)? {
            Some(bytes) if bytes.len() > MAX_BYTES => Err(too_large(path)),
            contents => Ok(contents),
        }
    }

    fn read_start(&mut self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.paths.push(path.to_owned());
        match &self.ci {
            Some((anchor, env)) => self.reader.read(path, &self.current, anchor, env, &mut self.source),
            None => read_from_disk(&self.current.join(path)),
        }
    }

    /// `what` names the kind of file in the error.
    pub fn require(&mut self, what: &str, path: &Path) -> Result<Vec<u8>> {
        self.read(path)?.ok_or_else(|| self.missing(what, path))
    }

    fn missing(&self, what: &str, path: &Path) -> Failure {
        let commit = self.source.commit.as_ref().map(|commit| format!(" in the trusted commit {}", commit.raw()));
        Failure::invalid(format!("the {what} {} does not exist{}", path.display(), commit.unwrap_or_default()))
    }
}
