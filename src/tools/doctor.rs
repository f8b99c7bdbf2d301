//! Tests a host the way a run would use it, and changes nothing.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::provision::Tools;
use crate::agents::{self, Package};
use crate::base::host::Environment;
use crate::base::verdict::{Failure, Result, Step};
use crate::boundary::jail::ObstacleKind;

pub struct Needs<'a> {
    pub agent: bool,
    pub agent_path: Option<&'a Path>,
    pub nesting: bool,
}

/// Hands `found` each check's name and outcome as soon as it is known.
pub fn diagnose(env: &Environment, needs: &Needs, found: &mut dyn FnMut(&'static str, Result<String>)) {
    let tools = Tools::new(env);
    let locate = |name: &str, fix: &str| {
        tools.find(name).ok_or_else(|| Failure::boundary(format!("`{name}` is not on PATH")).with_fix(fix))
    };
    let described =
        |program: PathBuf| version_of(&program, &tools).map(|said| format!("{said}, at {}", program.display()));
    found("git", locate("git", "install git").and_then(described));
    found("bubblewrap", locate("bwrap", "run `cordon provision`").and_then(described));
    let started = || Ok("starts with the flags of a real run".to_owned());
    match tools.try_jail(needs.nesting) {
        Err(obstacle) if obstacle.kind == ObstacleKind::MissingBubblewrap => {}
        Err(obstacle) if obstacle.kind != ObstacleKind::NoNesting => found("jail", Err(obstacle.failure)),
        nested => {
            found("jail", started());
            if needs.nesting {
                let works = |()| "a sandbox starts inside the jail".to_owned();
                found("nesting", nested.map(works).map_err(|obstacle| obstacle.failure));
            }
        }
    }
    if needs.nesting {
        found("socat", locate("socat", "run `cordon provision`").map(|socat| format!("at {}", socat.display())));
    }
    if needs.agent {
        found("agent", agent(&agents::DEFAULT.package, env, needs.agent_path, &tools));
    }
}

fn agent(package: &'static Package, env: &Environment, chosen: Option<&Path>, tools: &Tools) -> Result<String> {
    let Package { title, version, oldest, .. } = package;
    let binary = chosen
        .map_or_else(|| package.installed(env), |path| std::path::absolute(path).or_invalid("use --agent-path"))?;
    let fix = format!("run `cordon provision`, which installs {title} {version}, and drop any --agent-path");
    let said = version_of(&binary, tools).map_err(|failure| failure.with_fix(&fix))?;
    let problem = match numbers(&said) {
        None => format!("{} does not report a version of {title}", binary.display()),
        found if found < numbers(oldest) => format!("{said} is too old: Cordon needs {oldest} or later"),
        _ => return Ok(format!("{said}, at {}", binary.display())),
    };
    Err(Failure::boundary(problem).with_fix(fix))
}

fn numbers(version: &str) -> Option<Vec<u32>> {
    version.split([' ', '-']).next()?.split('.').map(|number| number.parse().ok()).collect()
}

/// Runs outside the jail, so it gets no variable of the runner's and a home of its own.
fn version_of(program: &Path, tools: &Tools) -> Result<String> {
    let step = format!("run {} --version", program.display());
    let home = tempfile::tempdir().or_boundary(&step)?;
    let mut command = Command::new(program);
    command
        .arg("--version")
        .env_clear()
        .env("PATH", tools.search_path())
        .env("HOME", home.path())
        .current_dir(home.path());
    let output = command.output().or_boundary(&step)?;
    match String::from_utf8_lossy(&output.stdout).lines().next() {
        Some(line) if output.status.success() => Ok(line.to_owned()),
        _ => Err(Failure::boundary(format!("could not {step}: {}", output.status))),
    }
}
