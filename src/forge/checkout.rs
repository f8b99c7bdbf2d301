//! Questions to the checkout's git.

use std::io;
use std::path::Path;

use crate::base::host::Git;

/// What git printed, trimmed. The repository is named, so that git does not search for one.
pub fn ask(git: &Git, root: &Path, args: &[&str]) -> io::Result<String> {
    let answer = Git::output(git.in_checkout(root).env("GIT_DIR", root.join(".git")).args(args))?;
    Ok(String::from_utf8_lossy(&answer).trim().to_owned())
}

/// From what `git cat-file commit` prints, since a shallow checkout hides the parents from every other command.
pub fn parents(commit: &str) -> impl Iterator<Item = &str> {
    commit.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.strip_prefix("parent "))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_commits_message_names_no_parent() {
        assert!(super::parents("tree t\nparent a\nparent b\n\nparent c\n").eq(["a", "b"]));
    }
}
