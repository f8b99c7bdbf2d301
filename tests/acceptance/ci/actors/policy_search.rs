//! Where the default policy is found.

use std::fs;
use std::os::unix::fs::symlink;

use crate::ci::LOOSE_POLICY;
use crate::ci::job::{Github, Job};
use crate::support::Runner;

const IS_STRICT: &str = r#"test -z "$WITHHELD""#;

fn policy_at(runner: &Runner, path: &str, rest: &str) {
    runner.write(path, format!("version: 1\n{rest}\n"));
}

fn start_in_package(runner: &mut Runner) {
    runner.write("packages/web/index.js", "");
    runner.current = runner.checkout().join("packages/web");
}

#[test]
fn the_nearest_policy_of_either_name_applies_to_every_command() {
    let mut runner = Runner::new();
    start_in_package(&mut runner);
    policy_at(&runner, "../cordon.yml", "network: {allow: [outside.example.com]}");
    runner.cordon(&["policy", "check"]).exits(0).says("built-in strict policy");

    policy_at(&runner, "cordon.yaml", "network: {allow: [top.example.com]}");
    runner.cordon(&["policy", "check"]).exits(0).says("../../cordon.yaml is valid");
    runner.cordon(&["policy", "explain", "top.example.com"]).exits(0);
    assert_eq!(runner.sh("true").ends("passed").report["policy"]["file"], "../../cordon.yaml");

    policy_at(&runner, "packages/cordon.yml", "");
    runner.cordon(&["policy", "explain", "top.example.com"]).exits(1);
    policy_at(&runner, "packages/cordon.yaml", "");
    for command in [&["policy", "check"][..], &["doctor"], &["run", "--", "true"]] {
        runner.cordon(command).exits(2).says("both ../cordon.yml and ../cordon.yaml exist");
    }
    runner.cordon(&["policy", "check", "../cordon.yaml"]).exits(0);
}

#[test]
fn init_writes_no_second_policy() {
    let runner = Runner::new();
    policy_at(&runner, "cordon.yaml", "");
    runner.cordon(&["init"]).exits(0).says("Kept cordon.yaml");
    assert_eq!(runner.read("cordon.yml"), None);
}

#[test]
fn a_policy_above_the_working_directory_counts_from_its_own_folder() {
    let mut job = Job::on(Github);
    start_in_package(&mut job);
    job.write("packages/ca.pem", fs::read(job.path("forge/ca.pem")).unwrap());
    let rest = "network: {ca_certs: [ca.pem]}\nfiles: {protect: [/web/locked], unprotect: [/CLAUDE.md]}";
    policy_at(&job, "packages/cordon.yml", rest);
    job.push_main();
    for script in ["touch locked", "touch CLAUDE.md", "echo >>../ca.pem"] {
        job.sh(script).ends("changes_refused");
    }
    job.sh("mkdir web; touch web/locked ../CLAUDE.md").ends("passed");

    // A policy that is named counts from the working directory, wherever it lies.
    policy_at(&job, "ci/named.yml", "files: {protect: [/locked]}");
    job.push_main();
    job.cordon(&["run", "--policy", "../../ci/named.yml", "--", "touch", "locked"]).ends("changes_refused");
}

#[test]
fn a_request_cannot_choose_the_policy_by_adding_or_removing_files() {
    let mut job = Job::on(Github);
    start_in_package(&mut job);
    job.set("WITHHELD", "from the runner");
    job.policy(LOOSE_POLICY);
    policy_at(&job, "packages/cordon.yaml", "");
    policy_at(&job, "examples/cordon.yml", LOOSE_POLICY);
    job.push_main();
    let mut job = job.for_a_request();

    fs::remove_file(job.checkout().join("packages/cordon.yaml")).unwrap();
    policy_at(&job, "packages/cordon.yml", LOOSE_POLICY);
    policy_at(&job, "packages/web/cordon.yml", LOOSE_POLICY);
    job.commit();
    let outcome = job.sh(IS_STRICT).ends("passed");
    assert_eq!(outcome.report["policy"]["file"], "../cordon.yaml");
    assert_eq!(outcome.list("/policy/ignored_edits").len(), 3);

    let (entered, workspace) = (job.current.clone(), job.checkout());
    job.set("GITHUB_WORKSPACE", workspace);
    job.git(&["init", "-q", "--separate-git-dir", job.path("web.git").to_str().unwrap(), "packages/web"]);
    job.sh(IS_STRICT).ends("invalid_input").says("a submodule that the trusted commit does not have");

    fs::remove_dir_all(&entered).unwrap();
    symlink("../examples", &entered).unwrap();
    job.commit();
    job.set("PWD", &entered);
    job.sh(IS_STRICT).ends("invalid_input").says("a link that the trusted commit does not have");
    job.push_main();
    job.for_a_request().sh(r#"test -n "$WITHHELD""#).ends("passed");
}
