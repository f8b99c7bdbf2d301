//! Who chooses this jail, and the hosts on which it cannot be built.

use crate::support::{Outcome, Runner, Running, bash_turns};

const LINE: &str = "jail: landlock";

#[track_caller]
fn starts_nothing(runner: &Runner) -> Outcome {
    let outcome = runner.sh("touch ran").ends("boundary_failed").exits(3);
    assert!(outcome.events("launched").is_empty());
    outcome
}

#[test]
#[ignore = "needs root"]
fn a_container_is_told_the_line_to_add_and_gets_this_jail_only_when_it_asks() {
    let runner = Runner::in_container(&[]);
    let refused = starts_nothing(&runner).says(&format!("in the policy:\n  {LINE}"));
    assert_eq!(refused.report["jail"], "bubblewrap");
    runner.cordon(&["doctor", "--no-agent"]).exits(3).says(LINE);

    let by_flag = runner.cordon(&["run", "--jail", "landlock", "--", "touch", "ran"]).ends("passed");
    assert!(by_flag.report["jail"] == "landlock" && runner.read("ran").is_some());
    let summary = by_flag.file("summary.md");
    assert!(summary.contains(LINE) && summary.contains("built-in sandbox is off"), "{summary}");
    runner.policy(LINE);
    runner.cordon(&["doctor", "--no-agent"]).exits(0).says("passes the probes");
    runner.cordon(&["run", "--jail", "bubblewrap", "--", "true"]).ends("boundary_failed");
    runner.policy(&format!("{LINE}\nagent: {{builtin_sandbox: required}}"));
    runner.sh("true").ends("invalid_input").says("cannot start in the landlock jail");
}

#[test]
#[ignore = "needs root"]
fn an_image_without_bubblewrap_is_told_the_line_too_and_then_needs_no_package() {
    let mut runner = Runner::in_container(&[]);
    runner.script("git", r#"PATH=/usr/local/bin:/usr/bin:/bin exec git "$@""#);
    runner.set("PATH", runner.path("bin"));
    runner.cordon(&["doctor", "--no-agent"]).exits(3).says(LINE);
    runner.policy(LINE);
    runner.cordon(&["provision", "--no-agent"]).exits(0).says("Nothing to do");
    runner.cordon(&["run", "--", "true"]).ends("passed");
}

#[test]
#[ignore = "needs root"]
fn a_host_that_lacks_anything_gets_the_reason_and_nothing_starts() {
    for (fault, reason) in [
        (format!("landlock_create_ruleset={}", libc::ENOSYS), "needs Landlock ABI 2, and this kernel has none"),
        (format!("landlock_create_ruleset={}", libc::EOPNOTSUPP), "started without Landlock"),
        ("landlock_create_ruleset=0".to_owned(), "this kernel has ABI 0"),
        ("landlock_add_rule=1".to_owned(), "could not grant"),
        ("landlock_restrict_self=1".to_owned(), "could not enforce"),
        ("setresuid=1".to_owned(), "could not switch to the jail's user"),
        ("seccomp=1".to_owned(), "could not install the seccomp filter"),
        ("ptrace=1".to_owned(), "could not trace"),
    ] {
        starts_nothing(&Runner::landlock(&["--fault", &fault])).says(reason);
    }
    let without_landlock = Runner::in_container(&["--fault", "landlock_create_ruleset=38"]);
    assert!(!starts_nothing(&without_landlock).log().contains(LINE), "it advises a jail that cannot start");
}

#[test]
fn an_ordinary_user_is_told_that_it_needs_root() {
    let runner = Runner::by(crate::support::User::Ordinary);
    runner.policy(LINE);
    starts_nothing(&runner).says("the landlock jail needs root");
}

/// Claude Code looks for the host's file itself, and must not take it for the end of Cordon's settings.
#[test]
#[ignore = "needs root"]
fn the_hosts_managed_settings_restrict_claude_code_and_loosen_nothing() {
    let mut runner = Runner::landlock(&[]);
    let settings = runner.path("root/etc/claude-code/managed-settings.json");
    runner.write(&settings, r#"{"permissions": {"deny": ["Bash(touch b)"]}, "env": {"FROM_THE_HOST": "1"}}"#);
    runner.model(bash_turns(&["touch a$FROM_THE_HOST", "touch b"]));
    // The runner's own folder takes the place of the machine's.
    let steps = r#"mount -t overlay -o "ro,lowerdir=$CORDON_ROOT/etc:/etc" etc /etc
        mount --bind "$CORDON_ROOT/etc/claude-code" /etc/claude-code; exec "$0" run --out ../../report --prompt Work."#;
    let mut apart = runner.command("unshare");
    apart.args(["--mount", "sh", "-ec", steps]).arg(runner.binary());
    let outcome = Running::start(apart, runner.out()).finish().ends("passed");
    assert!(runner.read("a").is_some() && runner.read("b").is_none() && outcome.list("/denials").len() == 1);

    runner.write(&settings, r#"{"sandbox": {"enabled": true}}"#);
    runner.claude(Vec::new()).ends("invalid_input").says("forbid the policy's jail: landlock");
}
