//! More package managers download through the gateway, told only where their registry is.

use super::Case;
use super::clients::assert_each_succeeds;
use super::registries::registries;
use crate::support::{cached, is_landlock_pass};

const NETWORK: &str = "on_blocked: fail, allow: [npm.example.com, pypi.example.com, go.example.com, maven.example.com]";

const BUILD_GRADLE: &str = "repositories { maven { url 'https://maven.example.com' } }
configurations { a }
dependencies { a 'com.example:parent:1@pom' }
task fetch { doLast { println configurations.a.singleFile } }";

/// Each tool's name, and a command that succeeds only if it got what it asked for.
const TOOLS: [(&str, &str); 6] = [
    ("yarn", "cd $(mktemp -d) && yarn add --registry https://npm.example.com @acme/tiny && ls node_modules/@acme/tiny"),
    ("bun", "cd $(mktemp -d) && bun add --registry https://npm.example.com @acme/tiny && ls node_modules/@acme/tiny"),
    (
        "corepack",
        "COREPACK_NPM_REGISTRY=https://npm.example.com COREPACK_INTEGRITY_KEYS=0 corepack pnpm@10.0.0 | grep 'tiny pnpm'",
    ),
    (
        "uv",
        "cd $(mktemp -d) && uv pip install --index-url https://pypi.example.com/simple --target . tiny && ls tiny.py",
    ),
    (
        "go",
        "GOPROXY=https://go.example.com GONOSUMDB=example.com go mod download -json example.com/tiny@v1.0.0 | grep Dir",
    ),
    ("gradle", "cd $(mktemp -d) && cp $OLDPWD/build.gradle . && gradle --no-daemon -q fetch | grep parent-1.pom"),
];

#[test]
fn yarn_bun_corepack_uv_go_and_gradle_download_from_claude_codes_bash() {
    let site = registries();
    let mut case = Case::new(&site, NETWORK).file("build.gradle", BUILD_GRADLE);
    // Yarn comes after Corepack, which has a `yarn` too.
    for folder in ["node/bin", "uv/bin", "bun/bin", "corepack/node_modules/.bin", "yarn/node_modules/.bin"] {
        case.runner.prepend_path(&cached(folder));
    }
    // Gradle needs UDP, which the Landlock jail refuses.
    let tools = TOOLS.into_iter().filter(|(name, _)| !(is_landlock_pass() && *name == "gradle"));
    assert_each_succeeds(case, tools, Case::claude);
}
