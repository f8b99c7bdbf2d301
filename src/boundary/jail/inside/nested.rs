//! Stands between Claude Code's built-in sandbox and bubblewrap, and fits that sandbox to the jail.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::base::verdict::{Result, Step};
use crate::boundary::jail::plan::{HOME, REAL_BUBBLEWRAP};

pub fn main(arguments: &[OsString]) -> Result<Infallible> {
    let fitted = fit(arguments, |path| path.symlink_metadata().is_ok());
    Err(Command::new(REAL_BUBBLEWRAP).args(fitted).exec()).or_boundary("start bubblewrap")
}

fn fit(arguments: &[OsString], exists: impl Fn(&Path) -> bool) -> Vec<OsString> {
    let mut kept = Vec::new();
    let mut rest = arguments;
    loop {
        rest = match rest {
            [] => return kept,
            [end, ..] if end == "--" => return [&kept, rest].concat(),
            // Commands share the jail's closed network, so a server from an earlier call stays in reach.
            [flag, after @ ..] if flag == "--unshare-net" => after,
            // The jail's own values name the gateway and the policy's services.
            [flag, name, _, after @ ..] if flag == "--setenv" && is_proxy_variable(name) => after,
            // Each would show as a device in the workspace, and break `git add -A` and `grep -r`. The
            // agent loads no settings from there, and the gate judges whatever is written instead.
            [flag, source, target, after @ ..]
                if flag == "--ro-bind"
                    && source == "/dev/null"
                    && is_working_file(target)
                    && !exists(target.as_ref()) =>
            {
                after
            }
            [other, after @ ..] => {
                kept.push(other.clone());
                after
            }
        };
    }
}

fn is_proxy_variable(name: &OsStr) -> bool {
    ["no_proxy", "http_proxy", "https_proxy"].iter().any(|proxy| name.eq_ignore_ascii_case(proxy))
}

fn is_working_file(path: &OsStr) -> bool {
    let path = Path::new(path);
    // `config` itself stays read-only, so its lock file needs no cover.
    let is_gits = path.iter().any(|name| name == ".git") && !path.ends_with("config.lock");
    !path.starts_with(HOME) && !is_gits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(line: &str) -> String {
        let arguments: Vec<OsString> = line.split(' ').map(Into::into).collect();
        fit(&arguments, |path| path.ends_with("present")).join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn the_network_flag_and_covers_over_absent_working_files_are_dropped() {
        assert_eq!(
            fitted("--unshare-net --ro-bind /dev/null /w/.bashrc --setenv NO_PROXY x --unshare-pid"),
            "--unshare-pid"
        );
    }

    #[test]
    fn covers_that_protect_something_and_the_command_are_kept() {
        let line = format!(
            "--ro-bind /dev/null /w/present --ro-bind /dev/null /w/.git/commondir \
             --ro-bind /dev/null {HOME}/.claude/settings.json -- echo --unshare-net"
        );
        assert_eq!(fitted(&line), line);
    }
}
