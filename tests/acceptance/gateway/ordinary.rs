//! Ordinary work against read-only hosts: Git LFS, submodules, rewritten URLs, and installs that ask for an audit.

use std::path::Path;

use serde_json::{Value, json};

use super::registries::{git, registries};
use super::site::{Answer, Seen, Site, answer};
use super::{Case, Ran, STATUS, TOKEN};
use crate::support::{cached, no_match};

const BATCH: &str = "https://git.example.com/app.git/info/lfs/objects/batch";
const AS_LFS: &str = "-H 'Content-Type: application/vnd.git-lfs+json'";

impl Case {
    /// Runs outside the jail, as an earlier step would.
    fn after(self, script: &str) -> Self {
        let identity = "git config --global user.name Test; git config --global user.email test@example.com";
        let output = self.runner.command("bash").args(["-ec", &format!("{identity}\n{script}")]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        self
    }
}

/// Runs the script as a plain command and from Claude Code's Bash. It must pass with no denial.
fn both_ways(case: impl Fn() -> Case, script: &str, check: impl Fn(&Ran)) {
    let command = format!("bash -ec {}", shlex::try_quote(script).unwrap());
    let (plain, claude) = (case().sh(&command), case().claude(&[&command]));
    assert_eq!(claude.tool_outputs().len(), 1);
    for ran in [plain, claude] {
        assert_eq!((ran.code, ran.denials()), (0, 0));
        ran.assert_never_inside(TOKEN);
        check(&ran);
    }
}

/// Each object is one digit, repeated as often as the digit says. Each is offered in the way of another server.
fn lfs_server(seen: &Seen) -> Answer {
    if let Some(size) = seen.target.strip_prefix("/store/").map(|rest| &rest[..1]) {
        let is_allowed = match size {
            "1" => seen.header("authorization") == "RemoteAuth issued-by-the-server",
            "2" => seen.target.ends_with("?access_token=issued-by-the-server"),
            _ => seen.header("authorization").starts_with("Basic eC1hY2Nlc3MtdG9rZW46cmVhbC10b2tlbi"),
        };
        return answer(if is_allowed { 200 } else { 403 }, &[], size.repeat(size.parse().unwrap()));
    }
    if seen.header("authorization").is_empty() {
        return answer(401, &[("lfs-authenticate", "Basic realm=\"git\"")], "");
    }
    let mut batch: Value = serde_json::from_slice(&seen.body).unwrap();
    for object in batch["objects"].as_array_mut().unwrap() {
        let (url, header) = match object["size"].as_u64().unwrap() {
            1 => ("cdn.example.com/store/1", json!({ "Authorization": "RemoteAuth issued-by-the-server" })),
            2 => ("cdn.example.com/store/2?access_token=issued-by-the-server", json!({})),
            _ => ("git.example.com/store/3", json!({ "Authorization": seen.header("authorization") })),
        };
        object["authenticated"] = true.into();
        object["actions"] = json!({ "download": { "href": format!("https://{url}"), "header": header } });
    }
    let objects = json!({ "objects": batch["objects"] });
    answer(200, &[("content-type", "application/vnd.git-lfs+json")], objects.to_string())
}

fn lfs_case(site: &Site, cdn: &str) -> Case {
    Case::new(site, &format!("allow: [{{host: git.example.com, credential: GIT_TOKEN}}, {cdn}]"))
        .env("GIT_TOKEN", TOKEN)
}

#[test]
fn git_lfs_pull_works_from_a_read_only_host_and_changes_nothing() {
    let site = Site::new(lfs_server);
    let case = || {
        lfs_case(&site, "cdn.example.com").after(
            "git lfs install --skip-repo; git lfs track '*.bin'; printf 1 > 1.bin; printf 22 > 2.bin; printf 333 > 3.bin
            git add .; git commit -qm large; git remote add origin https://git.example.com/app.git
            rm -r *.bin .git/lfs; GIT_LFS_SKIP_SMUDGE=1 git checkout -q .; rm -rf .git/lfs",
        )
    };
    both_ways(case, "git lfs pull; test $(cat *.bin) = 122333; git diff --exit-code", |ran| {
        assert_eq!((ran.refusals(), ran.list("/changes/files")), (vec![], &[][..]));
        assert!(ran.runner.read("3.bin").unwrap().starts_with("version "));
    });
}

#[test]
fn only_a_real_download_batch_is_a_read() {
    let site = Site::plain();
    let object = format!(r#"{{"oid": "{}", "size": 1}}"#, "a".repeat(64));
    let batch = |rest: &str| format!(r#"-d '{{"operation": "download", "objects": [{object}]{rest}}}'"#);
    let attempts = [
        format!("{AS_LFS} {} {BATCH}", batch("").replace("download", "upload")),
        format!("{AS_LFS} {} {BATCH}", batch(r#", "operation": "upload""#)),
        format!("{AS_LFS} {} {BATCH}", batch(r#", "Operation": "upload""#)),
        format!("{AS_LFS} {} {BATCH}", batch(r#", "ref": {"name": "any text at all"}"#)),
        format!("{AS_LFS} {} {BATCH}", batch("}{")),
        format!("{AS_LFS} {} {BATCH}", batch("").replace("aaaa", "text")),
        format!(r#"{AS_LFS} -d '["download", [], null, null, null]' {BATCH}"#),
        format!("{AS_LFS} {} {BATCH}?operation=upload", batch("")),
        format!("{AS_LFS} -X PUT {} {BATCH}", batch("")),
        format!("{AS_LFS} {} {}", batch(""), BATCH.replace("objects/batch", "locks")),
        format!("-H 'Content-Type: application/json' {} {BATCH}", batch("")),
        format!("{AS_LFS} {} {BATCH}", batch("")),
    ];
    let ran = lfs_case(&site, "cdn.example.com").sh(&attempts.map(|attempt| format!("{STATUS} {attempt}")).join("\n"));
    assert_eq!((ran.statuses(), site.lines().len()), ([vec!["403"; 11], vec!["200"]].concat(), 1));
    ran.assert_said("this is no Git LFS download");
}

#[test]
fn a_token_from_a_batch_is_good_for_its_own_download_alone() {
    let site = Site::new(lfs_server);
    let batch = json!({ "operation": "download", "objects": [{ "oid": "a".repeat(64), "size": 1 }] });
    let with_token =
        format!("{STATUS} -H 'Authorization: RemoteAuth issued-by-the-server' https://cdn.example.com/store/1");
    let ran = lfs_case(&site, "{host: cdn.example.com, methods: [GET, PUT]}").sh(&format!(
        "{with_token}; {STATUS} --oauth2-bearer $GIT_TOKEN {AS_LFS} -d '{batch}' {BATCH}
        {with_token}; {with_token}/other; {with_token} -X PUT -d data"
    ));
    assert_eq!(ran.statuses(), ["403", "200", "200", "403", "403"]);
}

/// A git host whose `private.git` has a file that is protected.
fn git_host(folder: &Path) -> Site {
    let make = "git init -q -b main work; cd work; touch lib.c CLAUDE.md; git add .
        git -c user.name=t -c user.email=t@example.com commit -qm first; git clone -q --bare . ../private.git";
    let mut shell = std::process::Command::new("sh");
    assert!(
        shell.args(["-ec", make]).env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(folder).status().unwrap().success()
    );
    let folder = folder.to_owned();
    Site::new(move |seen| git(&folder, seen))
}

#[test]
fn rewritten_urls_work_without_their_credentials_and_a_fetched_submodule_is_no_change() {
    let folder = tempfile::tempdir().unwrap();
    let site = git_host(folder.path());
    let case = || {
        let rewritten = format!("url.https://ci:{TOKEN}@git.example.com/.insteadOf");
        let case = Case::new(&site, "allow: [{host: git.example.com, credential: GIT_TOKEN}]").env("GIT_TOKEN", TOKEN);
        let case = case.after(&format!(
            "git config --global {rewritten} git@git.example.com:; git config {rewritten} local:
            git config --global url.ssh://git@other.example.com/.pushInsteadOf other:
            git config --global 'url.https://ci:slash/ed-password@a.example.com/.insteadOf' a:
            git config --global 'url.https://b.example.com/?token=in-a-query&.insteadOf' b:
            git config -f .gitmodules submodule.lib.path lib; git config -f .gitmodules submodule.lib.url git@git.example.com:private.git
            mkdir lib; git update-index --add --cacheinfo 160000,$(git -C {}/work rev-parse HEAD),lib; git add .gitmodules; git commit -qm lib",
            folder.path().display()
        ));
        case.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", &rewritten).env("GIT_CONFIG_VALUE_0", "job:")
    };
    let script = format!(
        "git submodule -q update --init; test -f lib/lib.c; git ls-remote local:private.git; echo more >> README.md
        git -C $HOME ls-remote job:private.git; git config --list > $HOME/all; grep -q ssh://git@other $HOME/all; {}",
        no_match("-e ci: -e password@ -e in-a-query $HOME/all")
    );
    both_ways(case, &script, |ran| {
        assert_eq!(ran.list("/changes/files"), ["README.md"]);
        assert_eq!(std::fs::read_dir(ran.runner.checkout().join("lib")).unwrap().count(), 0);
    });
}

fn node_case(site: &Site, rules: &str) -> Case {
    let mut case = Case::new(site, &format!("on_blocked: fail, allow: [{rules}]"))
        .file(".gitignore", "node_modules\n*lock*\n")
        .file("package.json", r#"{"dependencies": {"@acme/tiny": "1"}}"#)
        .file(".npmrc", "registry=https://npm.example.com/\nupdate-notifier=false\nfetch-retries=0\n")
        .file(
            ".yarnrc.yml",
            "npmRegistryServer: https://npm.example.com\nenableTelemetry: false\nnodeLinker: node-modules\n",
        );
    for tool in ["pnpm", "yarn-berry"] {
        case.runner.prepend_path(&cached(&format!("{tool}/node_modules/.bin")));
    }
    case
}

#[test]
fn an_audit_is_neither_sent_to_a_read_only_registry_nor_a_denial() {
    let site = registries();
    let script = "npm install; test -d node_modules/@acme/tiny; rm -r node_modules
        pnpm install; pnpm audit > $HOME/audit 2>&1 || grep 'package audit' $HOME/audit; rm -r node_modules
        touch yarn.lock; yarn install; yarn npm audit > $HOME/audit 2>&1 || grep 403 $HOME/audit";
    both_ways(
        || node_case(&site, "npm.example.com"),
        script,
        |ran| {
            assert!(ran.refusals().len() >= 3 && ran.refusals().iter().all(|reason| reason.contains("package audit")));
        },
    );
    assert!(site.seen().iter().all(|seen| seen.method == "GET"));
}

#[test]
fn an_audit_can_be_granted_and_any_other_post_to_a_registry_is_a_denial() {
    let site = Site::plain();
    let posts = ["npm.example.com/-/npm/v1/security/audits", "granted.example.com/-/npm/v1/security/audits"]
        .into_iter()
        .chain(["npm.example.com/-/npm/v1/tokens", "other.example.com/-/npm/v1/security/audits"]);
    let case = Case::new(&site, "allow: [npm.example.com, {host: granted.example.com, methods: [POST]}]");
    let ran = case.sh(&posts.map(|url| format!("{STATUS} --json {{}} https://{url}\n")).collect::<String>());
    assert_eq!((ran.statuses(), ran.denials(), site.lines().len()), (vec!["403", "200", "403", "403"], 2, 1));
}
