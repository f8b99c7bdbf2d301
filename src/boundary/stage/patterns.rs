//! Patterns in the syntax of `.gitignore`: git's own rules, and the lists under `files` in the policy.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

pub struct Patterns {
    patterns: Vec<Pattern>,
    case: Case,
}

impl Patterns {
    pub fn parse(ignore_file: &[u8], fold_case: bool) -> Self {
        let patterns = gix_ignore::parse(ignore_file, false).map(|(pattern, ..)| pattern).collect();
        Self { patterns, case: if fold_case { Case::Fold } else { Case::Sensitive } }
    }

    /// What the last pattern to match says: false if it begins with `!`.
    pub fn decide(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let path = path.as_os_str().as_bytes();
        let name_at = memchr::memrchr(b'/', path).map(|slash| slash + 1);
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        let matches = |pattern: &&Pattern| {
            pattern.matches_repo_relative_path(path.into(), name_at, Some(is_folder), self.case, mode)
        };
        self.patterns.iter().rev().find(matches).map(|pattern| !pattern.is_negative())
    }
}

/// One list from the policy. Its patterns count from the workspace's root, and from where Cordon was started.
pub struct PathSet {
    patterns: Patterns,
    start: PathBuf,
}

impl PathSet {
    pub fn new(patterns: &[impl AsRef<str>], start: &Path) -> Self {
        let anchored = |text: &str| text.strip_prefix("./").map_or(text.to_owned(), |rest| format!("/{rest}"));
        let patterns = patterns.iter().filter_map(|text| Pattern::from_bytes(anchored(text.as_ref()).as_bytes()));
        Self { patterns: Patterns { patterns: patterns.collect(), case: Case::Sensitive }, start: start.to_owned() }
    }

    #[must_use]
    pub fn in_any_case(mut self) -> Self {
        self.patterns.case = Case::Fold;
        self
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.patterns.is_empty()
    }

    /// Whether the list names the path itself or a folder above it. The nearest match decides.
    pub fn covers(&self, path: &Path, is_folder: bool) -> bool {
        let decide = |(above, path)| self.decide(path, is_folder || above > 0);
        !self.is_empty() && path.ancestors().enumerate().find_map(decide).unwrap_or(false)
    }

    pub fn names(&self, path: &Path, is_folder: bool) -> bool {
        !self.is_empty() && self.decide(path, is_folder).unwrap_or(false)
    }

    fn decide(&self, path: &Path, is_folder: bool) -> Option<bool> {
        let from_start = path.strip_prefix(&self.start).ok().filter(|rest| *rest != path);
        let named = from_start.into_iter().chain([path]).filter(|path| !path.as_os_str().is_empty());
        named.into_iter().find_map(|path| self.patterns.decide(path, is_folder))
    }
}
