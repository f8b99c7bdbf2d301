//! Signals to Cordon, at each stage of a run.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::{STUBBORN, leaves_no_trace, working};
use crate::support::{Outcome, Runner, Running, bash_turns, wait_until};

const SIGNALS: [Signal; 4] = [SIGINT, SIGTERM, SIGHUP, SIGKILL];

#[track_caller]
fn ended_by(signal: Signal, runner: &Runner, running: Running) -> Outcome {
    let outcome = match signal {
        SIGKILL => running.finish().exits(-9),
        _ => running.finish().ends("cancelled").exits(128 + signal as i32),
    };
    assert_eq!(outcome.report.is_null(), signal == SIGKILL, "a killed run must leave no verdict, not even an old one");
    leaves_no_trace(runner, &outcome);
    outcome
}

/// Sends each signal while a wrapped program holds the run at one stage, then lets that program go.
fn interrupt_while_held(runner: &Runner, wrap: impl Fn(&str)) {
    let flag = runner.path("flags/held");
    fs::create_dir_all(runner.path("flags")).unwrap();
    fs::set_permissions(runner.path("flags"), Permissions::from_mode(0o777)).unwrap();
    wrap(&format!(
        "{{ mkdir {0}.once && : > {0} && while [ -e {0} ]; do sleep 0.02; done; }} 2>/dev/null </dev/null",
        flag.display()
    ));
    for signal in SIGNALS {
        let running = runner.start(&["run", "--", "sh", "-c", "echo more >> README.md"]);
        wait_until("the run is held", || flag.exists());
        running.signal(signal);
        let events = runner.out().join("events.jsonl");
        wait_until("the signal is seen", || {
            signal == SIGKILL || fs::read_to_string(&events).unwrap().contains("cancelled")
        });
        fs::remove_file(&flag).unwrap();
        ended_by(signal, runner, running);
        fs::remove_dir(flag.with_extension("once")).unwrap();
    }
}

fn hold_git(runner: &Runner, when: &str, hold: &str) {
    let events = runner.out().join("events.jsonl");
    let condition = when.replace("EVENTS", events.to_str().unwrap());
    runner.script("git", &format!("{condition} && {hold}\nPATH=/usr/local/bin:/usr/bin:/bin exec git \"$@\""));
}

