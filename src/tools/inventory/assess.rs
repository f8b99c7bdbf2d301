//! Works out what one agent can reach, and what about that deserves a flag.

use super::job::{ForeignCode, Found, Job};
use super::launch::{Wrapper, among};
use super::posture::{self, Posture, Sandbox};
use super::repository::Repository;
use super::{Boundary, Finding, Reach, Site};
use crate::base::secrets::is_secret_name;
use crate::policy::{Policy, risks};
use crate::trust::parse_policy;

/// Each of these can run any code, or send any file.
const GENERAL_PROGRAMS: &str = "sh bash zsh env sudo xargs find python python3 node deno bun ruby perl php java npm npx \
    pnpm yarn pip pip3 uv uvx cargo go make mvn gradle git gh docker podman kubectl curl wget ssh scp rsync nc socat";
const GENERAL_SUBCOMMANDS: &str = "* run exec compose api -c -e";

pub fn assess(repository: &Repository, found: Found) -> Site {
    let job = &found.job;
    let mut findings = Vec::new();
    let mut secrets: Vec<String> = job.secrets.iter().cloned().collect();
    let reach = match &found.launch.wrapper {
        Wrapper::Cordon { policy } => {
            let policy = read_policy(repository, policy.as_deref());
            let passed = policy.iter().flat_map(|policy| &policy.env.pass);
            let holds_secret = |name: &str| job.variables.get(name).is_some_and(|value| value.contains("secrets."));
            secrets = passed.filter(|name| is_secret_name(name) || holds_secret(name)).cloned().collect();
            let broad = policy.iter().flat_map(risks::of).filter(|risk| risk.writes_broadly);
            findings.extend(broad.map(|risk| Finding { rule: "broad-writable-host", message: risk.message }));
            under_cordon(policy.as_ref())
        }
        wrapper => {
            let posture = posture::of(repository, &found);
            findings.extend(unprompted(&posture, wrapper).into_iter().chain(loose_sandbox(&posture)));
            without_cordon(wrapper, posture.sandbox.as_ref())
        }
    };
    findings.extend(foreign_code(job, reach.boundary, &secrets));
    let Found { file, line, job, launch } = found;
    Site {
        file,
        line,
        platform: job.platform,
        workflow: job.workflow,
        job: job.name,
        agent: launch.agent,
        via: launch.via,
        triggers: job.triggers,
        secrets,
        token_permissions: job.permissions,
        reach,
        findings,
    }
}

/// `None` when the policy is broken, or is chosen only when the job runs.
fn read_policy(repository: &Repository, named: Option<&str>) -> Option<Policy> {
    let default = || Policy::DEFAULT_FILES.into_iter().find(|name| repository.resolve(name).is_some());
    let path = named.or_else(default).unwrap_or(Policy::DEFAULT_FILE);
    match repository.resolve(path) {
        Some(path) => {
            repository.or_record(repository.text(&path).and_then(|text| parse_policy(&path, text.as_bytes())))
        }
        None if path == Policy::DEFAULT_FILE => Some(Policy::default()),
        None => {
            repository.skip(format!("the policy {path} is not in this repository"), false);
            None
        }
    }
}

fn under_cordon(policy: Option<&Policy>) -> Reach {
    let and = |base: &str, more: Vec<String>| more.iter().fold(base.to_owned(), |all, next| format!("{all}, {next}"));
    let network = policy.map(|Policy { network, .. }| {
        let services = network.services.iter().map(|service| format!("{service} (TCP)"));
        and("the model", network.allow.iter().map(ToString::to_string).chain(services).collect())
    });
    let extra = policy.map(|policy| policy.files.read.clone()).unwrap_or_default();
    Reach {
        boundary: Boundary::Cordon,
        reads: and("a copy of the checkout, system folders, toolchains", extra),
        writes: "that copy; changes come back through the gate".into(),
        network: network.unwrap_or_else(|| "unknown: the policy was not read".into()),
    }
}

fn without_cordon(wrapper: &Wrapper, sandbox: Option<&Sandbox>) -> Reach {
    let everything = "everything that the job's user can".to_owned();
    match (wrapper, sandbox) {
        (Wrapper::Other(name), _) => {
            let given = format!("what {name} is set up to allow");
            Reach { boundary: Boundary::Other, reads: given.clone(), writes: given.clone(), network: given }
        }
        (_, Some(sandbox)) => Reach {
            boundary: Boundary::AgentSandbox,
            reads: everything,
            writes: if sandbox.read_only { "commands: nothing" } else { "commands: the checkout and temporary files" }
                .into(),
            network: match &sandbox.hosts[..] {
                [] => "commands: no host".into(),
                hosts => format!("commands: {}, with any method", hosts.join(", ")),
            },
        },
        _ => Reach {
            boundary: Boundary::None,
            reads: everything.clone(),
            writes: everything,
            network: "any host".into(),
        },
    }
}

fn unprompted(posture: &Posture, wrapper: &Wrapper) -> Option<Finding> {
    let cause = posture.prompts_off.as_ref().filter(|_| *wrapper == Wrapper::None)?;
    let gap = match &posture.sandbox {
        None => "there is no boundary",
        Some(sandbox) if sandbox.escapable => {
            "commands may leave the sandbox, as allowUnsandboxedCommands is not false"
        }
        Some(_) => return None,
    };
    Some(Finding { rule: "prompts-off", message: format!("prompts are switched off by {cause}, and {gap}") })
}

fn loose_sandbox(posture: &Posture) -> impl Iterator<Item = Finding> {
    let commands = posture.excluded_commands.iter().filter(|entry| is_broad_command(entry)).map(|entry| Finding {
        rule: "broad-excluded-commands",
        message: format!("excludedCommands lets `{entry}` run outside the sandbox, and that can run or send anything"),
    });
    let hosts = posture.sandbox.iter().flat_map(|sandbox| &sandbox.hosts);
    let hosts = hosts.filter(|host| risks::is_open_to_strangers(&host.to_ascii_lowercase())).map(|host| Finding {
        rule: "broad-writable-host",
        message: format!("the sandbox lets commands write to {host}, where anyone can receive data"),
    });
    commands.chain(hosts)
}

fn is_broad_command(entry: &str) -> bool {
    let mut words = entry.split([' ', ':']).filter(|word| !word.is_empty());
    let program = words.next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    let takes_anything = words.next().is_none_or(|word| among(GENERAL_SUBCOMMANDS, word) && entry.ends_with('*'));
    program.contains('*') || (among(GENERAL_PROGRAMS, program) && takes_anything)
}

fn foreign_code(job: &Job, boundary: Boundary, secrets: &[String]) -> Option<Finding> {
    let is_confined = boundary == Boundary::Cordon;
    let message = match job.foreign_code {
        ForeignCode::Absent => return None,
        ForeignCode::Run if is_confined => "pull request code is checked out, and a step runs in it beside the \
            job's secrets before the boundary is up"
            .to_owned(),
        _ if is_confined && secrets.is_empty() => return None,
        _ if secrets.is_empty() => "pull request code is checked out beside the job's token".to_owned(),
        _ => format!("pull request code is checked out beside the secrets {}", secrets.join(", ")),
    };
    Some(Finding { rule: "pull-request-code", message })
}
