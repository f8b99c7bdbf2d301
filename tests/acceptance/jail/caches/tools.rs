//! The real package managers find what an earlier step installed.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::{outside, state_of_home};
use crate::gateway::site::{Site, answer};
use crate::support::{Runner, Running, User, bash_turns, cached};

/// Both scripts run in a folder named for the tool. The second succeeds only if the tool used its cache.
struct Tool {
    name: &'static str,
    earlier: &'static str,
    inside: &'static str,
}

const GO: Tool = Tool {
    name: "go",
    earlier: r#"printf 'module app\ngo 1.19\nrequire example.com/tiny v1.0.0\n' > go.mod
        printf 'package app\nimport ("testing"; _ "example.com/tiny")\nfunc TestA(t *testing.T) {}\n' > a_test.go
        export GOPROXY=$REGISTRY/go GONOSUMDB=example.com GOFLAGS=-mod=mod; go mod tidy; unset GOFLAGS; go test ./..."#,
    inside: "go test ./... | grep -F '(cached)'",
};

const NPM: Tool = Tool {
    name: "npm",
    earlier: r#"echo {} > package.json; printf "registry=$REGISTRY/npm/\naudit=false\nupdate-notifier=false\n" > .npmrc; npm install tiny"#,
    inside: "npm ci --offline 2>&1 | tee $HOME/log-npm; grep 'added 1 package' $HOME/log-npm; test $(grep -c warn $HOME/log-npm) = 0",
};

const PNPM: Tool = Tool {
    name: "pnpm",
    earlier: r#"echo {} > package.json; printf "registry=$REGISTRY/npm/\nupdate-notifier=false\n" > .npmrc; pnpm add tiny"#,
    inside: "pnpm add extra; test -e node_modules/extra/package.json; rm -r node_modules; pnpm install --offline | grep 'reused 2'",
};

const YARN: Tool = Tool {
    name: "yarn",
    earlier: r#"echo {} > package.json; echo 'disable-self-update-check true' > .yarnrc
        yarn add --registry $REGISTRY/npm/ tiny"#,
    inside: "rm -r node_modules; yarn install --offline; test -e node_modules/tiny/package.json",
};

/// With Plug'n'Play, Node reads the package from the cache itself, by the path that the install recorded.
const YARN_BERRY: Tool = Tool {
    name: "berry",
    earlier: r#"echo {} > package.json; touch yarn.lock
        printf "npmRegistryServer: $REGISTRY/npm\nunsafeHttpWhitelist: [127.0.0.1]\nenableTelemetry: false\n" > .yarnrc.yml
        berry add tiny"#,
    inside: r#"berry node -p 'require("tiny/package.json").name' | grep -x tiny; berry install --immutable --immutable-cache"#,
};

const COREPACK: Tool = Tool {
    name: "corepack",
    earlier: r#"echo '{"packageManager": "pnpm@10.0.0"}' > package.json
        COREPACK_NPM_REGISTRY=$REGISTRY/npm COREPACK_INTEGRITY_KEYS=0 corepack install"#,
    inside: "corepack pnpm | grep -x 'tiny pnpm'",
};

const BUN: Tool = Tool {
    name: "bun",
    earlier: r#"echo {} > package.json; echo "registry=$REGISTRY/npm/" > .npmrc; bun add tiny"#,
    inside: "rm -r node_modules; bun install; test -e node_modules/tiny/package.json",
};

const PIP: Tool = Tool {
    name: "pip",
    earlier: r#"printf -- "-i $REGISTRY/simple\n--trusted-host 127.0.0.1\ntiny\n" > requirements.txt
        /usr/bin/python3 -m pip download --disable-pip-version-check -d $TMPDIR/pip -r requirements.txt; rm -r $TMPDIR/pip"#,
    inside: "/usr/bin/python3 -m pip download --disable-pip-version-check -d $HOME/log-pip -r requirements.txt | grep 'Using cached'",
};

/// The system's Python is laid out as uv lays out one that it has downloaded.
const UV: Tool = Tool {
    name: "uv",
    earlier: r#"version=$(/usr/bin/python3 -V | cut -d' ' -f2); short=${version%.*}
        python=~/.local/share/uv/python/cpython-$version-linux-$(uname -m)-gnu; mkdir -p $python/{bin,lib}
        cp /usr/bin/python$short $python/bin; ln -s python$short $python/bin/python3; ln -s /usr/lib/python$short $python/lib
        uv init --package --vcs none --name app --managed-python --python $short --offline
        uv add --managed-python --default-index $REGISTRY/simple tiny"#,
    inside: r#"uv run --offline python -c 'import app, sys, tiny; print(sys.base_prefix)' 2>$HOME/log-uv | grep /uv/python/; cat $HOME/log-uv
        test ! -s $HOME/log-uv; rm -r .venv; uv sync --offline --managed-python"#,
};

