//! The one POST that a read-only rule grants.

use std::process::Command;

use super::registries::git;
use super::site::Site;
use super::{Case, STATUS, TOKEN};

const READ_ONLY: &str = "{host: git.example.com, credential: GIT_TOKEN}";
const AS_GIT: &str = "-H 'Content-Type: application/x-git-upload-pack-request'";

/// So many branches that git compresses its request, or outgrows its smallest buffer and sends it in chunks.
const MAKE_REPOSITORY: &str = r"git init -q --bare -b b1 private.git && cd private.git
    git config uploadpack.allowFilter true
    for n in $(seq 1500); do
        printf 'commit refs/heads/b%s\ncommitter t <t@example.com> %s +0000\ndata 0\n\n' $n $n
    done | git fast-import --quiet";

#[test]
fn a_post_to_the_path_of_a_git_fetch_is_refused_unless_it_is_one() {
    let site = Site::plain();
    let url = "https://git.example.com/files/git-upload-pack";
    let attempts = [
        format!("--json '{{\"delete\": true}}' {url}"),
        format!("-d 0000 {url}"),
        format!("{AS_GIT} -H 'Content-Type: application/json' -d 0000 {url}"),
        format!("{AS_GIT} -d 0000 {url}?delete=1"),
        format!("{AS_GIT} -X POST {url}"),
        format!("{AS_GIT} -d '{{}}' {url}"),
        format!("{AS_GIT} -d '0000{{}}' {url}"),
        format!("{AS_GIT} -d '0009hello0000' {url}"),
        format!("{AS_GIT} --http1.1 -H 'Transfer-Encoding: chunked' --data-binary @$HOME/long {url}"),
        format!("{AS_GIT} -H 'Content-Encoding: gzip' --data-binary @$HOME/long.gz {url}"),
    ];
    let script = attempts.each_ref().map(|attempt| format!("{STATUS} --oauth2-bearer $GIT_TOKEN {attempt}"));
    let long = "(seq -f '0032want %040g' 20000; echo 0000 and more) > $HOME/long; gzip -k $HOME/long";
    let case = Case::new(&site, &format!("allow: [{READ_ONLY}]")).env("GIT_TOKEN", TOKEN);
    let ran = case.sh(&format!("{long}\n{}", script.join("\n")));
    assert_eq!((ran.statuses(), site.lines()), (vec!["403"; attempts.len()], vec![]));
    assert!(ran.refusals().iter().all(|reason| reason.contains("this is no git fetch")), "{:?}", ran.refusals());
    ran.assert_said("methods: [POST]");
}

#[test]
fn a_rule_that_grants_post_takes_any_body_at_that_path() {
    let site = Site::plain();
    let case = Case::new(&site, "allow: [git.example.com, {host: git.example.com, methods: [POST]}]");
    assert_eq!(case.sh(&format!("{STATUS} --json {{}} https://git.example.com/git-upload-pack")).statuses(), ["200"]);
}

#[test]
fn real_git_clones_and_fetches_in_every_protocol_version_gzipped_and_chunked() {
    let folder = tempfile::tempdir().unwrap();
    let mut make = Command::new("sh");
    make.args(["-ec", MAKE_REPOSITORY]).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&folder);
    assert!(make.status().unwrap().success());
    let site = Site::new(move |seen| git(folder.path(), seen));
    let ran = Case::new(&site, &format!("allow: [{READ_ONLY}]")).env("GIT_TOKEN", TOKEN).sh("set -e
        url=https://git.example.com/private.git
        for version in 0 1 2; do
            cd $(mktemp -d); g() { git -c protocol.version=$version \"$@\"; }
            g clone -q --bare $url gzipped
            g -c http.postBuffer=65536 -c http.version=HTTP/1.1 clone -q --bare $url chunked
            g clone -q --depth 1 --filter=blob:none $url shallow
            g -C shallow fetch -q --deepen 1 origin b2
            g -C shallow fetch -q --shallow-since=1970-01-01T00:00:02Z origin b300
            g clone -q --single-branch $url one && g -C one fetch -q origin b7
        done");
    assert_eq!((ran.code, ran.refusals()), (0, vec![]));
    let seen = site.seen();
    assert!(seen.iter().any(|seen| seen.header("content-encoding") == "gzip"));
    // git leaves so large a request uncompressed only when it sends it in chunks.
    assert!(seen.iter().any(|seen| seen.body.len() > 65_536 && seen.header("content-encoding").is_empty()));
}
