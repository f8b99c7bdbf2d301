//! The checkout through a whole run: stopped, killed, out of space, or another user's.

use nix::sys::signal::Signal;

use super::site::{Ran, Site};
use crate::support::{Runner, Running, wait_until};

fn editing(site: &Site) -> Running {
    let mut running = site.start("echo b >> a; touch new; git add .; git commit -qm b; echo wait''ing; sleep 600");
    running.wait_for("waiting");
    running
}

as_both_users! {
    fn the_checkout_has_nothing_new_mid_run_or_after_sigkill_and_the_next_run_sweeps(runner) {
        let site = Site::committed_on(runner, "echo a > a");
        let before = site.snapshot();
        let running = editing(&site);
        assert_eq!(site.snapshot(), before);
        running.signal(Signal::SIGKILL);
        running.finish().exits(-9);
        assert_eq!(site.snapshot(), before);
        assert!(site.sh("ls $TMPDIR").starts_with("cordon-run-"));
        site.passes("true");
        assert_eq!(site.sh("ls -A $TMPDIR"), "");
    }

    fn a_full_disk_leaves_the_checkout_as_it_was_and_keeps_the_patch(runner) {
        let site = Site::committed_on(runner, "echo a > a");
        let small = "mkdir ../small; mount -t tmpfs -o size=1m small ../small; cp -a . ../small; cd ../small";
        let ran = site.run_on_mounts(small, "echo b >> a; head -c 2M /dev/urandom > z", "diff -r . ../app").ended(6);
        site.git_apply(&ran.said("No space left on device").patch);
        assert_eq!(site.sh("cat a; wc -c < z"), "a\nb\n2097152\n");
    }
}

#[test]
fn a_cancelled_run_keeps_its_patch_and_applies_nothing() {
    let site = Site::committed("echo a > a");
    let (before, running) = (site.snapshot(), editing(&site));
    running.signal(Signal::SIGTERM);
    let ran = Ran::from(running.finish()).ended(143);
    assert_eq!(site.snapshot(), before);
    site.git_apply(&ran.patch);
    assert_eq!(site.sh("cat a new; ls -A $TMPDIR"), "a\nb\n");
}

#[test]
fn a_signal_ends_the_copy_and_leaves_no_scratch() {
    let site = Site::committed("echo a > a");
    // Holds the stage at its start, until the signal has been logged.
    let hold = "[[ $* = *ls-files* ]] && touch ~/held && until test -e ~/go; do sleep 0.01; done; PATH=${PATH#*:} exec git \"$@\"";
    site.runner.script("git", hold);
    let running = site.start("echo start''ed");
    wait_until("the copy has begun", || site.runner.home().join("held").exists());
    running.signal(Signal::SIGINT);
    wait_until("the signal is noted", || {
        site.runner.read(site.runner.out().join("events.jsonl")).unwrap().contains("cancelled")
    });
    site.sh("touch ~/go");
    assert!(!running.finish().ends("cancelled").log().contains("started"));
    assert_eq!(site.sh("ls -A $TMPDIR"), "");
}

#[test]
#[ignore = "needs root"]
fn root_keeps_the_owners_of_a_checkout_that_is_not_its_own() {
    let runner = Runner::root();
    let site = Site::committed_on(runner, "echo a | tee a other");
    site.sh("chown -R 1234:1235 .; chown 1236:1237 other");
    site.passes("git status; echo b | tee a other; mkdir -p new/inner; touch new/inner/c; ln -s a link");
    assert_eq!(site.sh("find . ! -uid 1234 -o ! -gid 1235; stat -c %u:%g other"), "./other\n1236:1237\n");
}

#[test]
fn an_untracked_folder_that_the_user_cannot_read_is_left_out() {
    let site = Site::committed_on(Runner::by(crate::support::User::Ordinary), "echo a > a");
    site.sh("mkdir data; touch data/db; chmod 0 data");
    site.passes("test ! -e data");
    site.sh("chmod 700 data; test -e data/db; chmod 0 a");
    site.run("true").ended(3).said("could not copy ./a");
}

#[test]
fn a_report_folder_in_the_checkout_is_absent_and_never_part_of_the_change() {
    let site = Site::committed("mkdir out; echo a > out/a");
    let script = "test ! -e out/report; mkdir out/report; echo forged > out/report/extra; echo b >> out/a";
    let ran = Ran::from(site.runner.cordon(&["run", "--out", "out/report", "--", "bash", "-ec", script])).ended(0);
    assert_eq!(ran.files(), ["out/a"]);
    site.sh("test ! -e out/report/extra");
    site.runner.cordon(&["run", "--out", ".", "--", "true"]).exits(2).says("a folder of its own");
}

#[test]
fn the_policy_in_use_is_protected_whatever_its_name() {
    let site = Site::committed("mkdir ci; echo 'version: 1' > ci/agent.yml").starting_in("ci");
    let ran = site.runner.cordon(&["run", "--policy", "../ci/agent.yml", "--", "sh", "-c", "echo '#' >> agent.yml"]);
    assert_eq!(Ran::from(ran).ended(6).refused(), ["ci/agent.yml"]);
}

#[test]
fn the_summary_has_the_diffstat_the_subjects_and_the_dropped_count() {
    let site = Site::committed("echo a > notes; echo '*.log' > .gitignore");
    let ran = site.passes("seq 7 > notes; touch {1..3}.log; git commit -qam 'Count to seven'");
    let summary = ran.outcome.file("summary.md");
    assert!(
        ["`notes`", "+7 -1", "`Count to seven`", "dropped: 3"].iter().all(|part| summary.contains(part)),
        "{summary}"
    );
}