const CARGO: Tool = Tool {
    name: "cargo",
    earlier: r#"mkdir src .cargo; touch src/lib.rs; printf "[registries.acme]\nindex = 'sparse+$REGISTRY/crates/'\n" > .cargo/config.toml
        printf '[package]\nname = "app"\nedition = "2021"\n[workspace]\n[dependencies]\ntiny = {version = "1", registry = "acme"}\n' > Cargo.toml
        cargo build"#,
    inside: "cargo build --offline -v 2>&1 | tee $HOME/log-cargo; grep 'Fresh tiny' $HOME/log-cargo; grep 'Fresh app' $HOME/log-cargo",
};

const MAVEN: Tool = Tool {
    name: "maven",
    earlier: r#"echo "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
        <parent><groupId>com.example</groupId><artifactId>tiny</artifactId><version>1</version><relativePath/></parent>
        <repositories><repository><id>central</id><url>$REGISTRY/maven</url></repository></repositories></project>" > pom.xml
        MAVEN_OPTS=-Duser.home=$HOME mvn -q validate"#,
    inside: "mvn --offline -q validate",
};

/// The wrapper downloads a copy of the machine's Gradle.
const GRADLE: Tool = Tool {
    name: "gradle",
    earlier: r#"echo "repositories { maven { url '$REGISTRY/maven' } }; configurations { a }; dependencies { a 'com.example:tiny:1@pom' }
        task fetch { doLast { println configurations.a.singleFile } }" > build.gradle
        install=$(dirname $(dirname $(realpath $(command -v gradle)))); ls $install/lib/gradle-launcher*
        python3 -m zipfile -c ../../../registry/tiny-gradle.zip $install
        export GRADLE_USER_HOME=~/.gradle
        gradle --no-daemon -q wrapper --gradle-distribution-url $REGISTRY/tiny-gradle.zip; ./gradlew --no-daemon -q fetch"#,
    inside: "for gradle in gradle ./gradlew; do $gradle --no-daemon --offline -q fetch | grep tiny-1.pom; done",
};

