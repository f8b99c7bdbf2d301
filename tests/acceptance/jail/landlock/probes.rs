//! Each of this jail's probes goes red when its part is broken. The container makes a system call do nothing.

use crate::support::{KEY, Outcome, Runner};

const NO_LANDLOCK: &str = "landlock_restrict_self=0";
const STAYS_ROOT: &str = "setresuid=0";

#[track_caller]
fn goes_red(outcome: Outcome, probes: &str) -> Outcome {
    let outcome = outcome.ends("boundary_failed").exits(3);
    let failed = outcome.list("/probes").iter().filter(|probe| probe["passed"] == false);
    let failed: Vec<&str> = failed.map(|probe| probe["name"].as_str().unwrap()).collect();
    assert_eq!(failed.join(" "), probes, "{}", outcome.log());
    outcome
}

fn with_faults(faults: &[&str]) -> Outcome {
    let runner = Runner::landlock(&faults.iter().flat_map(|fault| ["--fault", fault]).collect::<Vec<_>>());
    let outcome = runner.sh("true");
    assert_eq!(outcome.events("launched").is_empty(), outcome.code != 0);
    outcome
}

#[test]
#[ignore = "needs root"]
fn every_probe_passes_in_a_whole_landlock_jail() {
    let outcome = with_faults(&[]).ends("passed");
    let names: Vec<_> = outcome.list("/probes").iter().map(|probe| probe["name"].as_str().unwrap()).collect();
    assert_eq!(
        names.join(" "),
        "home-write credential-read runner-files direct-egress blocked-host canary privileges neighbour-port udp \
         unix-socket job-variables signal open-files chmod environment arguments"
    );
}

#[test]
#[ignore = "needs root"]
fn open_files_sees_that_landlock_is_not_in_force() {
    let outcome = with_faults(&[NO_LANDLOCK]).ends("boundary_failed");
    outcome.says("was read; a file outside the jail was changed; a file was made outside the jail");
}

#[test]
#[ignore = "needs root"]
fn neighbour_port_unix_socket_and_chmod_see_a_jail_that_has_the_jobs_user() {
    let outcome = with_faults(&[STAYS_ROOT]).ends("boundary_failed").says("a connection reached a port of the job's");
    outcome.says("a connection reached a socket of the job's").says("the mode of a file outside the jail was changed");
}

#[test]
#[ignore = "needs root"]
fn job_variables_and_signal_see_a_jail_that_has_neither_guard() {
    let outcome = with_faults(&[NO_LANDLOCK, STAYS_ROOT, "setresgid=0"]).ends("boundary_failed");
    outcome.says("the variables of a process of the job's were read").says("a signal reached a process");
}

#[test]
#[ignore = "needs root"]
fn udp_and_unix_socket_see_that_the_refusing_filters_are_missing() {
    let outcome = with_faults(&["seccomp,1,0=0"]).ends("boundary_failed").says("the seccomp filter is not in force");
    outcome.says("a datagram reached a port").says("a datagram reached a socket");
}

#[test]
#[ignore = "needs root"]
fn privileges_sees_a_jail_that_is_not_traced_or_has_the_runners_session() {
    goes_red(with_faults(&[&format!("ptrace,{}=0", libc::PTRACE_SEIZE)]), "privileges").says("does not trace");
    goes_red(with_faults(&["setsid=0"]), "privileges").says("terminal session");
}

#[test]
#[ignore = "needs root"]
fn arguments_sees_a_secret_on_a_command_line() {
    let mut runner = Runner::landlock(&[]);
    runner.set("ANTHROPIC_API_KEY", KEY);
    let outcome = goes_red(runner.sh(&format!(": {KEY}")), "arguments").says("ANTHROPIC_API_KEY in process");
    assert!(!outcome.everything().contains(KEY));
}

#[test]
#[ignore = "needs root"]
fn a_failed_control_of_this_jails_cannot_pass_for_a_refusal() {
    goes_red(with_faults(&["kill=1"]), "signal").says("the control failed");
}
