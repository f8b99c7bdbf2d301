//! Git in the stage, after a checkout of depth 1.

use serde_json::json;

use super::{assert_holds, show};
use crate::ci::job::{BOTH, Github, Gitlab, Job};
use crate::ci::scene::Scene;

const COMPARE: &str = "git diff --name-only origin/main...HEAD; git diff origin/HEAD...HEAD | cmp - $CORDON_CONTEXT/diff.patch; \
    git log --oneline origin/main >/dev/null; git diff --quiet HEAD";

fn git_files(job: &Job) -> String {
    let listing = job.command("find").args([".git", "-printf", "%p %s %T@\n"]).output().unwrap();
    String::from_utf8(listing.stdout).unwrap()
}

#[test]
fn the_base_is_reached_however_far_it_has_moved_and_the_checkout_is_not_written() {
    for platform in BOTH {
        let scene = Scene::with(Job::on(platform), platform, 40, |_| {}).pushed();
        let before = git_files(&scene);
        let outcome = scene.sh(COMPARE).ends("passed");
        assert_eq!((outcome.stdout.as_str(), outcome.list("/changes/files").len()), ("app.txt\n", 0));
        assert_eq!(git_files(&scene), before);
    }
}

#[test]
fn a_partial_clone_gets_the_files_of_the_base_too() {
    let scene = Scene::new(Gitlab).pushed();
    scene.check_out("topic", &["--filter=blob:none"]);
    assert_eq!(
        scene.sh(&format!("{COMPARE}; git show origin/main:later.txt")).ends("passed").stdout,
        "app.txt\nlater\n"
    );
}

#[test]
fn a_stale_remote_branch_is_replaced_in_the_stage() {
    let scene = Scene::new(Gitlab).pushed();
    scene.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    assert_eq!(scene.sh(COMPARE).ends("passed").stdout, "app.txt\n");
}

#[test]
fn a_push_since_the_trigger_does_not_change_the_diff() {
    for platform in BOTH {
        let scene = Scene::new(platform).pushed();
        for name in ["refs/heads/topic", "refs/pull/7/head", "refs/merge-requests/7/head"] {
            scene.on_forge(&["update-ref", name, "refs/pull/7/merge"]);
        }
        let refs = scene.subject()["diff_refs"].clone();
        let version = json!({ "base_commit_sha": refs["base_sha"], "start_commit_sha": refs["start_sha"], "head_commit_sha": refs["head_sha"] });
        scene.forge.state().reads.versions = vec![version];
        scene.forge.state().reads.subject["diff_refs"]["head_sha"] = scene.on_forge(&["rev-parse", "topic"]).into();
        assert_holds(
            &scene.sh("cat $CORDON_CONTEXT/*").ends("passed").stdout,
            &[&scene.head, "\n+2\n"],
            &["later.txt"],
        );
    }
}

#[test]
fn a_merged_request_still_has_its_diff() {
    let mut scene = Scene::new(Github);
    scene.on_forge(&["update-ref", "refs/heads/main", "refs/pull/7/merge"]);
    scene.mention("@cordon what did this change?");
    assert_holds(&show(&scene, "diff.patch").stdout, &["\n+2\n"], &["later.txt"]);
}

#[test]
fn a_request_whose_base_branch_is_gone_is_compared_with_the_events_commit() {
    let mut scene = Scene::new(Github);
    scene.forge.state().reads.subject["base"]["ref"] = "release/1".into();
    scene.mention("@cordon explain");
    assert_eq!(scene.sh("git diff --name-only origin/release/1...HEAD").ends("passed").stdout, "app.txt\n");
}

#[test]
fn a_whole_checkout_serves_without_origin_and_a_shallow_one_gets_a_warning() {
    let mut scene = Scene::new(Github);
    let event = json!({ "pull_request": scene.subject() });
    scene.github_event("pull_request_target", event);
    scene.git(&["remote", "remove", "origin"]);
    assert_eq!(scene.sh(COMPARE).ends("passed").stdout, "app.txt\n");

    scene.check_out("main", &[]);
    scene.git(&["remote", "remove", "origin"]);
    assert_holds(&show(&scene, "context.md").file("summary.md"), &["the context lacks diff.patch"], &[]);
}

#[test]
fn a_forks_run_does_not_belong_to_our_request_from_a_branch_of_the_same_name() {
    let mut scene = Scene::new(Github).failed("log");
    let mut event: serde_json::Value =
        serde_json::from_str(&scene.read(scene.path("temp/event.json")).unwrap()).unwrap();
    event["workflow_run"]["head_repository"]["full_name"] = "stranger/app".into();
    event["workflow_run"]["pull_requests"] = json!([scene.subject()]);
    scene.event("workflow_run", &event);
    assert_holds(&show(&scene, "context.md").stdout, &["the failed run \"CI\""], &["#7", "Count in digits"]);
}
