//! The limits that protect the runner, tried with small values and bounded loops.

use super::leaves_no_trace;
use crate::support::{Runner, Running};

fn hits(runner: &Runner, limit: &str, script: &str) {
    runner.policy(&format!("limits:\n  {limit}"));
    let key = limit.split(':').next().unwrap();
    let outcome = runner.cordon(&["run", "--", "bash", "-c", &format!("echo more >> README.md; {script}")]);
    leaves_no_trace(runner, &outcome.ends("limit_reached").exits(124).says(&format!("raise limits.{key}")));
}

as_both_users! {
    fn too_many_processes(runner) {
        hits(&runner, "processes: 40", "for n in $(seq 200); do sleep 600 & done; wait");
    }

    fn too_much_memory(runner) {
        hits(&runner, "memory: 64MiB", "python3 -c 'import time; held = b\"x\" * (100 << 20); time.sleep(600)'");
        hits(&runner, "memory: 64MiB", "head -c 100M /dev/zero > /dev/shm/held");
    }

    fn too_much_disk(runner) {
        hits(&runner, "disk: 8MiB", "head -c 16M /dev/zero > ${TMPDIR:-/tmp}/big; sleep 600");
        hits(&runner, "disk: 8MiB", "for n in 1 2 3; do head -c 2M /dev/zero | tee ~/$n > ${TMPDIR:-/tmp}/$n; done");
    }
}

#[test]
fn work_within_small_limits_passes_and_the_checkouts_own_size_is_free() {
    let runner = Runner::new();
    runner.write("large", vec![1; 16 << 20]);
    runner.policy("limits:\n  processes: 40\n  memory: 64MiB\n  disk: 8MiB");
    runner.sh("for n in $(seq 100); do /bin/true; done; head -c 4M /dev/zero > ${TMPDIR:-/tmp}/small").ends("passed");
}

/// Runs with a small disk mounted at `folder`, and brings the report out before that disk goes.
pub(super) fn on_a_small_disk(runner: &Runner, folder: &str, size: &str, script: &str) -> crate::support::Outcome {
    let mut apart = runner.command("unshare");
    let steps = r#"mkdir -p "$1" && mount -t tmpfs -o size="$2" small "$1" || exit 99
        "$0" run --out ../../report -- bash -c "$3"; code=$?; cp -r ../../report ../../kept; exit $code"#;
    apart.args(["--mount", "sh", "-c", steps]).arg(runner.binary()).arg(runner.path(folder)).args([size, script]);
    Running::start(apart, runner.path("kept")).finish()
}

#[test]
#[ignore = "needs root"]
fn by_default_the_jail_is_stopped_before_it_fills_the_runners_disk() {
    let runner = Runner::root();
    let outcome = on_a_small_disk(
        &runner,
        "tmp",
        "32m",
        "echo more >> README.md; head -c 64M /dev/zero > ${TMPDIR:-/tmp}/big; sleep 600",
    );
    let outcome = outcome.ends("limit_reached").says("a tenth of its free disk space");
    assert!(outcome.file("changes.patch").contains("+more"));
    leaves_no_trace(&runner, &outcome);
}

#[test]
#[ignore = "needs root"]
fn a_disk_too_small_for_the_stage_starts_nothing() {
    let runner = Runner::root();
    runner.write("large", vec![1; 4 << 20]);
    runner.commit();
    let outcome = on_a_small_disk(&runner, "tmp", "2m", "true").ends("boundary_failed").says("No space left");
    assert!(outcome.events("launched").is_empty());
    leaves_no_trace(&runner, &outcome);
}
