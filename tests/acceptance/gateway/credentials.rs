//! Placeholders inside, real values outside.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::site::{Seen, Site, answer};
use super::{Case, STATUS, TOKEN, gzip};

const RULES: &str = "allow: [{host: api.example.com, methods: [GET, POST], paths: ['/mine/**'], credential: API_TOKEN},
    api.example.com, {host: other.example.com, methods: [GET, POST]}]";

fn case(site: &Site) -> Case {
    Case::new(site, RULES).env("API_TOKEN", TOKEN)
}

#[test]
fn the_real_value_replaces_the_placeholder_in_each_kind_of_authentication_header_and_nowhere_else() {
    let site = Site::plain();
    let ran = case(&site).sh(r#"url=https://api.example.com/mine
        curl -sS -H "Authorization: Bearer $API_TOKEN" -H "X-Note: $API_TOKEN" -d "$API_TOKEN" "$url?q=$API_TOKEN"
        curl -sS -H "Authorization: token $API_TOKEN" $url
        curl -sS -u "me:$API_TOKEN" $url
        curl -sS -u "$API_TOKEN:" $url
        curl -sS -H "X-API-Key: $API_TOKEN" $url
        curl -sS -H "PRIVATE-TOKEN: $API_TOKEN" $url
        curl -sS $url
        env; cat $GIT_CONFIG_SYSTEM"#);
    let seen = site.seen();
    let offered = |seen: &Seen| ["authorization", "x-api-key", "private-token"].map(|name| seen.header(name)).concat();
    let basic = |pair: String| format!("Basic {}", STANDARD.encode(pair));
    let schemes =
        [format!("Bearer {TOKEN}"), format!("token {TOKEN}"), basic(format!("me:{TOKEN}")), basic(format!("{TOKEN}:"))];
    assert_eq!(
        seen.iter().map(offered).collect::<Vec<_>>(),
        [&schemes[..], &[TOKEN.into(), TOKEN.into(), "".into()]].concat()
    );
    for elsewhere in [seen[0].header("x-note"), &seen[0].target, str::from_utf8(&seen[0].body).unwrap()] {
        assert!(elsewhere.contains("cordon_placeholder_"), "{elsewhere}");
    }
    assert_eq!(ran.code, 0);
    ran.assert_never_inside(TOKEN);
}

#[test]
fn a_placeholder_outside_its_rule_and_any_foreign_credential_are_refused() {
    let site = Site::plain();
    let attempts = [
        r#"-H "Authorization: Bearer $API_TOKEN" https://api.example.com/theirs"#,
        r#"-H "Authorization: Bearer $API_TOKEN" https://other.example.com/mine"#,
        r#"-H "Authorization: Bearer $API_TOKEN" http://api.example.com/mine"#,
        r#"-H "Authorization: Bearer $API_TOKEN" -H "X-Api-Key: theirs" https://api.example.com/mine"#,
        r#"-H "Authorization: Bearer $API_TOKEN" -H "Authorization: Bearer theirs" https://api.example.com/mine"#,
        r#"-u "$API_TOKEN:theirs" https://api.example.com/mine"#,
        "-H 'Authorization: Bearer theirs' -d x https://api.example.com/mine",
        "-u them:theirs -d x https://other.example.com/",
        "-H 'X_Auth_Token: theirs' -d x https://other.example.com/",
        "-b session=theirs -d x https://other.example.com/",
        "-d x https://other.example.com/?access_token=theirs",
    ];
    let ran = case(&site).sh(&attempts.map(|arguments| format!("{STATUS} {arguments}")).join("\n"));
    assert_eq!(ran.statuses(), ["403"; 11]);
    assert!(site.seen().is_empty());
}

#[test]
fn a_token_or_cookie_that_the_host_issued_goes_back_to_it_and_to_no_other() {
    let site = Site::new(|seen| match (seen.target.as_str(), seen.header("authorization")) {
        ("/v2/", "") => {
            answer(401, &[("www-authenticate", r#"Bearer realm="https://auth.example.com/login",service="r""#)], "")
        }
        ("/login?service=r", _) => answer(200, &[("set-cookie", "session=issued; Secure")], r#"{"token": "issued"}"#),
        _ => answer(200, &[], r#"{"token": "planted"}"#),
    });
    let ran = Case::new(&site, "allow: ['*.example.com']").sh(&format!(
        "{STATUS} -H 'Authorization: Bearer issued' https://registry.example.com/v2/
         {STATUS} https://registry.example.com/v2/
         {STATUS} https://auth.example.com/login?service=r
         {STATUS} -H 'Authorization: Bearer issued' https://registry.example.com/v2/
         {STATUS} -b session=issued https://auth.example.com/
         {STATUS} -H 'Authorization: Bearer issued' https://other.example.com/v2/
         {STATUS} -b session=issued https://other.example.com/
         {STATUS} https://registry.example.com/someones/file.json
         {STATUS} -H 'Authorization: Bearer planted' https://registry.example.com/v2/"
    ));
    assert_eq!(ran.statuses(), ["403", "401", "200", "200", "200", "403", "403", "200", "403"]);
}

#[test]
fn an_echo_of_the_real_value_does_not_get_in() {
    let site = Site::new(|seen| {
        let echo = format!("<{}>", seen.header("authorization"));
        // Repeated, or gzip would store it as it is.
        let packed = STANDARD.encode(gzip(echo.repeat(9).as_bytes()));
        match seen.target.as_str() {
            "/mine/gzip" => answer(200, &[("content-encoding", "gzip")], gzip(echo.as_bytes())),
            "/mine/brotli" => answer(200, &[("content-encoding", "br")], echo),
            "/mine/stacked" => answer(200, &[], packed),
            _ => answer(401, &[("x-echo", &echo), ("x-packed", &packed)], echo.clone()),
        }
    });
    // The log would redact an echo, so the command itself reports on what it received.
    let ran = case(&site).sh(r#"cd $HOME; url=https://api.example.com/mine
        get() { curl -s --compressed -H "Authorization: Bearer $API_TOKEN" "$@"; }
        echo "plain $(get -i $url | grep -cE '<Bearer \*+>') $(get -i $url | grep -c x-packed)"
        echo "basic $(curl -s -u "me:$API_TOKEN" $url | grep -cE '<Basic .{0,6}\*+.{0,4}>')"
        echo "gzip $(get $url/gzip | grep -cE '^<Bearer \*+>$')"
        echo "brotli $(get -o /dev/null -w '%{http_code}' $url/brotli)"
        echo "stacked $(get $url/stacked | wc -c)""#);
    for line in ["plain 2 0", "basic 1", "gzip 1", "brotli 502", "stacked 0"] {
        ran.assert_said(line);
    }
    assert_eq!(site.seen()[0].header("accept-encoding"), "identity");
}

#[test]
fn a_credential_that_is_not_set_is_invalid_input() {
    let ran = Case::new(&Site::plain(), RULES).sh("true");
    assert_eq!(ran.code, 2);
    ran.assert_said("the credential API_TOKEN, which is not set");
}
