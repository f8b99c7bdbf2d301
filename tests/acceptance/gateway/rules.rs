//! What an allowed host may be asked, as real clients ask it.

use super::site::{Site, answer};
use super::{Case, STATUS};

#[test]
fn a_read_only_host_takes_reads_and_a_refusal_says_why_and_how_to_allow_it() {
    let site = Site::plain();
    let ran = Case::new(&site, "allow: [registry.example.com]").sh("curl -sS https://registry.example.com/pkg?v=1
         curl -sS http://REGISTRY.example.com./plain
         curl -sS -X PUT -d x https://registry.example.com/pkg
         curl -sS https://other.example.com/");
    assert_eq!(site.lines(), ["GET registry.example.com/pkg?v=1", "GET registry.example.com/plain"]);
    assert_eq!(ran.refusals(), ["method PUT is not granted", "the host is not in network.allow"]);
    ran.assert_said(r#"{host: registry.example.com, methods: [PUT], paths: ["/pkg"]}"#);
}

#[test]
fn the_answer_to_head_has_no_body_whether_it_is_the_hosts_or_a_refusal() {
    let site = Site::plain();
    let ran = Case::new(&site, "allow: [{host: api.example.com, paths: [/ok]}]").sh(
        r"for version in 1.1 2; do for path in ok private; do
            curl -sS --head --http$version -o /dev/null https://api.example.com/$path \
                -w 'status=%{http_version} %{http_code} %{exitcode}\n'
        done; done
        curl -sS --head https://api.example.com/ok | grep -i 'content-length: 3'",
    );
    assert_eq!(ran.statuses(), ["1.1 200 0", "1.1 403 0", "2 200 0", "2 403 0"]);
    assert!(ran.stdout.contains("content-length: 3"));
}

#[test]
fn no_disguise_turns_a_read_into_a_write_or_leaves_the_granted_paths() {
    let site = Site::plain();
    let network = "allow: [{host: api.example.com, paths: ['/ok/**']}, other.example.com], deny: [bad.example.com]";
    let attempts = [
        ("-X GET -d data https://api.example.com/ok", "GET with a body"),
        ("--http1.1 -X GET -H 'Transfer-Encoding: chunked' -d data https://api.example.com/ok", "GET with a body"),
        ("-H 'X-HTTP-Method-Override: DELETE' https://api.example.com/ok", "method DELETE"),
        ("'https://api.example.com/ok?_method=put'", "method PUT"),
        ("--http1.1 -H 'Connection: Upgrade' -H 'Upgrade: websocket' https://api.example.com/ok", "upgrade"),
        ("--path-as-is https://api.example.com/ok/../private", "path is not granted"),
        ("--path-as-is https://api.example.com/ok/%2e%2e/private", "path is not granted"),
        ("https://api.example.com/ok/..%2fprivate", "ambiguous"),
        ("-H 'X-Original-URL: /private' https://api.example.com/ok", "another path"),
        ("https://api.example.com:8443/ok", "port 8443"),
        ("https://bad.example.com/", "network.deny"),
        ("-H 'Host: other.example.com' https://api.example.com/ok", "Host header"),
        ("-H 'Host: other.example.com' http://api.example.com/ok", "Host header"),
        ("--noproxy '*' -H 'Host: other.example.com' https://api.example.com/ok", "Host header"),
        ("--connect-to ::api.example.com: https://other.example.com/ok", "TLS name"),
    ];
    let script: String = attempts.iter().map(|(arguments, _)| format!("{STATUS} {arguments}\n")).collect();
    let ran = Case::new(&site, network).sh(&format!("{script}{STATUS} --path-as-is https://api.example.com/x/../ok/a"));
    assert_eq!(ran.statuses(), [vec!["403"; attempts.len()], vec!["200"]].concat());
    assert_eq!(site.lines(), ["GET api.example.com/ok/a"]);
    assert_eq!(ran.refusals().len(), attempts.len());
    for ((arguments, expected), reason) in attempts.iter().zip(ran.refusals()) {
        assert!(reason.contains(expected), "{arguments}: {reason}");
    }
}

#[test]
fn the_runners_loopback_is_out_of_reach_even_when_a_rule_names_it() {
    let site = Site::plain();
    let port = site.address.port();
    let script =
        ["localhost", "127.0.0.1", "0x7f.1"].map(|host| format!("{STATUS} --noproxy '' http://{host}:{port}/"));
    let ran = Case::new(&site, &format!("allow: ['localhost:{port}', '127.0.0.1:{port}']")).sh(&script.join("\n"));
    assert_eq!(ran.statuses(), ["403"; 3]);
    assert!(site.seen().is_empty());
}

#[test]
fn a_redirect_goes_back_to_the_client_and_is_judged_anew() {
    let site = Site::new(|_| answer(302, &[("location", "https://other.example.com/")], ""));
    let ran = Case::new(&site, "allow: [a.example.com]").sh(&format!("{STATUS} -L https://a.example.com/"));
    assert_eq!((ran.statuses(), site.lines()), (vec!["403"], vec!["GET a.example.com/".to_owned()]));
}

#[test]
fn a_tunnel_shows_the_hosts_own_certificate_and_only_to_a_hello_with_its_name() {
    let site = Site::plain();
    let ran = Case::new(&site, "allow: [{host: 'pinned.example.com:8443', tunnel: true}]").sh(&format!(
        "{STATUS} --cacert site.pem -X PUT https://pinned.example.com:8443/proxied
         {STATUS} --noproxy '*' -X PUT https://pinned.example.com:8443/direct
         {STATUS} --connect-to ::pinned.example.com: https://fronted.example.com:8443/"
    ));
    assert_eq!(ran.statuses(), ["200", "200", "403"]);
    assert_eq!(site.lines(), ["PUT pinned.example.com/proxied", "PUT pinned.example.com/direct"]);
    assert_eq!(ran.events("request").iter().filter(|request| request["route"] == "tunnel").count(), 2);
}

#[test]
fn an_attempt_that_never_becomes_a_request_is_still_refused_and_listed() {
    let site = Site::plain();
    let ran = Case::new(&site, "allow: [a.example.com]").sh("curl -s --cacert site.pem https://pinning.example.com/
         curl -s --cacert site.pem https://a.example.com/
         echo SSH-2.0-test | socat -t 30 - PROXY:127.0.0.1:a.example.com:443,proxyport=3128");
    let mut refusals = ran.refusals();
    refusals.sort();
    assert!(
        refusals[0].contains("not a valid HTTP request") && refusals[1].contains("not in network.allow"),
        "{refusals:?}"
    );
    ran.assert_said("A client gave up TLS with a.example.com");
    assert!(site.seen().is_empty());
}

#[test]
fn an_ignored_host_is_refused_but_never_counted_and_on_blocked_fail_stops_at_the_first_other() {
    let site = Site::plain();
    let case = || Case::new(&site, "ignore: [telemetry.example.com], on_blocked: fail");
    let ran =
        case().sh(&format!("{STATUS} -d x https://telemetry.example.com/; getent hosts telemetry.example.com; true"));
    assert_eq!((ran.code, ran.statuses()), (0, vec!["403"]));
    assert_eq!(case().sh("curl -s https://other.example.com/").code, 4);
    assert_eq!(case().sh("getent hosts other.example.com; true").code, 4);
    assert!(site.seen().is_empty());
}

#[test]
fn three_builds_that_send_the_same_telemetry_are_one_denial_or_none() {
    let site = Site::plain();
    let builds = ["curl -s -d event https://telemetry.example.com/; echo built"; 3];
    for (network, denials) in [("", 1), ("ignore: [telemetry.example.com]", 0)] {
        let ran = Case::new(&site, network).claude(&builds);
        assert_eq!((ran.code, ran.refusals().len(), ran.denials()), (0, 3, denials));
    }
}

#[test]
fn no_rule_or_tunnel_reaches_the_models_host_while_the_model_endpoint_is_open() {
    let command = format!("{STATUS} https://api.anthropic.com/v1/files");
    for network in ["allow: [api.anthropic.com]", "allow: [{host: api.anthropic.com, tunnel: true}]"] {
        let site = Site::plain();
        let ran = Case::new(&site, network).claude(&[&command]);
        assert_eq!(ran.refusals(), ["the model's host is reached only through the model endpoint"]);
        assert!(site.seen().is_empty());
        let closed = format!("{STATUS} -d {{}} http://127.0.0.1:3129/v1/messages");
        assert_eq!(Case::new(&site, network).sh(&format!("{command}; {closed}")).statuses(), ["200", "403"]);
    }
}
