use serde_json::{Value, json};

use super::*;

fn github(event_name: &str, event: &Value) -> Github {
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, event).unwrap();
    let path = file.path().to_str().unwrap();
    let variables = [("GITHUB_EVENT_NAME", event_name), ("GITHUB_EVENT_PATH", path), ("GITHUB_SHA", "own")];
    Github::new(&variables.into_iter().chain([("GITHUB_REPOSITORY", "acme/app")]).collect())
}

fn gitlab(variables: &[(&str, &str)]) -> Gitlab {
    Gitlab::new(&variables.iter().copied().chain([("CI_COMMIT_SHA", "own")]).collect())
}

fn pull_request_from(repository: &str) -> Value {
    json!({ "pull_request": { "base": { "sha": "base" }, "head": { "ref": "main", "repo": { "full_name": repository } } } })
}

#[test]
fn github_trusts_a_pull_requests_base_and_never_falls_back_to_its_merge() {
    let commit = |name, event: &Value| github(name, event).anchor().commit;
    for name in ["pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment"] {
        assert_eq!(commit(name, &pull_request_from("acme/app")).unwrap(), "base");
        assert_eq!(commit(name, &json!({})), None);
    }
    assert_eq!(commit("merge_group", &json!({ "merge_group": { "base_sha": "base" } })).unwrap(), "base");
    assert_eq!(commit("issue_comment", &json!({})).unwrap(), "own");
    assert_eq!(commit("", &json!({})), None);
}

#[test]
fn gitlab_trusts_a_merge_requests_base_and_never_falls_back_to_its_head() {
    let commit = |variables: &[_]| gitlab(variables).anchor().commit;
    let (base, tip) = (("CI_MERGE_REQUEST_DIFF_BASE_SHA", "base"), ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "tip"));
    assert_eq!(commit(&[base]).unwrap(), "base");
    assert_eq!(commit(&[base, tip]).unwrap(), "tip");
    assert_eq!(commit(&[("CI_PIPELINE_SOURCE", "merge_request_event")]), None);
    assert_eq!(commit(&[("CI_PIPELINE_SOURCE", "external_pull_request_event")]), None);
    assert_eq!(commit(&[("CI_PIPELINE_SOURCE", "schedule")]).unwrap(), "own");
}

#[test]
fn a_fork_is_told_why_it_has_no_key_and_offers_no_branch_to_publish_to() {
    let missing = || Failure::invalid("no key");
    let (fork, own) = (
        github("pull_request", &pull_request_from("else/app")),
        github("pull_request", &pull_request_from("acme/app")),
    );
    assert!(fork.explain_missing_key(missing()).reason.contains("fork"));
    assert_eq!(own.explain_missing_key(missing()).reason, "no key");
    assert_eq!((fork.branch(), own.branch()), (None, Some("main")));

    let from = |project| {
        let ids = [("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", project), ("CI_MERGE_REQUEST_PROJECT_ID", "1")];
        gitlab(&[ids[0], ids[1], ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "main")])
    };
    assert!(from("2").explain_missing_key(missing()).reason.contains("fork"));
    assert_eq!(from("1").explain_missing_key(missing()).reason, "no key");
    assert_eq!((from("2").branch(), from("1").branch()), (None, Some("main")));
}

#[test]
fn the_agents_time_ends_before_the_gitlab_jobs() {
    let now = humantime::parse_rfc3339("2030-01-01T12:10:00Z").unwrap();
    let left = |timeout, started, script| {
        let variables =
            [("CI_JOB_TIMEOUT", timeout), ("CI_JOB_STARTED_AT", started), ("RUNNER_SCRIPT_TIMEOUT", script)];
        gitlab(&variables).time_left(now).map(|time| time.as_secs())
    };
    for started in ["2030-01-01T12:00:00Z", "2030-01-01T13:30:00+01:30", "2030-01-01T07:00:00.000-05:00"] {
        assert_eq!(left("1200", started, ""), Some(480), "{started}");
    }
    assert_eq!(left("3600", "2030-01-01T12:00:00Z", "20m"), Some(480));
    assert_eq!(left("600", "2030-01-01T12:00:00Z", ""), Some(0));
    assert_eq!(left("", "2030-01-01T12:00:00Z", ""), None);
}

#[test]
fn a_mimicked_ci_reads_the_working_tree_and_leaves_the_real_jobs_files_alone() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cordon.yml"), "draft").unwrap();
    let mut env: Environment = [("GITLAB_CI", "true"), ("GITHUB_OUTPUT", "/real/output")].into_iter().collect();
    let ci = Ci::mimic(Platform::Github, &mut env, folder.path()).unwrap();
    let read = ci.trusted_files(folder.path()).read(Path::new("cordon.yml"));
    assert_eq!(read.unwrap().unwrap(), b"draft");
    assert!(env.path("GITHUB_OUTPUT").is_some_and(|path| path.starts_with(folder.path()) && path.is_file()));
    assert!(env.get("GITHUB_TOKEN").is_some() && env.get("GITLAB_CI").is_none());
}
