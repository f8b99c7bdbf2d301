//! The runner's side: its CAs, its proxy, its services, and hosts that fail.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;

use http::Version;
use serde_json::json;

use super::site::{BEHIND_THE_PROXY, Site};
use super::{Case, STATUS};
use crate::support::{Call, no_match, out_of_reach};

const PASSWORD: &str = "p@ss/word-0123";
/// `ci:` and the password.
const PROXY_AUTHORIZATION: &str = "Basic Y2k6cEBzcy93b3JkLTAxMjM=";

/// A corporate proxy that wants a password, leads every CONNECT to `site`, and quotes any other request.
fn parent_proxy(site: SocketAddr) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let serve = move |mut client: TcpStream| -> std::io::Result<()> {
        let lines = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n");
        if !head.contains(PROXY_AUTHORIZATION) {
            return client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n");
        }
        if !head.starts_with(&format!("CONNECT {BEHIND_THE_PROXY}:443 ")) {
            return write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{head}");
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let upstream = TcpStream::connect(site)?;
        let pipe = |mut from: &TcpStream, mut to: &TcpStream| {
            copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
        };
        thread::scope(|scope| {
            scope.spawn(|| pipe(&client, &upstream));
            pipe(&upstream, &client)
        })
    };
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || serve(client)))));
    address
}

fn behind_proxy(site: &Site, rule: &str, password: &str) -> Case {
    let url = format!("http://ci:{}@{}", password.replace('@', "%40").replace('/', "%2F"), parent_proxy(site.address));
    Case::new(site, &format!("allow: [{rule}]")).env("HTTPS_PROXY", &url).env("http_proxy", &url)
}

#[test]
fn requests_and_tunnels_go_through_the_parent_proxy_and_its_password_stays_outside() {
    let site = Site::plain();
    for rule in [BEHIND_THE_PROXY.to_owned(), format!("{{host: {BEHIND_THE_PROXY}, tunnel: true}}")] {
        let ran = behind_proxy(&site, &rule, PASSWORD).sh(&format!(
            "{STATUS} https://{BEHIND_THE_PROXY}/; env; echo; curl -sS http://{BEHIND_THE_PROXY}/plain | tr '*' '#'"
        ));
        assert_eq!(ran.statuses(), ["200"]);
        ran.assert_said(&format!("GET http://{BEHIND_THE_PROXY}/plain HTTP/1.1"));
        ran.assert_said("proxy-authorization: Basic ####");
        ran.assert_never_inside("word-0123");
    }
    assert_eq!(site.seen().iter().map(|seen| seen.header("proxy-authorization")).collect::<Vec<_>>(), ["", ""]);
}

#[test]
fn a_parent_proxy_that_rejects_the_password_is_a_502_that_names_it() {
    let site = Site::plain();
    let script = format!("curl -s https://{BEHIND_THE_PROXY}/ http://{BEHIND_THE_PROXY}/");
    let ran = behind_proxy(&site, BEHIND_THE_PROXY, "wrong-password").sh(&script);
    let failures = ran.events("upstream_failed");
    assert_eq!((failures.len(), ran.denials()), (2, 0));
    assert!(failures.iter().all(|failure| failure["cause"].to_string().contains("407")), "{failures:?}");
}

#[test]
fn a_host_with_an_untrusted_certificate_gets_no_request_and_is_no_denial() {
    for site in [Site::plain(), Site::self_signed()] {
        let script = format!("{STATUS} https://a.example.com/; {STATUS} https://not.covered.example.com/");
        let case = || Case::new(&site, "allow: ['*.example.com']");
        let ran = case().file("site.pem", &Site::self_signed().ca_pem).sh(&script);
        assert_eq!((ran.statuses(), ran.denials(), site.seen().len()), (vec!["502", "502"], 0, 0));
        ran.assert_said("network.ca_certs");
        assert_eq!(case().sh(&script).statuses(), ["200", "502"]);
    }
}

#[test]
fn a_bundle_behind_a_link_in_ssl_cert_file_is_trusted_and_no_key_near_it_gets_in() {
    let site = Site::plain();
    let (folder, key) = (tempfile::tempdir().unwrap(), rcgen::KeyPair::generate().unwrap().serialize_pem());
    std::fs::write(folder.path().join("bundle.pem"), format!("{key}{}", site.ca_pem)).unwrap();
    std::fs::write(folder.path().join("server.key"), &key).unwrap();
    let link = folder.path().join("link.crt");
    std::os::unix::fs::symlink("bundle.pem", &link).unwrap();
    let ran = Case::new(&site, "allow: [a.example.com, {host: b.example.com, tunnel: true}]")
        .file("site.pem", &Site::plain().ca_pem)
        .env("SSL_CERT_FILE", link.to_str().unwrap())
        .sh(&format!(
            "{STATUS} https://a.example.com/; {STATUS} https://b.example.com/; {}; {}",
            no_match("'PRIVATE KEY' \"$SSL_CERT_FILE\""),
            out_of_reach(folder.path().join("server.key").display())
        ));
    assert_eq!((ran.code, ran.statuses()), (0, vec!["200", "200"]));
}

#[test]
fn a_tool_that_reads_no_variable_trusts_the_gateway_through_the_systems_bundle() {
    let site = Site::plain();
    let ran =
        Case::new(&site, "allow: [a.example.com]").sh(&format!("env -i /usr/bin/{STATUS} https://a.example.com/"));
    assert_eq!(ran.statuses(), ["200"]);
}

#[test]
fn each_client_gets_the_http_version_that_it_speaks_and_none_of_many_at_once_is_lost() {
    let site = Site::plain();
    let many = "-Z --parallel-immediate --parallel-max 64 'https://a.example.com/[1-200]'";
    let ran = Case::new(&site, "allow: [a.example.com]")
        .sh(&format!("echo got $(curl -s --http1.1 {many} | grep -c ok) $(curl -s --http2 {many} | grep -c ok)"));
    ran.assert_said("got 200 200");
    let versions: Vec<Version> = site.seen().iter().map(|seen| seen.version).collect();
    assert_eq!(versions, [[Version::HTTP_11; 200], [Version::HTTP_2; 200]].concat());
}

#[test]
fn only_the_named_service_is_reachable_and_the_agents_own_server_is_no_denial() {
    let (named, other) = (Site::plain(), Site::plain());
    let (open, closed) = (named.address.port(), other.address.port());
    // It serves one request, since a run waits for what the agent has left in the background.
    let serve = "from http.server import *; HTTPServer(('', 8000), SimpleHTTPRequestHandler).handle_request()";
    let server = json!({ "command": format!("python3 -c \"{serve}\""), "run_in_background": true });
    let calls = [
        Call::bash(&format!("curl -sS -X PUT http://localhost:{open}/by-port http://db.example.com:6379/by-name")),
        Call::bash(&format!("curl -sS http://localhost:{closed}/; echo unnamed=$?")),
        Call::new("Bash", server),
        Call::bash("until curl -so /dev/null -w 'own=%{http_code} ' http://localhost:8000/; do sleep 0.1; done"),
    ];
    let case = Case::new(&named, &format!("services: [{open}, 'db.example.com:6379']"));
    let ran = case.run(|runner| runner.claude(calls.map(Into::into).into()));
    assert_eq!(named.lines(), [format!("PUT localhost:{open}/by-port"), "PUT db.example.com:6379/by-name".to_owned()]);
    ran.assert_said("unnamed=7");
    ran.assert_said("own=200");
    assert_eq!((ran.code, ran.denials(), other.seen().len()), (0, 0, 0));
}
