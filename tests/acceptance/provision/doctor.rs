use std::os::unix::fs::symlink;

use super::{bubblewrap_failing, files};
use crate::ci::job::{Github, Job};
use crate::support::{Runner, bash_turns, cached};

as_both_users! {
    fn a_fit_host_passes_every_check_and_is_not_changed(runner) {
        let before = files(&runner);
        let outcome = runner.cordon(&["doctor"]).exits(0);
        let passed = outcome.stdout.lines().filter_map(|line| line.strip_prefix("ok")?.split_whitespace().next());
        assert_eq!(passed.collect::<Vec<_>>(), ["git", "bubblewrap", "jail", "nesting", "socat", "agent"]);
        assert_eq!(files(&runner), before);
    }
}

#[test]
fn each_way_in_which_a_jail_fails_gets_its_own_fix() {
    for (condition, complaint, fix) in [
        ("true", "loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"),
        ("true", "No permissions to create a new namespace", "privileged container"),
        ("[[ $* = *--proc* ]]", "Can't mount proc on /newroot/proc: Operation not permitted", "procMount: Unmasked"),
    ] {
        let runner = Runner::new();
        bubblewrap_failing(&runner, condition, complaint);
        runner.cordon(&["doctor"]).exits(3).says(complaint).says(fix).says("ok      agent");
    }
}

#[test]
fn a_host_that_cannot_nest_passes_only_when_nesting_is_not_needed() {
    let runner = Runner::new();
    let is_inside = format!("[ ! -e {} ]", runner.path("root").display());
    bubblewrap_failing(&runner, &is_inside, "No permissions to create a new namespace");
    runner.cordon(&["doctor"]).exits(3).says("ok      jail").says("builtin_sandbox: off");
    runner.cordon(&["doctor", "--no-agent"]).exits(0);
    runner.policy("agent: {builtin_sandbox: off}");
    runner.cordon(&["doctor"]).exits(0);
}

#[test]
fn a_missing_old_or_broken_agent_fails() {
    let mut runner = Runner::new();
    runner.unset("CORDON_AGENT_PATH");
    runner.script("claude", "echo '2.1.358 (Claude Code)'");
    runner.cordon(&["doctor"]).exits(3).says("is not installed").says("cordon provision");
    for (body, problem) in [
        ("echo '2.1.99 (Claude Code)'", "too old"),
        ("echo hello", "does not report a version"),
        ("exit 126", "could not run"),
    ] {
        let agent = runner.script("agent", body);
        runner.cordon(&["doctor", "--agent-path", agent.to_str().unwrap()]).exits(3).says(problem);
    }
}

#[test]
fn every_missing_program_is_named_in_one_pass() {
    let mut runner = Runner::new();
    runner.set("PATH", runner.path("bin"));
    runner.cordon(&["doctor"]).exits(3).says("see git, bubblewrap, socat above");
}

/// The newest release that the probes fail on, and the oldest that they pass.
#[test]
fn doctor_provision_and_a_run_agree_on_which_real_release_is_too_old() {
    let mut runner = Runner::new();
    runner.set("CORDON_AGENT_PATH", cached("claude-2.1.285/claude"));
    let words = "Claude Code 2.1.285 is too old: Cordon needs 2.1.293 or later";
    runner.cordon(&["doctor"]).exits(3).says(words);
    assert!(!runner.cordon(&["provision"]).exits(3).says(words).log().contains("cordon provision"));
    runner.claude(bash_turns(&["true"])).ends("boundary_failed").says(words);
    assert!(runner.model_requests().is_empty());

    runner.set("CORDON_AGENT_PATH", cached("claude-2.1.293/claude"));
    runner.cordon(&["doctor"]).exits(0).says("passes the probes");
    runner.cordon(&["provision"]).exits(0).says("is ready");
    runner.claude(bash_turns(&["true"])).ends("passed");
}

