//! The gateway, with real clients inside the jail and recording mocks outside it.

mod clients;
mod credentials;
mod fields;
mod git_fetch;
mod late_tools;
mod leaks;
pub mod mcp;
mod model;
mod ordinary;
mod package_managers;
mod postgres;
mod registries;
mod rules;
mod runner;
pub mod site;

use std::io::Write;
use std::ops::Deref;

use crate::support::{Outcome, Runner, bash_turns};
use site::Site;

/// The dummy that stands for a real credential.
const TOKEN: &str = "real-token-7Hq2vXk9mB4cLw8z";

/// A curl that prints only what [`Ran::statuses`] reads.
const STATUS: &str = r"curl -s -o /dev/null -w 'status=%{http_code}\n'";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A runner on which every host that these tests name leads to one site, and denials end nothing.
struct Case {
    runner: Runner,
    network: String,
    passed: Vec<String>,
    tools: Vec<&'static str>,
}

impl Case {
    /// `network` holds entries of that section, in flow YAML.
    fn new(site: &Site, network: &str) -> Self {
        let resolve = format!("resolve: {{'*.example.com': '{0}', api.anthropic.com: '{0}'}}", site.address);
        let network = format!("{{{resolve}, ca_certs: [site.pem], {}}}", network.replace('\n', " "));
        Self { runner: Runner::new(), network, passed: Vec::new(), tools: Vec::new() }.file("site.pem", &site.ca_pem)
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.runner.set(name, value);
        self
    }

    fn pass(mut self, name: &str, value: &str) -> Self {
        self.passed.push(name.to_owned());
        self.env(name, value)
    }

    fn file(self, path: &str, text: &str) -> Self {
        self.runner.write(path, text);
        self
    }

    /// Goes on after a command that fails.
    fn sh(self, script: &str) -> Ran {
        self.run(|runner| runner.cordon(&["run", "--", "bash", "-c", script]))
    }

    /// Has the real Claude Code run each command through its Bash.
    fn claude(self, commands: &[&str]) -> Ran {
        self.run(|runner| runner.claude(bash_turns(commands)))
    }

    fn run(mut self, start: impl FnOnce(&mut Runner) -> Outcome) -> Ran {
        let limits = "limits: {consecutive_denials: 99, total_denials: 99}";
        let Self { network, passed, tools, .. } = &self;
        self.runner.policy(&format!(
            "network: {network}\nenv: {{pass: {passed:?}}}\nagent: {{allow_tools: {tools:?}}}\n{limits}"
        ));
        let outcome = start(&mut self.runner);
        // Shown only if the test fails.
        eprintln!("{}", outcome.log());
        Ran { outcome, runner: self.runner }
    }
}

struct Ran {
    outcome: Outcome,
    runner: Runner,
}

impl Deref for Ran {
    type Target = Outcome;

    fn deref(&self) -> &Outcome {
        &self.outcome
    }
}

impl Ran {
    /// What each [`STATUS`] printed.
    fn statuses(&self) -> Vec<&str> {
        self.stdout.lines().filter_map(|line| line.strip_prefix("status=")).collect()
    }

    /// The reason for each request that the gateway refused.
    fn refusals(&self) -> Vec<String> {
        self.events("request")
            .iter()
            .filter_map(|request| Some(request["refusal"]["reason"].as_str()?.to_owned()))
            .collect()
    }

    fn denials(&self) -> usize {
        self.list("/denials").len()
    }

    #[track_caller]
    fn assert_said(&self, text: &str) {
        assert!(self.everything().contains(text), "nothing says {text:?}");
    }

    /// A real secret that got in and was printed is redacted, and leaves a sighting instead.
    #[track_caller]
    fn assert_never_inside(&self, secret: &str) {
        assert!(
            !self.everything().contains(secret) && self.events("sighting").iter().all(|seen| seen["decoy"] == true)
        );
    }
}
