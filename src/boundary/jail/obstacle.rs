//! Tells from bubblewrap's error message why a host cannot run the jail, and what to do about it.

use std::path::{Path, PathBuf};

use crate::base::host::{Environment, find_program};
use crate::base::text::clip;
use crate::base::verdict::{Failure, Result, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObstacleKind {
    MissingBubblewrap,
    AppArmor,
    NoNamespaces,
    MaskedProc,
    NoNesting,
    Other,
}

#[derive(Clone, Debug)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub failure: Failure,
}

const MISSING: &str = "bubblewrap (bwrap) is not on PATH";
const NOT_STARTED: &str = "the jail did not start";
const NOT_NESTED: &str = "the jail works, but Claude Code's built-in sandbox cannot start inside it";

impl ObstacleKind {
    fn of(reason: &str) -> Self {
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| reason.contains(phrase));
        if has(&[MISSING]) {
            Self::MissingBubblewrap
        } else if has(&[NOT_NESTED]) {
            Self::NoNesting
        } else if has(&["Failed RTM_NEWADDR", "setting up uid map"]) {
            Self::AppArmor
        } else if has(&["mount proc", "mounting proc"]) {
            Self::MaskedProc
        } else if has(&["new namespace", "make / slave", "make the mounts private", "pivot_root"]) {
            Self::NoNamespaces
        } else {
            Self::Other
        }
    }

    fn fix(self) -> &'static str {
        match self {
            Self::MissingBubblewrap => "run `cordon provision`, or install the bubblewrap package",
            Self::AppArmor => {
                "AppArmor restricts user namespaces here (kernel.apparmor_restrict_unprivileged_userns). \
                 Run `cordon provision`, which allows them for bubblewrap alone"
            }
            Self::NoNamespaces => {
                "this host or container does not allow new namespaces. Run the job on a virtual machine or in a \
                 privileged container; on a host, check that user.max_user_namespaces is above 0"
            }
            Self::MaskedProc => {
                "this container masks parts of /proc, so the jail cannot mount its own. Use a privileged container, \
                 --security-opt systempaths=unconfined with Docker, or procMount: Unmasked on Kubernetes"
            }
            Self::NoNesting => {
                "let bubblewrap make namespaces inside the jail: Ubuntu's AppArmor profile bwrap-userns-restrict forbids \
                 that, and so does a low user.max_user_namespaces. Or rely on the jail alone with this in the \
                 policy:\nagent:\n  builtin_sandbox: off"
            }
            Self::Other => {
                "repeat the command with -vv, which lists every mount, and check any path that bubblewrap names"
            }
        }
    }
}

impl From<Failure> for Obstacle {
    fn from(failure: Failure) -> Self {
        Self { kind: ObstacleKind::of(&failure.reason), failure }
    }
}

fn explained(reason: String) -> Failure {
    let fix = ObstacleKind::of(&reason).fix();
    Failure::boundary(reason).with_fix(fix)
}

pub(super) fn not_started(message: &str) -> Failure {
    explained(format!("{NOT_STARTED}: {}", clip(message.trim(), 2000)))
}

pub(super) fn not_nested(message: &str) -> Failure {
    explained(format!("{NOT_NESTED}: {}", clip(message.trim(), 2000)))
}

pub(super) fn find_bubblewrap(env: &Environment, checkout: &Path) -> Result<PathBuf> {
    let program = find_program("bwrap", env, checkout).ok_or_else(|| explained(MISSING.to_owned()))?;
    program.canonicalize().or_boundary("find bubblewrap")
}
