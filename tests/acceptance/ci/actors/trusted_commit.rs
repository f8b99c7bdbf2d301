//! Which commit's policy a job gets, and which events have their actor checked.

use serde_json::{Value, json};

use crate::ci::LOOSE_POLICY;
use crate::ci::job::{Github, Gitlab, Job, Platform, pull_request};
use crate::support::Outcome;

struct History {
    /// On the branch `old`, with a loose policy.
    old: String,
    /// The forge's `main`, with a strict one.
    tip: String,
    /// The author's commit on top of `old`. It is checked out.
    head: String,
}

fn branched_from_a_loose_policy(platform: Platform) -> (Job, History) {
    let mut job = Job::on(platform);
    job.set("WITHHELD", "from the runner");
    job.set("GITHUB_ACTOR", "write");
    job.policy(LOOSE_POLICY);
    let old = job.push_main();
    job.on_forge(&["branch", "old"]);
    job.policy("");
    let tip = job.push_main();
    job.git(&["checkout", "-q", "-b", "topic", &old]);
    job.write("topic.txt", "new\n");
    job.commit();
    let head = id(&job, "HEAD");
    (job, History { old, tip, head })
}

fn id(job: &Job, revision: &str) -> String {
    job.git(&["rev-parse", revision]).trim().to_owned()
}

fn merge(job: &Job, first: &str, second: &str) -> String {
    job.git(&["commit-tree", "-m", "Merge", "-p", first, "-p", second, "HEAD^{tree}"]).trim().to_owned()
}

fn request(History { old, head, .. }: &History) -> Value {
    let mut event = pull_request(old, "acme/app");
    event["pull_request"]["head"]["sha"] = json!(head);
    event
}

#[track_caller]
fn assert_strict(job: &Job, commit: &str) {
    assert_eq!(job.sh(r#"test -z "$WITHHELD""#).ends("passed").report["policy"]["commit"], commit);
}

fn trusted(job: &Job) -> Value {
    job.sh("true").ends("passed").report["policy"]["commit"].clone()
}

#[test]
fn pull_request_target_against_an_old_branch_gets_the_workflows_own_policy() {
    let (mut job, history) = branched_from_a_loose_policy(Github);
    job.event("pull_request_target", &request(&history));
    assert_strict(&job, &history.tip);
}

#[test]
fn a_request_and_its_reviews_trust_the_base_that_the_merge_was_made_on() {
    let (mut job, history) = branched_from_a_loose_policy(Github);
    let merge = merge(&job, &history.tip, &history.head);
    job.set("GITHUB_SHA", &merge);
    job.git(&["push", "-q", &job.bare(), &format!("{merge}:refs/pull/7/merge")]);
    job.write(".git/shallow", format!("{merge}\n"));
    for name in ["pull_request", "pull_request_review"] {
        job.event(name, &request(&history));
        assert_strict(&job, &history.tip);
    }

    // A job that checks out the head does not have the merge.
    std::fs::remove_file(job.checkout().join(".git/shallow")).unwrap();
    job.git(&["prune", "--expire=now"]);
    assert_strict(&job, &history.tip);
}

#[test]
fn a_merge_of_the_authors_own_is_not_taken_for_the_requests() {
    let (mut job, History { old, tip, head }) = branched_from_a_loose_policy(Github);
    let crafted = merge(&job, &old, &head);
    job.set("GITHUB_SHA", &crafted);
    for head in [crafted, tip.clone()] {
        job.event("pull_request", &request(&History { old: tip.clone(), tip: tip.clone(), head }));
        assert_strict(&job, &tip);
    }
}

#[test]
fn a_merge_request_from_an_old_commit_gets_the_policy_at_the_targets_tip() {
    let (mut job, history) = branched_from_a_loose_policy(Gitlab);
    job = job.for_a_request();
    job.set("CI_MERGE_REQUEST_DIFF_BASE_SHA", &history.old);
    job.set("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "main");
    assert_strict(&job, &history.tip);
    job.unset("CI_JOB_TOKEN");
    job.sh("true").ends("invalid_input").says("could not fetch the trusted commit, the tip of main");
}

#[test]
fn a_branch_pipeline_under_review_gets_the_default_branchs_policy_and_finds_its_request() {
    let (mut job, history) = branched_from_a_loose_policy(Gitlab);
    let variables = "CI_PIPELINE_SOURCE=push CI_COMMIT_BRANCH=topic CI_DEFAULT_BRANCH=main CI_PROJECT_PATH=acme/app";
    variables.split(' ').filter_map(|pair| pair.split_once('=')).for_each(|(name, value)| job.set(name, value));
    job.set("CI_COMMIT_SHA", &history.head);
    assert_eq!(trusted(&job), history.head);
    job.set("CI_OPEN_MERGE_REQUESTS", "acme/app!7");
    assert_strict(&job, &history.tip);
    job.cordon(&["run", "--comment", "--", "true"]).ends("passed");
    assert_eq!(job.forge.state().comments.len(), 1);
}

fn caused_by(job: &mut Job, actor: &str, name: &str, event: &Value) -> Outcome {
    job.event(name, event);
    job.set("GITHUB_ACTOR", actor);
    job.sh("true")
}

#[test]
fn an_event_is_checked_unless_it_is_known_to_need_write_access() {
    let mut job = Job::on(Github);
    for name in ["check_suite", "status", "deployment_status", "sponsorship", "an_event_of_the_future"] {
        caused_by(&mut job, "read", name, &json!({})).ends("invalid_input").says("takes write access, not read");
    }
    caused_by(&mut job, "write", "check_suite", &json!({})).ends("passed");
    for name in ["push", "workflow_dispatch"] {
        caused_by(&mut job, "helper[bot]", name, &json!({})).ends("passed");
    }
    assert_eq!(job.forge.count("GET /permission"), 6);
}

#[test]
fn a_stranger_who_opens_a_request_from_an_existing_branch_is_checked() {
    let mut job = Job::on(Github);
    let mut event = pull_request(&job.push_main(), "acme/app");
    event["pull_request"]["author_association"] = json!("NONE");
    (event["action"], event["sender"]) = (json!("opened"), json!({ "type": "User" }));
    caused_by(&mut job, "read", "pull_request", &event).ends("invalid_input").says("takes write access");
    event["sender"]["type"] = json!("Bot");
    caused_by(&mut job, "helper[bot]", "pull_request", &event).ends("passed");
}
