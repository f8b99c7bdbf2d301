//! Keys, exchanges and renewal, against the gateway alone.

use std::thread;
use std::time::Duration;

use super::cloud::{STATIC_KEY, claims, field, identity_token};
use super::endpoint::status;
use super::*;

const MESSAGES: &str = "/v1/messages";

#[test]
fn concurrent_requests_share_one_exchange_and_every_token_becomes_a_secret() {
    let cloud = Cloud::start();
    let endpoint = Job::on(&cloud, &format!("{FEDERATION} {GITHUB}")).endpoint("");
    let at_once = || {
        let post = || assert_eq!(status(&endpoint.post(MESSAGES, "{}")), "200");
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(post))));
    };
    cloud.state().lifetime = Duration::from_secs(1);
    endpoint.post(MESSAGES, "{}");
    cloud.state().lifetime = Duration::from_secs(3600);
    thread::sleep(Duration::from_secs(1));
    at_once();
    at_once();

    let assertions: Vec<_> = cloud.seen("/v1/oauth/token").iter().map(|seen| field(seen, "assertion")).collect();
    assert!(matches!(&assertions[..], [first, second] if first != second), "{}", assertions.len());
    assert_eq!(claims(&assertions[0])["aud"], "https://api.anthropic.com");
    let bearers = cloud.seen(MESSAGES).into_iter().map(|seen| seen.header("authorization")[7..].to_owned());
    for token in bearers.chain(assertions) {
        assert_eq!(endpoint.secrets.redact(&token), "[redacted]");
    }
}

#[test]
fn an_outage_of_the_token_service_is_ridden_out_but_a_refusal_after_expiry_ends_the_run() {
    let cloud = Cloud::start();
    cloud.state().lifetime = Duration::ZERO;
    let endpoint = Job::on(&cloud, &format!("{FOUNDRY} {ENTRA} {GITHUB}")).endpoint("");
    endpoint.post(MESSAGES, "{}");
    cloud.state().refusal = Some(503);
    assert_eq!(status(&endpoint.post(MESSAGES, "{}")), "502");
    assert_eq!((cloud.seen("/token").len(), endpoint.emitted("failed").len()), (4, 0));

    cloud.state().refusal = Some(400);
    crate::support::wait_until("the run is ended", || status(&endpoint.post(MESSAGES, "{}")) == "503");
    let failure = &endpoint.emitted("failed")[0];
    assert!(failure["verdict"] == "agent_failed" && failure["reason"].to_string().contains("could not be renewed"));
    assert_eq!(cloud.seen(MESSAGES).len(), 1);
}

#[test]
fn a_key_that_the_provider_keeps_refusing_ends_the_run_with_its_words() {
    let cloud = Cloud::start();
    let endpoint = Job::on(&cloud, &format!("{BEDROCK} AWS_BEARER_TOKEN_BEDROCK=a-revoked-key")).endpoint("");
    crate::support::wait_until("the run is ended", || {
        thread::sleep(Duration::from_secs(1));
        status(&endpoint.post(&format!("/model/{MODEL}/invoke"), "{}")) == "503"
    });
    let failure = &endpoint.emitted("failed")[0];
    assert!(failure["verdict"] == "agent_failed" && failure["reason"].to_string().contains("have access to the model"));
}

#[test]
fn each_static_key_goes_where_the_bare_agent_puts_it() {
    let cloud = Cloud::start();
    let bearer = format!("Bearer {STATIC_KEY}");
    for (variables, expected) in [
        ("ANTHROPIC_BASE_URL=URL ANTHROPIC_API_KEY=KEY1 ANTHROPIC_AUTH_TOKEN=KEY1".into(), [&*bearer, STATIC_KEY]),
        (format!("{FOUNDRY} ANTHROPIC_FOUNDRY_API_KEY=KEY1 ANTHROPIC_API_KEY=for-another-host"), ["", STATIC_KEY]),
        (format!("{FOUNDRY} ANTHROPIC_FOUNDRY_AUTH_TOKEN=KEY1"), [&bearer, ""]),
        (format!("{FOUNDRY} CLAUDE_CODE_SKIP_FOUNDRY_AUTH=1 ANTHROPIC_AUTH_TOKEN=KEY1"), [&bearer, ""]),
        (format!("{FOUNDRY} CLAUDE_CODE_SKIP_FOUNDRY_AUTH=1"), ["", ""]),
    ] {
        Job::on(&cloud, &variables.replace("KEY1", STATIC_KEY)).endpoint("").post(MESSAGES, "{}");
        let seen = cloud.seen("").pop().unwrap();
        assert_eq!([seen.header("authorization"), seen.header("x-api-key")], expected, "{variables}");
    }
}

#[test]
fn files_and_secrets_that_earlier_steps_leave_sign_in_too() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(&path, text)).unwrap();
        path.display().to_string()
    };
    let cloud = Cloud::start();
    let token = write("token", &format!("{}\n", identity_token("any", 3600)));
    write(
        ".aws/config",
        "\u{feff}[default]\r\nregion=us-east-2\r\n[profile  ci] # ours\r\nregion = eu-north-1 ; near\r\n",
    );
    write(".aws/credentials", &format!("[ci]\nAWS_ACCESS_KEY_ID = AKIASTATIC\naws_secret_access_key = {STATIC_KEY}\n"));
    let mut federated = google_federation(&cloud);
    federated["credential_source"] = serde_json::json!({ "file": token });
    federated["service_account_impersonation_url"].take();
    let user = serde_json::json!({
        "type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": STATIC_KEY,
        "token_uri": format!("{}/token", cloud.url()),
    });
    write(".config/gcloud/application_default_credentials.json", &user.to_string());

    let mantle = "CLAUDE_CODE_USE_MANTLE=1 ANTHROPIC_BEDROCK_MANTLE_BASE_URL=URL";
    let predict = "/projects/acme/locations/us-east5/publishers/anthropic/models/claude:rawPredict";
    for (variables, path) in [
        (format!("{mantle} AWS_PROFILE=ci"), MESSAGES),
        (format!("{mantle} {ROLE} AWS_WEB_IDENTITY_TOKEN_FILE={token}"), MESSAGES),
        (format!("{FOUNDRY} {ENTRA} AZURE_FEDERATED_TOKEN_FILE={token}"), MESSAGES),
        (format!("{FOUNDRY} {ENTRA} AZURE_CLIENT_SECRET={STATIC_KEY}"), MESSAGES),
        (format!("{FEDERATION} ANTHROPIC_IDENTITY_TOKEN_FILE={token}"), MESSAGES),
        (format!("{VERTEX} GOOGLE_APPLICATION_CREDENTIALS={}", write("google.json", &federated.to_string())), predict),
        (VERTEX.to_owned(), predict),
    ] {
        let endpoint = Job::on(&cloud, &variables).with("HOME", folder.path().to_str().unwrap()).endpoint("");
        assert_eq!(status(&endpoint.post(path, "{}")), "200", "{variables}");
    }
    assert_eq!(cloud.verified_signatures(), ["eu-north-1/bedrock-mantle", "us-east-2/bedrock-mantle"]);
}
