//! More package managers download through the gateway, told only where their registry is.

use super::Case;
use super::registries::registries;
use crate::support::cached;

const NETWORK: &str = "on_blocked: fail, allow: [npm.example.com, pypi.example.com, go.example.com, maven.example.com]";

const BUILD_GRADLE: &str = "repositories { maven { url 'https://maven.example.com' } }
configurations { a }
dependencies { a 'com.example:parent:1@pom' }
task fetch { doLast { println configurations.a.singleFile } }";

/// Each tool's name, and a command that succeeds only if it got what it asked for.
const TOOLS: [(&str, &str); 6] = [
    ("yarn", "yarn add --registry https://npm.example.com @acme/tiny && ls node_modules/@acme/tiny"),
    ("bun", "bun add --registry https://npm.example.com @acme/tiny && ls node_modules/@acme/tiny"),
    (
        "corepack",
        "COREPACK_NPM_REGISTRY=https://npm.example.com COREPACK_INTEGRITY_KEYS=0 corepack pnpm@10.0.0 | grep 'tiny pnpm'",
    ),
    ("uv", "uv pip install --index-url https://pypi.example.com/simple --target . tiny && ls tiny.py"),
    (
        "go",
        "GOPROXY=https://go.example.com GONOSUMDB=example.com go mod download -json example.com/tiny@v1.0.0 | grep Dir",
    ),
    ("gradle", "cp $OLDPWD/build.gradle . && gradle --no-daemon -q fetch | grep parent-1.pom"),
];

#[test]
fn yarn_bun_corepack_uv_go_and_gradle_download_from_claude_codes_bash() {
    let site = registries();
    let mut case = Case::new(&site, NETWORK).file("build.gradle", BUILD_GRADLE);
    let bun = cached("bun/node_modules/@oven").read_dir().unwrap().next().unwrap().unwrap().path();
    case.runner.prepend_path(&bun.join("bin"));
    // Yarn comes after Corepack, which has a `yarn` too.
    for folder in ["node/bin", "uv/bin", "corepack/node_modules/.bin", "yarn/node_modules/.bin"] {
        case.runner.prepend_path(&cached(folder));
    }
    let commands = TOOLS.map(|(name, command)| {
        format!("(cd $(mktemp -d) && {command}) >$HOME/out 2>&1; echo {name}=$?; tail -n 8 $HOME/out")
    });
    let ran = case.claude(&commands.each_ref().map(String::as_str));
    for (name, _) in TOOLS {
        ran.assert_said(&format!("{name}=0"));
    }
    assert_eq!((ran.code, ran.refusals()), (0, vec![]));
}
