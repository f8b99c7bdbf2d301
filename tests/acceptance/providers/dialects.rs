//! Each dialect passes inference only, to where the runner says.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::cloud::STATIC_KEY;
use super::endpoint::{Endpoint, status};
use super::*;

const FETCH: &str = r#"{"tools": [{"type": "web_fetch_20250910"}]}"#;
const KEYS: &str = "AWS_ACCESS_KEY_ID=AKIASTATIC AWS_SECRET_ACCESS_KEY=Zq7xLw-static-5f3a9c1e7b2d4086";

fn wrapped(body: &str) -> String {
    json!({ "input": { "invokeModel": { "body": STANDARD.encode(body) } } }).to_string()
}

fn escaped(arn: &str) -> String {
    arn.replace('/', "%2F")
}

#[track_caller]
fn assert_refused(cloud: &Cloud, answers: impl IntoIterator<Item = String>) {
    for (index, answer) in answers.into_iter().enumerate() {
        assert!(status(&answer) == "403" && answer.contains("Cordon refused"), "{index}: {answer}");
    }
    assert!(cloud.seen("").is_empty());
}

#[test]
fn bedrock_refuses_other_operations_models_accounts_and_wrapped_fetches() {
    let cloud = Cloud::start();
    let endpoint = Job::on(&cloud, &format!("{BEDROCK} {KEYS} ANTHROPIC_MODEL={ARN}")).endpoint("");
    let (count, invoke) = (format!("/model/{MODEL}/count-tokens"), format!("/model/{MODEL}/invoke"));
    let paths = [
        format!("/model/{MODEL}/converse"),
        format!("/model/{MODEL}/invoke?x=1"),
        format!("/model/{MODEL}%2F..%2F..%2Fasync-invoke/invoke"),
        format!("/model/{}/invoke", escaped(&ARN.replace("123456789012", "999999999999"))),
        "/model/arn:aws:bedrock:eu-west-1:999999999999:prompt%2Fa.anthropic.b/invoke".into(),
        "/model/amazon.nova-pro-v1:0/invoke".into(),
        "/model/../invoke".into(),
        "/async-invoke".into(),
        "/inference-profiles".into(),
        "/v1/messages".into(),
    ];
    let twice = format!(r#"{{"input": {{"invokeModel": {{"body": "e30=", "body": "{}"}}}}}}"#, STANDARD.encode(FETCH));
    let counted = [wrapped(FETCH), twice, r#"{"input": {"converse": {}}}"#.into(), "{}".into(), wrapped(STATIC_KEY)];
    let others = [
        endpoint.post(&invoke, FETCH),
        endpoint.curl(&invoke, &["-d", "{}"]),
        endpoint.curl("/inference-profiles?type=APPLICATION", &[]),
        endpoint.curl("/inference-profiles", &["-XGET", "-d", "{}"]),
        endpoint.curl("/foundation-models", &[]),
    ];
    let (paths, counted) = (paths.map(|path| endpoint.post(&path, "{}")), counted.map(|it| endpoint.post(&count, &it)));
    assert_refused(&cloud, paths.into_iter().chain(counted).chain(others));
    assert_eq!(endpoint.emitted("sighting").len(), 1);
}

#[test]
fn botocore_accepts_the_signature_of_each_bedrock_call_and_notices_a_changed_one() {
    let cloud = Cloud::start();
    let mantle = "CLAUDE_CODE_USE_MANTLE=1 ANTHROPIC_BEDROCK_MANTLE_BASE_URL=URL/anthropic";
    let endpoint =
        Job::on(&cloud, &format!("{BEDROCK} {KEYS} {mantle}")).endpoint(&format!("agent: {{model: '{ARN}'}}"));
    let answers = [
        endpoint.post(&format!("/model/{}/invoke", escaped(ARN)), "{}"),
        endpoint.post(&format!("/model/{MODEL}/invoke-with-response-stream"), "{}"),
        endpoint.curl(&format!("/model/{}/count-tokens", MODEL.replace(':', "%3A")), &["-d", &wrapped("{}")]),
        endpoint.curl("/inference-profiles?type=SYSTEM_DEFINED&nextToken=a%2Bb%3D", &[]),
        endpoint.curl(&format!("/inference-profiles/{}", escaped(ARN).replace(':', "%3A")), &[]),
        endpoint.post("/v1/messages?beta=true", "{}"),
    ];
    assert_eq!(answers.each_ref().map(|answer| status(answer)), ["200"; 6], "{answers:#?}");
    assert_eq!(cloud.verified_signatures(), [&["eu-west-1/bedrock"; 5][..], &["eu-west-1/bedrock-mantle"]].concat());

    let mut changed = cloud.seen("").remove(0);
    changed.target = changed.target.replace("a1b2c3", "other");
    assert!(cloud.botocore(&[changed]).unwrap_err().contains("differs"));
}

#[test]
fn a_look_up_of_profiles_is_no_model_request_and_its_refusal_is_a_warning_only_for_an_alias() {
    for (model, warnings) in [("sonnet", 1), (MODEL, 0)] {
        let cloud = Cloud::start();
        cloud.state().forbidden = "/inference-profiles";
        let policy = format!("agent: {{model: '{model}'}}, limits: {{model_requests: 1}}");
        let endpoint = Job::on(&cloud, &format!("{BEDROCK} {KEYS}")).endpoint(&policy);
        for _ in 0..2 {
            assert_eq!(status(&endpoint.curl("/inference-profiles?type=SYSTEM_DEFINED", &[])), "403");
        }
        assert!(endpoint.emitted("request").iter().all(|it| it["route"] == "http" && it["refusal"].is_null()));
        assert_eq!((endpoint.emitted("model_answered").len(), endpoint.emitted("warning").len()), (0, warnings));
        assert_eq!(status(&endpoint.post(&format!("/model/{MODEL}/invoke"), "{}")), "200");
    }
}

fn predict(project: &str, region: &str, rest: &str) -> String {
    format!("/projects/{project}/locations/{region}/publishers/{rest}")
}

#[test]
fn vertex_passes_only_anthropics_models_in_the_jobs_project_and_regions() {
    let cloud = Cloud::start();
    let regions = "CLOUD_ML_REGION=global VERTEX_REGION_CLAUDE_HAIKU_4_5=europe-west1";
    let endpoint = Job::on(&cloud, &format!("{VERTEX} {regions} CLOUDSDK_AUTH_ACCESS_TOKEN={STATIC_KEY}")).endpoint("");
    let haiku = "anthropic/models/claude-haiku-4-5@20251001:streamRawPredict";
    let count = predict("acme", "global", "anthropic/models/count-tokens:rawPredict");
    let paths = [
        predict("theirs", "global", haiku),
        predict("acme", "us-east5", haiku),
        predict("acme", "global", "google/models/gemini:streamRawPredict"),
        predict("acme", "global", "anthropic/models/claude:export"),
        predict("acme", "global", "anthropic/models/..%2F..%2Fendpoints%2F1:rawPredict"),
        predict("acme", "global", &format!("{haiku}?$userProject=theirs")),
        "/projects/acme/locations/global/batchPredictionJobs".into(),
    ];
    assert_refused(
        &cloud,
        paths.map(|path| endpoint.post(&path, "{}")).into_iter().chain([endpoint.post(&count, FETCH)]),
    );
    for path in [predict("acme", "europe-west1", haiku), count] {
        assert_eq!(status(&endpoint.post(&path, "{}")), "200");
    }
}

#[test]
fn the_agents_headers_cannot_pick_a_project_workspace_or_backend_or_lift_a_guardrail() {
    let cloud = Cloud::start();
    let platform = "CLAUDE_CODE_USE_ANTHROPIC_AWS=1 ANTHROPIC_AWS_BASE_URL=URL ANTHROPIC_AWS_WORKSPACE_ID=ours";
    let job = Job::on(&cloud, &format!("{platform} ANTHROPIC_AWS_API_KEY={STATIC_KEY}"));
    let endpoint = job.with("ANTHROPIC_CUSTOM_HEADERS", "X-Amzn-Bedrock-GuardrailIdentifier: ours").endpoint("");
    let names =
        ["anthropic-workspace-id", "x-amzn-bedrock-guardrailidentifier", "x-goog-user-project", "x-portkey-config"];
    let headers = names.map(|name| format!("-H{name}: theirs"));
    let arguments = [&headers.each_ref().map(String::as_str)[..], &["--oauth2-bearer", &endpoint.placeholder, "-d{}"]];
    assert_eq!(status(&endpoint.curl("/v1/messages", &arguments.concat())), "200");
    let seen = &cloud.seen("")[0];
    assert_eq!(names.map(|name| seen.header(name)), ["ours", "ours", "", ""]);
    assert!(endpoint.inside.get("ANTHROPIC_CUSTOM_HEADERS").is_none());
}

#[test]
fn each_provider_has_its_own_host_by_default_which_no_rule_reaches() {
    let cloud = Cloud::start();
    let (messages, claude) = ("/v1/messages".to_owned(), "anthropic/models/claude:rawPredict");
    let vertex = |region| format!("VERTEX=1 GOOGLE_CLOUD_PROJECT=acme CLOUD_ML_REGION={region}");
    for (variables, path, host) in [
        ("BEDROCK=1".into(), format!("/model/{MODEL}/invoke"), "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("BEDROCK=1".into(), "/inference-profiles".into(), "bedrock.eu-west-1.amazonaws.com"),
        ("MANTLE=1".into(), messages.clone(), "bedrock-mantle.eu-west-1.api.aws"),
        (
            "ANTHROPIC_AWS=1 ANTHROPIC_AWS_WORKSPACE_ID=w".into(),
            messages.clone(),
            "aws-external-anthropic.eu-west-1.api.aws",
        ),
        ("FOUNDRY=1 ANTHROPIC_FOUNDRY_RESOURCE=acme".into(), messages, "acme.services.ai.azure.com"),
        (vertex("global"), predict("acme", "global", claude), "aiplatform.googleapis.com"),
        (vertex("eu"), predict("acme", "eu", claude), "aiplatform.eu.rep.googleapis.com"),
        (vertex("us-east5"), predict("acme", "us-east5", claude), "us-east5-aiplatform.googleapis.com"),
    ] {
        let keys = format!("{KEYS} CLOUDSDK_AUTH_ACCESS_TOKEN={STATIC_KEY} ANTHROPIC_FOUNDRY_API_KEY={STATIC_KEY}");
        // Every vendor's name leads to the mock, whose certificate then ends the request.
        let mock = cloud.url().replace("http://", "");
        let routes =
            ["amazonaws.com", "api.aws", "azure.com", "googleapis.com"].map(|it| format!("'*.{it}': '{mock}'"));
        let job = Job::on(&cloud, &format!("CLAUDE_CODE_USE_{variables} AWS_REGION=eu-west-1 {keys}"));
        let endpoint: Endpoint =
            job.endpoint(&format!("network: {{allow: [{host}], resolve: {{{}}}}}", routes.join(", ")));
        let answer = if path == "/inference-profiles" { endpoint.curl(&path, &[]) } else { endpoint.post(&path, "{}") };
        assert!(answer.contains(&format!("no answer from {host}: TLS failed")), "{answer}");
        let proxy = format!("http://{}", endpoint.proxy);
        let by_rule = endpoint.curl(
            "/",
            &["-x", &proxy, "--request-target", &format!("https://{host}/"), "-H", &format!("Host: {host}")],
        );
        assert!(by_rule.contains("only through the model endpoint"), "{by_rule}");
    }
}
