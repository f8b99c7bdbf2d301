//! One site that is a git server and an npm, PyPI, Go, cargo and Maven registry, each with one small package.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use serde_json::json;

use super::site::{Answer, Seen, Site, answer};
use super::{TOKEN, gzip};

const MAKE_FIXTURES: &str = r"
    git init -q -b main work && git -C work -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first
    git clone -q --bare work public.git && git clone -q --bare work private.git
    mkdir tiny-1.0.dist-info && echo 'NAME = 1' > tiny.py && cd tiny-1.0.dist-info && touch RECORD
    printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > WHEEL
    cd .. && python3 -m zipfile -c tiny.whl tiny.py tiny-1.0.dist-info
    module=example.com/tiny@v1.0.0 && mkdir -p $module && echo 'package tiny' > $module/tiny.go
    python3 -c 'import sys, zipfile; zipfile.ZipFile(sys.argv[1], sys.argv[2]).write(sys.argv[3])' tiny.zip w $module/tiny.go";

const PARENT_POM: &str = "<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId>
    <artifactId>parent</artifactId><version>1</version><packaging>pom</packaging></project>";

pub fn registries() -> Site {
    let folder = tempfile::tempdir().unwrap();
    let made = Command::new("sh")
        .args(["-ec", MAKE_FIXTURES])
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .current_dir(&folder)
        .status();
    assert!(made.unwrap().success());
    let files = files(folder.path());
    Site::new(move |seen| match files.get(&format!("{}{}", seen.host, seen.target).to_lowercase()) {
        _ if seen.host == "git.example.com" => git(folder.path(), seen),
        _ if seen.host == "www.example.com" => answer(200, &[], "hello\n"),
        Some(file) => answer(200, &[("content-type", "text/html")], file.clone()),
        None => answer(404, &[], ""),
    })
}

fn files(fixtures: &Path) -> HashMap<String, Vec<u8>> {
    let made = |name| std::fs::read(fixtures.join(name)).unwrap();
    let tarball = "npm.example.com/@acme/tiny/-/tiny-1.0.0.tgz";
    let mut package = json!({ "name": "@acme/tiny", "version": "1.0.0" });
    let packed = archive(&[("package/package.json", &package.to_string())]);
    package["dist"] = json!({ "tarball": format!("https://{tarball}"), "shasum": hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, &packed)) });
    let packument =
        json!({ "name": "@acme/tiny", "dist-tags": { "latest": "1.0.0" }, "versions": { "1.0.0": package } });
    let manifest = "[package]\nname = \"tiny\"\nversion = \"1.0.0\"\n";
    let krate = archive(&[("tiny-1.0.0/Cargo.toml", manifest), ("tiny-1.0.0/src/lib.rs", "")]);
    let checksum = hex::encode(digest(&SHA256, &krate));
    let release = json!({ "name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum });
    let pnpm = json!({ "name": "pnpm", "version": "10.0.0", "bin": { "pnpm": "bin/pnpm.cjs" } }).to_string();
    let pnpm = archive(&[("package/package.json", &pnpm), ("package/bin/pnpm.cjs", "console.log('tiny pnpm')")]);
    let files: [(&str, Vec<u8>); 13] = [
        ("npm.example.com/@acme%2ftiny", packument.to_string().into()),
        (tarball, packed),
        ("npm.example.com/pnpm/10.0.0", r#"{"dist": {"tarball": "https://npm.example.com/pnpm.tgz"}}"#.into()),
        ("npm.example.com/pnpm.tgz", pnpm),
        ("pypi.example.com/simple/tiny/", "<a href='/tiny-1.0-py3-none-any.whl'>tiny</a>".into()),
        ("pypi.example.com/tiny-1.0-py3-none-any.whl", made("tiny.whl")),
        ("go.example.com/example.com/tiny/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#.into()),
        ("go.example.com/example.com/tiny/@v/v1.0.0.mod", "module example.com/tiny\n".into()),
        ("go.example.com/example.com/tiny/@v/v1.0.0.zip", made("tiny.zip")),
        ("crates.example.com/config.json", r#"{"dl": "https://crates.example.com/dl"}"#.into()),
        ("crates.example.com/ti/ny/tiny", release.to_string().into()),
        ("crates.example.com/dl/tiny/1.0.0/download", krate),
        ("maven.example.com/com/example/parent/1/parent-1.pom", PARENT_POM.into()),
    ];
    files.into_iter().map(|(url, file)| (url.to_owned(), file)).collect()
}

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(1);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    gzip(&archive.into_inner().unwrap())
}

/// The real `git http-backend`. `private.git` wants the real token.
pub fn git(root: &Path, seen: &Seen) -> Answer {
    let owner = format!("Basic {}", STANDARD.encode(format!("x-access-token:{TOKEN}")));
    if seen.target.starts_with("/private.git") && seen.header("authorization") != owner {
        return answer(401, &[("www-authenticate", "Basic realm=\"git\"")], "");
    }
    let (path, query) = seen.target.split_once('?').unwrap_or((&seen.target, ""));
    let mut backend = Command::new("git")
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", &seen.method),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
        ])
        .envs([("CONTENT_TYPE", seen.header("content-type")), ("GIT_PROTOCOL", seen.header("git-protocol"))])
        .env("HTTP_CONTENT_ENCODING", seen.header("content-encoding"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    backend.stdin.take().unwrap().write_all(&seen.body).unwrap();
    let output = backend.wait_with_output().unwrap().stdout;
    let (head, body) = output.split_at(memchr::memmem::find(&output, b"\r\n\r\n").unwrap() + 4);
    let headers: Vec<_> = str::from_utf8(head).unwrap().lines().filter_map(|line| line.split_once(": ")).collect();
    answer(200, &headers, body)
}
