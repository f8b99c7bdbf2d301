//! Why a host cannot run a jail, and what to do about it. For bubblewrap that is told from its error message.

use std::path::{Path, PathBuf};

use nix::errno::Errno;

use crate::base::host::{Environment, Owner, find_program, jail_owner};
use crate::base::sys;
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
const NOT_NESTED: &str = "the jail works, but the agent's built-in sandbox cannot start inside it";
/// ABI 1 refuses every rename from one folder to another.
const MIN_LANDLOCK_ABI: i32 = 2;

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
                 Run `cordon provision`, which allows them for bubblewrap and whatever it starts"
            }
            Self::NoNamespaces => {
                "this host or container does not allow new namespaces. Run the job on a virtual machine or in a \
                 privileged container; on a host, check that user.max_user_namespaces is above 0"
            }
            Self::MaskedProc => {
                "this container masks parts of /proc, so the jail cannot mount its own. Use a privileged container, \
                 or procMount: Unmasked on Kubernetes"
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
    let kind = ObstacleKind::of(&reason);
    let other = other_jail().filter(|_| kind != ObstacleKind::NoNesting).unwrap_or_default();
    Failure::boundary(reason).with_fix(format!("{}{other}", kind.fix()))
}

/// Advice only: Cordon never changes to the weaker jail by itself.
fn other_jail() -> Option<String> {
    landlock_abi().ok()?;
    let as_root = if jail_owner().ok()?.is_some() { "" } else { "start Cordon as root and " };
    Some(format!(
        ". Or {as_root}use the weaker jail that needs no namespaces, with `--jail landlock` or this in the policy:\njail: landlock"
    ))
}

/// The kernel's Landlock ABI and the jail's user, if this host has what that jail needs.
pub(super) fn landlock_needs(owner: Option<Owner>) -> Result<(i32, Owner)> {
    let needs_root = Failure::boundary("the landlock jail needs root, to switch to a user of its own")
        .with_fix("start Cordon as the container's root, or with `sudo --preserve-env`");
    Ok((landlock_abi()?, owner.ok_or(needs_root)?))
}

fn landlock_abi() -> Result<i32> {
    let found = match sys::landlock_abi() {
        Ok(abi) if abi >= MIN_LANDLOCK_ABI => return Ok(abi),
        Ok(abi) => format!("this kernel has ABI {abi}"),
        Err(Errno::EOPNOTSUPP) => "this kernel was started without Landlock".to_owned(),
        Err(errno) => format!("this kernel has none, or the container's seccomp profile refuses it ({errno})"),
    };
    let failure = Failure::boundary(format!("the landlock jail needs Landlock ABI {MIN_LANDLOCK_ABI}, and {found}"));
    Err(failure.with_fix(
        "use a runner with Linux 5.19 or later and landlock among its security modules, or the bubblewrap jail",
    ))
}

pub(super) fn landlock_not_started(message: &str) -> Failure {
    Failure::boundary(format!("the landlock jail did not start: {}", clip(message.trim(), 2000))).with_fix(
        "the container must keep the capabilities CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID and SETUID, and allow ptrace \
         and seccomp, as Docker does by default; kernel.yama.ptrace_scope must be 0 or 1",
    )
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
