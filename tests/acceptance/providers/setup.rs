//! A provider that is set up wrongly, or refuses the sign-in, is exit 2 before the agent starts.

use serde_json::json;

use super::cloud::{MARK, STATIC_KEY, SUBJECT, identity_token};
use super::*;
use crate::support::{Outcome, Runner};

/// As on GitLab, so that the checkout is not trusted.
#[track_caller]
fn refused(runner: &Runner) -> Outcome {
    let outcome = runner.cordon(&["dry-run", "--live", "--as", "gitlab", "--prompt", "Work."]).ends("invalid_input");
    assert!(outcome.list("/probes").is_empty() && !outcome.everything().contains(MARK), "{}", outcome.log());
    assert_eq!(outcome.report["usage"], json!({ "input_tokens": 0, "output_tokens": 0 }));
    outcome.exits(2)
}

#[test]
fn a_refused_exchange_gives_the_providers_error_and_the_claims_to_check() {
    let cloud = Cloud::start();
    cloud.state().refusal = Some(403);
    for (variables, error) in [
        (format!("{BEDROCK} {ROLE}"), "AWS STS answered 403: AccessDenied: Not authorized & refused"),
        (format!("{FOUNDRY} {ENTRA}"), "Entra ID answered 403: invalid_grant"),
        (FEDERATION.to_owned(), "Anthropic answered 403: invalid_grant"),
        (format!("{VERTEX} GOOGLE_APPLICATION_CREDENTIALS=google.json"), "Google's token service answered 403"),
    ] {
        let runner = Job::on(&cloud, &format!("{variables} {GITHUB}")).runner();
        runner.write("google.json", google_federation(&cloud).to_string());
        refused(&runner).says(error).says(SUBJECT);
    }
    let expired = Job::on(&cloud, FEDERATION).with("ANTHROPIC_IDENTITY_TOKEN", &identity_token("any", -60));
    refused(&expired.runner()).says("identity token has expired");
}

#[test]
fn each_mistake_in_the_variables_is_named_and_nothing_is_sent() {
    let cloud = Cloud::start();
    let keys = format!("AWS_ACCESS_KEY_ID=AKIASTATIC AWS_SECRET_ACCESS_KEY={STATIC_KEY}");
    for (variables, expected) in [
        (format!("{BEDROCK} ANTHROPIC_API_KEY={STATIC_KEY}"), "no AWS credentials"),
        (format!("{BEDROCK} {ROLE}"), "id_tokens: {CORDON_ID_TOKEN: {aud: sts.amazonaws.com}}"),
        (format!("{BEDROCK} {VERTEX}"), "are both set"),
        (format!("{BEDROCK} {keys} AWS_REGION=x.example.com/"), "AWS_REGION is not a plain name"),
        (format!("{BEDROCK} {keys} AWS_CREDENTIAL_EXPIRATION=2020-01-01T00:00:00+00:00"), "expired at 2020"),
        (format!("{BEDROCK} {ROLE} {GITHUB} AWS_ENDPOINT_URL_STS=http://sts.example.com"), "plain HTTP"),
        (format!("{BEDROCK} AWS_PROFILE=absent"), "AWS_PROFILE names absent"),
        (format!("{BEDROCK} {keys} ANTHROPIC_CUSTOM_HEADERS={STATIC_KEY}"), "line 1 of ANTHROPIC_CUSTOM_HEADERS"),
        (format!("{BEDROCK} {ROLE} AWS_WEB_IDENTITY_TOKEN_FILE=eyJ.{MARK}"), "TOKEN_FILE holds a file's contents"),
        (format!("{BEDROCK} AWS_CONFIG_FILE=[default]{MARK}"), "AWS_CONFIG_FILE holds a file's contents"),
        (format!("{BEDROCK} AWS_CONFIG_FILE=/dev/zero"), "larger than the limit"),
        (format!("{BEDROCK} CLAUDE_CODE_USE_MANTLE=1 CLAUDE_CODE_SKIP_BEDROCK_AUTH=1"), "for only one"),
        ("CLAUDE_CODE_USE_BEDROCK=maybe".into(), "neither on nor off"),
        ("CLAUDE_CODE_USE_GATEWAY=1".into(), "does not support"),
        ("CLAUDE_CODE_USE_VERTEX=1".into(), "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("CLAUDE_CODE_USE_FOUNDRY=1".into(), "ANTHROPIC_FOUNDRY_RESOURCE"),
        (format!("{VERTEX} GOOGLE_APPLICATION_CREDENTIALS=gone.json"), "gone.json, which does not exist"),
        (FOUNDRY.into(), "no Azure credentials"),
    ] {
        refused(&Job::on(&cloud, &variables).runner()).says(expected);
    }
    let runner = Job::on(&cloud, &format!("{BEDROCK} {keys}")).runner();
    runner.policy("env: {pass: [AWS_SECRET_ACCESS_KEY]}");
    refused(&runner).says("env.pass lists AWS_SECRET_ACCESS_KEY");
    let runner = Job::on(&cloud, BEDROCK).runner();
    runner.write(runner.home().join(".aws/credentials"), "[default]\naws_access_key_id = AKIASTATIC\n");
    refused(&runner).says("has only one of");
    assert!(cloud.seen("").is_empty());
}

#[test]
fn a_credentials_file_that_a_pull_request_could_change_or_that_asks_a_metadata_service_is_refused() {
    let cloud = Cloud::start();
    let mut runner = Job::on(&cloud, VERTEX).runner();
    let mut file = google_federation(&cloud);
    runner.write("ci/google.json", file.to_string());
    runner.write(runner.path("outside/google.json"), file.to_string());
    std::os::unix::fs::symlink(runner.path("outside"), runner.checkout().join("link")).unwrap();
    std::os::unix::fs::symlink(runner.checkout().join("ci"), runner.path("inward")).unwrap();
    runner.commit();
    for path in ["ci/google.json".into(), "link/google.json".into(), runner.path("inward/google.json")] {
        runner.set("GOOGLE_APPLICATION_CREDENTIALS", path);
        refused(&runner).says("which git tracks");
    }
    let mut with_az = Job::on(&cloud, FOUNDRY).runner();
    with_az.script("az", "exit 1");
    with_az.set("AZURE_CONFIG_DIR", with_az.checkout().join("ci"));
    with_az.write("ci/config", "");
    refused(&with_az).says("could not run `az");
    with_az.commit();
    refused(&with_az).says("which git tracks");

    file["credential_source"]["environment_id"] = "aws1".into();
    runner.write("ec2.json", file.to_string());
    runner.set("GOOGLE_APPLICATION_CREDENTIALS", "ec2.json");
    refused(&runner).says("from a metadata service");
    assert!(cloud.seen("").is_empty());
}

#[test]
fn doctor_tells_the_provider_and_the_sign_in_without_using_them() {
    let cloud = Cloud::start();
    let mut runner = Job::on(&cloud, &format!("{BEDROCK} {ROLE} {GITHUB} AWS_USE_FIPS_ENDPOINT=true")).runner();
    let found =
        "ok      provider    Amazon Bedrock at 127.0.0.1, with the role arn:aws:iam::123456789012:role/ci and an";
    runner.cordon(&["doctor"]).exits(0).says(found).says("AWS_USE_FIPS_ENDPOINT").says("passes the probes");
    runner.unset("AWS_ROLE_ARN");
    runner.unset("CORDON_AGENT_PATH");
    runner.cordon(&["doctor"]).exits(3).says("FAILED  provider    there are no AWS credentials");
    assert!(cloud.seen("").is_empty());
}