#[test]
fn an_agent_too_old_to_take_its_flags_is_refused_in_the_same_words() {
    let mut runner = Runner::new();
    runner.wrap_agent("[ $1 = --version ] && exec echo '1.0.9 (Claude Code)'; echo 'unknown option' >&2; exit 1");
    let words = "Claude Code 1.0.9 is too old";
    runner.cordon(&["doctor"]).exits(3).says(words);
    runner.claude(bash_turns(&["true"])).ends("boundary_failed").says(words);
}

#[test]
fn what_stops_a_run_before_it_starts_fails_the_doctor_too() {
    type Breakage = fn(&mut Runner);
    let breakages: [(Breakage, &str); 5] = [
        (|runner| runner.wrap_bubblewrap("add --setenv STRAY 1", ""), "STRAY"),
        (|runner| runner.wrap_bubblewrap("echo 'bwrap: something new' >&2; exit 1", ""), "something new"),
        (|runner| runner.wrap_agent(r#"[ $1 = --version ] && exec $real $1; echo crashed >&2; exit 1"#), "crashed"),
        (|runner| runner.write(runner.path("root/etc/claude-code/managed-settings.json"), "{"), "managed-settings"),
        (|runner| runner.policy("files: {read: [/no/such/folder]}"), "/no/such/folder"),
    ];
    for (breakage, cause) in breakages {
        let mut runner = Runner::new();
        breakage(&mut runner);
        let log = runner.cordon(&["doctor"]).exits(3).says(cause).log();
        assert!(!log.contains("cordon doctor"), "{log}");
        assert_ne!(runner.claude(bash_turns(&["true"])).says(cause).code, 0);
    }
}

#[test]
fn the_doctor_needs_no_checkout_key_or_token() {
    let mut runner = Runner::new();
    runner.policy("network: {allow: [{host: git.example.com, credential: GIT_TOKEN}]}");
    runner.current = runner.home();
    runner.cordon(&["doctor", "--policy", "../work/app/cordon.yml"]).exits(0).says("passes the probes");
}

#[test]
fn an_agent_from_the_checkout_runs_only_in_the_jail() {
    let runner = Runner::new();
    let trace = runner.home().join("ran-outside");
    let body = format!("touch {}; echo '2.1.99 (Claude Code)'", trace.display());
    let inside = runner.script(runner.checkout().join("agent"), &body);
    symlink(&inside, runner.path("bin/into")).unwrap();
    symlink(runner.script("outside", &body), runner.checkout().join("out-of")).unwrap();
    symlink(runner.checkout().join("out-of"), runner.path("bin/through")).unwrap();
    for agent in [inside, runner.path("bin/into"), runner.checkout().join("out-of"), runner.path("bin/through")] {
        runner.cordon(&["doctor", "--agent-path", agent.to_str().unwrap()]).exits(3).says("too old");
    }
    bubblewrap_failing(&runner, "true", "No permissions to create a new namespace");
    runner.cordon(&["doctor", "--agent-path", "agent"]).exits(3);
    assert!(!trace.exists());
}

#[test]
fn a_secret_that_a_failed_probe_quotes_is_redacted() {
    let (mut runner, secret) = (Runner::new(), "deploy-0123456789abcdef");
    runner.set("DEPLOY_TOKEN", secret);
    runner.wrap_agent(&format!("[ $1 = --version ] && exec $real $1; echo crashed on {secret} >&2; exit 1"));
    assert!(!runner.cordon(&["doctor"]).exits(3).says("crashed on").log().contains(secret));
}

#[test]
fn in_ci_the_doctor_reads_the_policy_from_the_trusted_commit() {
    let mut job = Job::on(Github).for_a_request();
    job.policy("files: {read: [/no/such/folder]}");
    job.commit();
    job.cordon(&["doctor", "--no-agent"]).exits(0);
    job.current = job.home();
    job.cordon(&["doctor", "--no-agent"]).exits(0);
}
