//! A run that cannot be reported changes nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::leaves_no_trace;
use super::resources::on_a_small_disk;
use crate::support::{Runner, User};

#[test]
fn an_unwritable_report_directory_starts_nothing() {
    let runner = Runner::by(User::Ordinary);
    fs::create_dir(runner.out()).unwrap();
    fs::set_permissions(runner.out(), Permissions::from_mode(0o555)).unwrap();
    assert_eq!(runner.sh("echo ran").exits(2).says("as the report directory").stdout, "");
    assert_eq!(fs::read_dir(runner.path("tmp")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs root"]
fn a_report_disk_that_fills_during_the_work_stops_it() {
    let runner = Runner::root();
    runner.policy("network:\n  ignore: [telemetry.example.com]");
    let script = "echo more >> README.md; curl -s 'http://telemetry.example.com/[1-500]' > /dev/null; sleep 600";
    let outcome = on_a_small_disk(&runner, "report", "16k", script).exits(3).says("could not write events.jsonl");
    assert!(outcome.events("request").len() > 10);
    leaves_no_trace(&runner, &outcome);
}

#[test]
#[ignore = "needs root"]
fn a_report_disk_too_small_for_the_patch_applies_nothing() {
    let runner = Runner::root();
    let outcome = on_a_small_disk(&runner, "report", "64k", "seq 100000 >> README.md")
        .ends("boundary_failed")
        .says("changes.patch; it is missing");
    assert!(!outcome.file("summary.md").contains("kept in"));
    assert!(!outcome.out.join("changes.patch").exists(), "half a patch is left");
    leaves_no_trace(&runner, &outcome);
}

#[test]
fn no_link_in_the_checkout_is_followed() {
    let runner = Runner::new();
    runner.write(runner.path("outside/file"), "kept");
    symlink(runner.path("outside"), runner.checkout().join("linked")).unwrap();
    runner.cordon(&["run", "--out", "linked/report", "--", "true"]).exits(2).says("is a link in the checkout");

    fs::create_dir(runner.checkout().join("report")).unwrap();
    for name in ["summary.md", "events.jsonl", ".report.json.part"] {
        symlink(runner.path("outside/file"), runner.checkout().join("report").join(name)).unwrap();
    }
    runner.cordon(&["run", "--out", "report", "--", "true"]).ends("passed");
    assert_eq!(runner.read(runner.path("outside/file")).unwrap(), "kept");
    assert_eq!(fs::read_dir(runner.path("outside")).unwrap().count(), 1);
}

#[test]
fn without_out_the_report_lies_outside_the_checkout() {
    let runner = Runner::new();
    let output = runner.command(runner.binary()).args(["run", "--", "false"]).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let folder = std::path::Path::new(log.lines().find_map(|line| line.strip_prefix("Report: ")).unwrap());
    assert!(folder.starts_with(runner.path("tmp")) && folder.join("report.json").exists());
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
