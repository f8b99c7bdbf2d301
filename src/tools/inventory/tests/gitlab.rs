use super::{inventory, places, rules};
use crate::tools::inventory::Boundary;

const PIPELINE: &str = ".gitlab-ci.yml";

#[test]
fn anchors_extends_references_and_includes_lead_to_the_real_line() {
    let pipeline = r#"include:
  - local: /ci/*.yml
  - project: acme/shared
    file: deploy.yml
.base: &base
  script:
    - npm ci
    - |
      echo start
      codex exec x
merged:
  <<: *base
overridden:
  <<: *base
  script: [make]
extended:
  extends: [.base, .agent]
  variables: {FLAGS: --dangerously-skip-permissions}
referring:
  script:
    - !reference [.agent, script]
looping:
  extends: looping
  script: !reference [looping, script]
"#;
    let included = "include: /.gitlab-ci.yml\n.agent:\n  variables: {FLAGS: --verbose}\n  script: claude -p x $FLAGS\n";
    let found = inventory(&[(PIPELINE, pipeline), ("ci/agent.yml", included)]);
    assert_eq!(places(&found), [".gitlab-ci.yml:10 merged", "ci/agent.yml:4 extended", "ci/agent.yml:4 referring"]);
    assert_eq!(found.sites.iter().map(rules).collect::<Vec<_>>(), [vec![], vec!["prompts-off"], vec!["unknown-flags"]]);
    assert_eq!(found.unread.len(), 1);
    assert_eq!(found.unread[0].reason, ".gitlab-ci.yml:3: this include is in another project");
}

#[test]
fn a_default_script_counts_in_each_job_that_inherits_it() {
    let pipeline = "default:\n  before_script: [gemini -p x]\na: {script: make}\nb: {script: make, before_script: []}\n\
        c: {script: make, inherit: {default: false}}\n";
    assert_eq!(places(&inventory(&[(PIPELINE, pipeline)])), [".gitlab-ci.yml:2 a"]);
}

#[test]
fn a_child_pipeline_and_an_includes_inputs_are_read() {
    let child = "include:\n  - local: t.yml\n    inputs: {flags: --yolo}\n";
    let template = "spec:\n  inputs:\n    flags: {default: --debug}\n---\nwork:\n  variables:\n\
        \x20   FLAGS: $[[ inputs.flags ]]\n  script: gemini -p x $FLAGS\n";
    let found =
        inventory(&[(PIPELINE, "a:\n  trigger: {include: child.yml}\n"), ("child.yml", child), ("t.yml", template)]);
    assert_eq!(places(&found), ["t.yml:8 work"]);
    assert_eq!(rules(&found.sites[0]), ["prompts-off"]);
}

#[test]
fn a_merge_request_job_that_names_secrets_is_flagged() {
    let pipeline = r#"review:
  rules:
    - {if: $CI_PIPELINE_SOURCE == "schedule", when: never}
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  id_tokens: {VAULT_ID: {aud: vault}}
  script: ['claude -p x | post --token "${BOT_TOKEN}"']
"#;
    let found = inventory(&[(PIPELINE, pipeline)]);
    assert_eq!(found.sites[0].triggers, ["merge_request_event"]);
    assert_eq!(found.sites[0].secrets, ["BOT_TOKEN", "CI_JOB_TOKEN", "VAULT_ID"]);
    assert_eq!(rules(&found.sites[0]), ["pull-request-code"]);
    let nightly = inventory(&[(PIPELINE, &pipeline.replace("merge_request_event", "web"))]);
    assert!(nightly.sites[0].findings.is_empty());
}

#[test]
fn cordons_template_from_another_project_is_a_site_with_a_boundary() {
    let pipeline = "include:\n  - {project: acme/cordon, file: /workflows/gitlab/cordon.yml, inputs: {prompt: x}}\n";
    let found = inventory(&[(PIPELINE, pipeline)]);
    assert_eq!(places(&found), [".gitlab-ci.yml:2 cordon"]);
    assert_eq!(found.sites[0].reach.boundary, Boundary::Cordon);
}

#[test]
fn a_missing_include_is_an_error() {
    assert!(inventory(&[(PIPELINE, "include: ci/gone.yml")]).unread[0].error);
}

#[test]
fn a_folded_command_is_placed_on_its_own_first_line() {
    let pipeline = "a:\n  script:\n    - npm install claude\n    - >\n      claude\n      -p x\n";
    assert_eq!(places(&inventory(&[(PIPELINE, pipeline)])), [".gitlab-ci.yml:5 a"]);
}

#[test]
fn a_child_pipeline_from_elsewhere_is_listed_as_not_read() {
    let found = inventory(&[(PIPELINE, "a:\n  trigger: {include: [{artifact: made.yml, job: make}]}\n")]);
    assert!(found.unread[0].reason.starts_with(".gitlab-ci.yml:2: this child pipeline") && !found.unread[0].error);
}
