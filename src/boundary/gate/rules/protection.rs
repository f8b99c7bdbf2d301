//! Which paths may not change.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::layout::{Destination, Layout, follow};
use crate::boundary::stage::patterns::PathSet;
use crate::policy::Files;
use crate::trust::PROTECTED;

pub struct Protection {
    built_in: Guarded,
    added: Guarded,
    in_use: Vec<PathBuf>,
    lifted: PathSet,
}

/// A list, and the folders above what it names: a link there would swap all that lies below.
struct Guarded {
    paths: PathSet,
    above: PathSet,
}

impl Guarded {
    fn new(patterns: &[String], start: &Path) -> Self {
        let above: Vec<_> = patterns.iter().flat_map(|pattern| folders_above(pattern)).collect();
        Self { paths: PathSet::new(patterns, start).in_any_case(), above: PathSet::new(&above, start).in_any_case() }
    }

    fn covers(&self, path: &Path, is_link: bool) -> bool {
        self.paths.covers(path, is_link) || is_link && self.above.names(path, true)
    }
}

/// `a/*/c` gives `/a` and `/a/*`. A `**` stands for every folder there is, so nothing ends in one.
fn folders_above(pattern: &str) -> Vec<String> {
    let pattern = pattern.trim_start_matches("./").trim_matches('/');
    let above = pattern.match_indices('/').map(|(slash, _)| &pattern[..slash]);
    above.filter(|above| !above.ends_with("**")).map(|above| format!("/{above}")).collect()
}

impl Protection {
    pub fn new(files: &Files, start: &Path, in_use: Vec<PathBuf>) -> Self {
        let at_any_depth: Vec<_> = PROTECTED.iter().map(|pattern| format!("**/{pattern}")).collect();
        Self {
            built_in: Guarded::new(&at_any_depth, Path::new("")),
            added: Guarded::new(&files.protect, start),
            in_use,
            lifted: PathSet::new(&files.unprotect, start),
        }
    }

    pub fn is_lifted(&self, path: &Path) -> bool {
        self.lifted.covers(path, false)
    }

    /// A link counts as a folder, since it can stand for one.
    pub fn reason(&self, path: &Path, is_link: bool) -> Option<&'static str> {
        let is_in_use = |used: &PathBuf| path.starts_with(used) || is_link && used.starts_with(path);
        let reason = if self.built_in.covers(path, is_link) {
            "it is a protected path"
        } else if self.added.covers(path, is_link) {
            "it is protected by files.protect"
        } else if self.in_use.iter().any(is_in_use) {
            "it is protected, since this run or the checkout's git takes instructions from it"
        } else {
            return None;
        };
        (!self.is_lifted(path)).then_some(reason)
    }

    /// The links that give other paths a protected name, such as `CLAUDE.md -> AGENTS.md`.
    pub fn aliases(&self, layout: &dyn Layout) -> Vec<Alias> {
        let guarded = layout.links().into_iter().filter(|link| self.reason(link, true).is_some());
        let alias = |link: PathBuf| match follow(layout, &link) {
            Destination::Inside { path, through } => Some(Alias { link, target: path, through }),
            Destination::Outside | Destination::Loop => None,
        };
        guarded.filter_map(alias).collect()
    }

    /// The protected name under which a change to `path` would also show.
    pub fn other_name(&self, aliases: &[Alias], path: &Path, is_link: bool) -> Option<PathBuf> {
        let name = |alias: &Alias| match path.strip_prefix(&alias.target) {
            Ok(rest) if rest.as_os_str().is_empty() => Some(alias.link.clone()),
            Ok(rest) => Some(alias.link.join(rest)).filter(|name| self.reason(name, is_link).is_some()),
            Err(_) => alias.through.iter().any(|link| link == path).then(|| alias.link.clone()),
        };
        aliases.iter().find_map(name).filter(|_| !self.is_lifted(path))
    }
}

pub struct Alias {
    link: PathBuf,
    target: PathBuf,
    through: Vec<PathBuf>,
}

/// The policy line that lets `path` change.
pub fn unprotect_line(path: &Path) -> String {
    let mut pattern = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            if matches!(c, '*' | '?' | '[' | '\\' | '!') {
                pattern.push('\\');
            }
            pattern.push(c);
        }
        pattern.extend(chunk.invalid().iter().map(|_| '?'));
    }
    format!("files: {{ unprotect: [{}] }}", serde_json::Value::from(pattern))
}
