//! Whatever the log's reader does, no line is lost, all output is judged, and the run gets its verdict.

use std::io::{PipeReader, Read};
use std::process::Child;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::support::{Runner, bash_turns, wait_until};

/// Starts Cordon with both its streams on one pipe, which nobody reads yet.
fn start(runner: &Runner, flags: OFlag, arguments: &[&str]) -> (Child, PipeReader) {
    let (unread, log) = std::io::pipe().unwrap();
    fcntl(&log, FcntlArg::F_SETFL(flags)).unwrap();
    let mut command = runner.command(runner.binary());
    command.args(["run", "--out", "../../report"]).args(arguments).stdout(log.try_clone().unwrap()).stderr(log);
    (command.spawn().unwrap(), unread)
}

fn verdict(runner: &Runner) -> Option<String> {
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(runner.out().join("report.json")).ok()?).ok()?;
    report["verdict"].as_str().map(str::to_owned)
}

#[test]
fn no_line_is_lost_on_a_non_blocking_pipe() {
    let runner = Runner::new();
    let (mut child, mut pipe) = start(&runner, OFlag::O_NONBLOCK, &["--", "seq", "200000"]);
    // In small pieces, so that the pipe is full for most of the time.
    let (mut log, mut piece) = (Vec::new(), [0; 64]);
    while let count @ 1.. = pipe.read(&mut piece).unwrap() {
        log.extend(&piece[..count]);
    }
    assert_eq!(child.wait().unwrap().code(), Some(0));
    let log = String::from_utf8(log).unwrap();
    assert!(log.lines().filter_map(|line| line.parse::<u32>().ok()).eq(1..=200_000) && log.contains("Cordon: passed"));
}

#[test]
fn the_time_limit_ends_a_run_whose_log_is_not_read() {
    let runner = Runner::new();
    runner.policy("limits:\n  timeout: 2s");
    let (mut child, _unread) = start(&runner, OFlag::empty(), &["--", "yes"]);
    wait_until("Cordon has ended", || child.try_wait().unwrap().is_some());
    assert_eq!((child.wait().unwrap().code(), verdict(&runner).as_deref()), (Some(124), Some("limit_reached")));
}

#[test]
fn a_secret_that_is_still_in_the_agents_pipe_when_the_jail_ends_is_judged_before_the_gate() {
    const SECRET: &str = "tok-7f3a9c1e5b2d4086aa";
    let mut runner = Runner::new();
    runner.set("DEPLOY_TOKEN", SECRET);
    // The writer fills every pipe up to the log, so the secret waits in the last one while the agent stays.
    let (start_of_it, rest) = SECRET.split_at(10);
    runner.fake_the_work(&format!(
        r#"python3 - <<'END'
import fcntl, os
fcntl.fcntl(2, fcntl.F_SETPIPE_SZ, 1 << 20)
os.write(2, b"filler\n" * 140_000)
os.write(2, b"{start_of_it}" + b"{rest}\n")
END
"$real" "$@"; sleep 600"#
    ));
    runner.model(bash_turns(&["touch edited"]));
    let (mut child, mut pipe) = start(&runner, OFlag::empty(), &["--prompt", "Work."]);
    wait_until("there is a verdict", || verdict(&runner).is_some());
    let mut log = String::new();
    pipe.read_to_string(&mut log).unwrap();
    assert_eq!((child.wait().unwrap().code(), verdict(&runner).as_deref()), (Some(5), Some("leak")));
    assert!(runner.read("edited").is_none() && !log.contains(SECRET) && log.contains("DEPLOY_TOKEN"));
}