as_both_users! {
    fn while_the_checkout_is_copied(runner) {
        interrupt_while_held(&runner, |hold| hold_git(&runner, &format!("compgen -G '{}/*/stage' >/dev/null", runner.path("tmp").display()), hold));
    }

    fn while_the_jail_is_built(runner) {
        interrupt_while_held(&runner, |hold| runner.wrap_bubblewrap(hold, ""));
    }

    fn while_the_command_works(runner) {
        for signal in SIGNALS {
            let running = working(&runner);
            running.signal(signal);
            let outcome = ended_by(signal, &runner, running);
            assert_eq!(outcome.file("changes.patch").contains("+more"), signal != SIGKILL);
        }
    }

    fn while_the_gate_judges(runner) {
        interrupt_while_held(&runner, |hold| hold_git(&runner, "grep -qs jail_ended EVENTS", hold));
    }

    fn when_only_the_parent_shell_is_killed(runner) {
        let mut shell = runner.command("bash");
        shell.args(["-c", r#""$0" run --out ../../report -- bash -c "$1"; true"#]).arg(runner.binary()).arg(STUBBORN);
        let mut running = Running::start(shell, runner.out());
        running.wait_for("working\n");
        running.signal(SIGKILL);
        wait_until("Cordon has ended", || runner.out().join("report.json").exists() && fs::read_dir(runner.path("tmp")).unwrap().count() == 0);
        let outcome = running.finish();
        assert!(outcome.report["verdict"] == "cancelled" && outcome.report["exit_code"] == 129, "{}", outcome.report);
        leaves_no_trace(&runner, &outcome);
    }
}

#[test]
fn while_the_agent_is_probed() {
    let mut runner = Runner::new();
    runner.wrap_agent("sleep 600");
    runner.model(Vec::new());
    for signal in SIGNALS {
        let running = runner.start(&["run", "--prompt", "Work."]);
        wait_until("the probes' agent runs", || {
            super::processes_of(&runner).iter().any(|process| process.starts_with("sleep"))
        });
        running.signal(signal);
        ended_by(signal, &runner, running);
    }
    assert!(runner.model_requests().is_empty());
}

/// Claude Code itself exits 0 on SIGINT.
#[test]
fn while_claude_code_works() {
    let mut runner = Runner::new();
    runner.model(bash_turns(&["echo more >> README.md", "tail -f /dev/null"]));
    for signal in [SIGINT, SIGKILL] {
        let mut running = runner.start(&["run", "--prompt", "Work."]);
        running.wait_for("Bash tail -f");
        running.signal(signal);
        ended_by(signal, &runner, running);
    }
}

#[test]
fn while_nobody_reads_the_log() {
    let runner = Runner::new();
    let mut command = runner.command(runner.binary());
    let (mut unread, log) = std::io::pipe().unwrap();
    command.args(["run", "--out", "../../report", "--", "yes"]).stdout(log.try_clone().unwrap()).stderr(log);
    let mut child = command.spawn().unwrap();
    std::io::Read::read_exact(&mut unread, &mut [0; 2]).unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id().cast_signed()), SIGTERM).unwrap();
    wait_until("Cordon has ended", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert!(fs::read_to_string(runner.out().join("report.json")).unwrap().contains("cancelled"));
}

#[test]
fn while_the_trusted_commit_is_fetched() {
    let mut runner = Runner::new();
    runner.git(&["remote", "add", "origin", runner.path("origin").to_str().unwrap()]);
    runner.set("GITLAB_CI", "true");
    runner.set("CI_COMMIT_SHA", "1".repeat(40));
    let flag = runner.path("fetching");
    hold_git(&runner, "[[ $* == *fetch* ]]", &format!("touch {} && sleep 600", flag.display()));
    let running = runner.start(&["run", "--", "true"]);
    wait_until("git fetches", || flag.exists());
    running.signal(SIGTERM);
    ended_by(SIGTERM, &runner, running);
}

#[test]
fn while_git_reads_a_trusted_file_or_looks_for_a_public_value() {
    for call in ["cat-file?blob", "?grep?"] {
        let mut runner = Runner::new();
        runner.write("CLAUDE.md", "Be brief.");
        runner.commit();
        runner.trust_last_commit();
        runner.set("PROJECT_KEY", "a1b2c3d4e5f6a7b8");
        runner.model(Vec::new());
        let flag = runner.path("reading");
        hold_git(&runner, &format!("[[ $* == *{call}* ]]"), &format!("touch {} && sleep 600", flag.display()));
        let running = runner.start(&["run", "--prompt", "Work."]);
        wait_until("git reads", || flag.exists());
        running.signal(SIGTERM);
        ended_by(SIGTERM, &runner, running);
    }
}

#[test]
fn while_bubblewrap_has_a_child_that_is_not_yet_tied_to_it() {
    let runner = Runner::new();
    runner.wrap_bubblewrap(&format!("(exec -a {}/untied sleep 600) & wait", runner.path("bin").display()), "");
    let running = runner.start(&["run", "--", "true"]);
    wait_until("the child runs", || super::processes_of(&runner).iter().any(|process| process.contains("/untied")));
    running.signal(SIGTERM);
    ended_by(SIGTERM, &runner, running);
}

#[test]
fn the_time_limit_ends_a_stalled_step_of_the_set_up() {
    let runner = Runner::new();
    runner.policy("limits:\n  timeout: 1s");
    runner.wrap_bubblewrap("sleep 600", "");
    let outcome = runner.cordon(&["run", "--", "true"]).ends("limit_reached").says("before the work could start");
    leaves_no_trace(&runner, &outcome);
}
