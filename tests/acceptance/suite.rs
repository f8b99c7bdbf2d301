//! The suite itself: a test that cannot run is reported as ignored, and never as passed.

use crate::support::{Runner, Running, exits_with, no_match, project};

/// One test of each kind that has a need. `tests/select` is run on this very binary.
const NEEDS_ROOT: &str = "jail::git_commits_with_a_preset_identity::as_root";
const NEEDS_ACT: &str = "ci::action::an_input_that_makes_no_sense_fails_the_step_by_name";
const NEEDS_NOTHING: &str = "suite::a_check_for_a_failure_fails_on_any_other_outcome";

/// As an ordinary user, in a copy of the project that has no act.
fn select(ci: &str, names: &[&str]) -> crate::support::Outcome {
    let runner = Runner::by(crate::support::User::Ordinary);
    let script = runner.script("select", &std::fs::read_to_string(project().join("tests/select")).unwrap());
    let binary = runner.reachable(&std::env::current_exe().unwrap());
    let mut command = runner.command(script);
    command.env("CI", ci).env("CORDON_TEST_ISOLATED", "1").arg(binary).args(names);
    Running::start(command, runner.out()).finish()
}

#[test]
fn a_test_whose_need_is_not_met_is_ignored_with_its_reason_and_the_rest_run() {
    select("", &[NEEDS_ROOT, NEEDS_ACT, NEEDS_NOTHING])
        .exits(0)
        .says(&format!("{NEEDS_ROOT} ... ignored, needs root"))
        .says(&format!("{NEEDS_ACT} ... ignored, needs act"))
        .says(&format!("{NEEDS_NOTHING} ... ok"));
}

#[test]
fn in_ci_a_test_whose_need_is_not_met_fails() {
    select("true", &[NEEDS_ROOT]).exits(101).says("this test needs root");
}

#[test]
fn a_check_for_a_failure_fails_on_any_other_outcome() {
    for (check, passes) in [
        (no_match("absent /etc/passwd"), true),
        (no_match("root /etc/passwd"), false),
        (no_match("absent /no/such/file"), false),
        (exits_with(1, "no-such-program"), false),
    ] {
        let output = std::process::Command::new("bash").args(["-c", &format!("{check}; true")]).output().unwrap();
        assert_eq!(output.status.success(), passes, "{check}");
    }
}