/// Debian's Chromium stands where `playwright install` puts its own.
const PLAYWRIGHT: Tool = Tool {
    name: "playwright",
    earlier: r#"echo '{"devDependencies": {"playwright-core": "1"}}' > package.json; cp -r $PROGRAMS/playwright/node_modules .
        browser=$(node -p 'require("playwright-core").chromium.executablePath()'); mkdir -p ${browser%/*}; ln -s /usr/bin/chromium $browser"#,
    inside: r#"node -e 'require("playwright-core").chromium.launch({channel: "chromium"}).then(async (browser) => {
        const page = await browser.newPage(); await page.goto("https://www.example.com/simple/tiny/");
        console.log(await page.innerText("a")); await browser.close() })' | grep -x tiny"#,
};

fn registry(runner: &mut Runner) -> Site {
    let folder = runner.path("registry");
    std::fs::create_dir(&folder).unwrap();
    let site = Site::new(move |seen| {
        let (page, kind) =
            if seen.target.ends_with('/') { ("index.html", "text/html") } else { ("", "application/json") };
        let dated = [
            ("content-type", kind),
            ("cache-control", "max-age=31536000000"),
            ("date", "Thu, 01 Jan 2026 00:00:00 GMT"),
        ];
        let file = std::fs::read(format!("{}{}{page}", folder.display(), seen.target));
        file.map_or_else(|_| answer(404, &[], ""), |file| answer(200, &dated, file))
    });
    runner.set("REGISTRY", format!("http://{}", site.address));
    outside(runner, &format!("cd ../../registry\n{}", include_str!("registry.sh")));
    site
}

/// Puts the tools where an ordinary user can reach them too.
fn install(runner: &mut Runner) {
    let programs = runner.path("programs");
    std::fs::create_dir_all(&programs).unwrap();
    for name in ["pnpm", "yarn", "yarn-berry", "corepack", "bun", "uv", "playwright"] {
        let copy =
            |how| Command::new("cp").arg(how).arg(cached(name)).arg(&programs).output().unwrap().status.success();
        assert!(copy("-al") || copy("-a"));
    }
    // Three of these packages have a `yarn`.
    std::fs::create_dir(programs.join("bin")).unwrap();
    for (name, program) in
        [("berry", "yarn-berry/node_modules/.bin/yarn"), ("corepack", "corepack/node_modules/.bin/corepack")]
    {
        symlink(programs.join(program), programs.join("bin").join(name)).unwrap();
    }
    for folder in ["pnpm/node_modules/.bin", "yarn/node_modules/.bin", "bun/bin", "uv/bin", "bin"] {
        runner.prepend_path(&programs.join(folder));
    }
    runner.set("PROGRAMS", programs);
}

fn assert_as_outside(mut runner: Runner, tools: &[Tool]) {
    let site = registry(&mut runner);
    install(&mut runner);
    runner.write(".gitignore", "node_modules\ntarget\n.venv\n.gradle\n.yarn\n.pnp.*\n__pycache__\n");
    for Tool { name, earlier, .. } in tools {
        outside(&runner, &format!("mkdir {name}; cd {name}; {earlier}"));
    }
    runner.write("site.pem", &site.ca_pem);
    // Chromium calls its maker by itself, and the gateway refuses that.
    runner.policy(&format!(
        "files: {{caches: auto}}\nnetwork: {{services: [{}], allow: [www.example.com], resolve: {{www.example.com: '{}'}}, \
         ca_certs: [site.pem], ignore: ['*.google.com', '*.googleapis.com', '*.gstatic.com', '*.gvt1.com']}}",
        site.address.port(),
        site.address
    ));
    runner.commit();
    let (home, fetched) = (state_of_home(&runner), site.lines().len());

    let command = |Tool { name, inside, .. }: &Tool| {
        let script = shlex::try_quote(inside).unwrap();
        format!(
            "(cd {name}; bash -eo pipefail -c {script}) >$HOME/log-out 2>&1; echo {name}=$?; tail -n 12 $HOME/log-out"
        )
    };
    let commands: Vec<String> = tools.iter().map(command).collect();
    let plain = runner.cordon(&["run", "--", "bash", "-c", &commands.join("\n")]).ends("passed");
    runner.git(&["checkout", "."]);
    let agent = runner.claude(bash_turns(&commands.iter().map(String::as_str).collect::<Vec<_>>())).ends("passed");
    for output in [plain.stdout, agent.tool_outputs().join("\n")] {
        assert!(tools.iter().all(|tool| output.contains(&format!("{}=0", tool.name))), "{output}");
    }
    let is_archive = |line: &&String| {
        line.contains("tiny") && [".tgz", ".whl", ".zip", ".crate", ".pom"].iter().any(|end| line.ends_with(end))
    };
    assert_eq!(site.lines()[fetched..].iter().find(is_archive), None);
    assert_eq!(state_of_home(&runner), home);
    outside(&runner, "chmod -R u+w ~");
}

#[test]
fn uv_still_builds_a_project_that_changed_after_it_was_installed() {
    let mut runner = Runner::new();
    install(&mut runner);
    runner.write(".gitignore", ".venv\n");
    runner.policy("files: {caches: auto}");
    outside(&runner, "uv init --package --name app --offline; uv sync --offline");
    // Large enough for the stage to lend it through an overlay.
    outside(&runner, "touch .venv/lib/{1..1000}");
    let run = "uv run --offline true 2>&1";
    assert_eq!(runner.sh(run).ends("passed").stdout, "");
    assert!(runner.sh(&format!("echo >> pyproject.toml; {run}")).ends("passed").stdout.contains("Built app"));
    assert!(runner.sh(run).ends("passed").stdout.contains("Built app"));
}

/// Not as root, whose cache is the host's own and may be there already.
#[test]
fn yarn_works_as_outside() {
    assert_as_outside(Runner::by(User::Ordinary), &[YARN]);
}

#[test]
fn corepack_and_a_later_yarn_work_as_outside() {
    let mut runner = Runner::new();
    runner.prepend_path(cached("node/bin/node").parent().unwrap());
    assert_as_outside(runner, &[YARN_BERRY, COREPACK]);
}

/// What the Landlock jail's manual advises.
#[test]
fn a_later_yarn_works_after_an_install_from_its_cache() {
    let mut runner = Runner::new();
    runner.prepend_path(&cached("node/bin"));
    let inside = r#"berry install --immutable --immutable-cache; berry node -p 'require("tiny/package.json").name' | grep -x tiny"#;
    assert_as_outside(runner, &[Tool { inside, ..YARN_BERRY }]);
}

#[test]
#[ignore = "needs root"]
fn the_cache_that_yarn_keeps_for_root_is_lent() {
    let mut runner = Runner::root();
    let _site = registry(&mut runner);
    install(&mut runner);
    runner.policy("files: {caches: auto}");
    let host = format!(
        "mount -t tmpfs -o mode=755 share /usr/local/share; {}; rm -r node_modules; \"$0\" run --out ../../report -- yarn --offline",
        YARN.earlier
    );
    let mut unshare = runner.command("unshare");
    unshare.args(["--mount", "bash", "-ec", &host]).arg(runner.binary());
    Running::start(unshare, runner.out()).finish().ends("passed").says("/usr/local/share/.cache/yarn");
}

as_both_users! {
    fn go_pnpm_and_uv_work_as_outside(runner) {
        assert_as_outside(runner, &[GO, PNPM, UV]);
    }
}

#[test]
fn cargo_npm_bun_and_pip_work_as_outside() {
    let mut runner = Runner::new();
    // Claude Code's sandbox lets commands write anywhere under `/tmp`, so this home is elsewhere, as a runner's is.
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    runner.set("HOME", home.path());
    runner.prepend_path(Path::new(env!("CARGO")).parent().unwrap());
    runner.prepend_path(cached("node/bin/node").parent().unwrap());
    let writes = Tool { name: "write", earlier: "touch a", inside: "touch $CARGO_HOME/registry/new" };
    assert_as_outside(runner, &[CARGO, NPM, BUN, PIP, writes]);
}

#[test]
fn maven_and_gradle_work_as_outside() {
    assert_as_outside(Runner::new(), &[MAVEN, GRADLE]);
}

#[test]
fn playwright_finds_its_browser_and_chromium_trusts_the_gateway() {
    let mut runner = Runner::new();
    runner.prepend_path(cached("node/bin/node").parent().unwrap());
    assert_as_outside(runner, &[PLAYWRIGHT]);
}
