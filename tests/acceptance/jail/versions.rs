//! A command runs the version that the job would run, or the summary warns that it may not.

use std::os::unix::fs::symlink;

use super::caches::outside;
use crate::support::{Outcome, Runner, Running, bash_turns, cached};

/// Has a command print the same outside, as a plain command and from Claude Code's Bash.
fn assert_prints(runner: &mut Runner, command: &str, expected: &str) {
    assert_eq!(outside(runner, command).trim(), expected);
    let plain = runner.sh(command).ends("passed");
    assert_eq!((plain.stdout.trim(), plain.list("/warnings")), (expected, &[][..]));
    assert_eq!(runner.claude(bash_turns(&[command])).ends("passed").tool_outputs(), [expected]);
}

#[test]
#[ignore = "needs root"]
fn go_that_is_linked_into_usr_bin_from_the_tool_cache_builds() {
    let mut runner = Runner::root();
    // The link is made in an overlay of this test's own, which the host never sees.
    outside(
        &runner,
        "cd ../..; mkdir -p upper spare toolcache/go; root=$(go env GOROOT); cp -rL $root/{bin,VERSION} toolcache/go; mkdir toolcache/go/{pkg,src}; echo $root > root/go",
    );
    let host = r#"cd ../..; for part in pkg src; do mount --bind $(cat root/go)/$part toolcache/go/$part; done
        mount -t overlay -o lowerdir=/usr/bin,upperdir=$PWD/upper,workdir=$PWD/spare bin /usr/bin
        ln -sf $PWD/toolcache/go/bin/go /usr/bin/go; cd work/app; PATH=/usr/bin:/bin exec "$0" run --out ../../report "$@""#;
    runner.write("main.go", "package main\nfunc main() { println(\"built\") }\n");
    let command = "go env GOROOT && go run main.go 2>&1";
    let expected = format!("{}\nbuilt", runner.path("toolcache/go").display());
    runner.model(bash_turns(&[command]));
    let run = |arguments: &[&str]| -> Outcome {
        let mut unshare = runner.command("unshare");
        unshare.args(["--mount", "bash", "-ec", host]).arg(runner.binary()).args(arguments);
        Running::start(unshare, runner.out()).finish().ends("passed")
    };
    assert_eq!(run(&["--", "sh", "-c", command]).stdout.trim(), expected);
    assert_eq!(run(&["--prompt", "Build it."]).tool_outputs(), [expected]);
}

#[test]
fn the_shims_of_rbenv_and_mise_choose_as_they_do_outside() {
    let mut runner = Runner::new();
    let home = runner.home();
    for version in ["1.0.0", "2.0.0"] {
        runner.script(
            home.join(format!(".local/share/mise/installs/node/{version}/bin/node")),
            &format!("echo node {version}"),
        );
        runner.script(runner.path(&format!("toolcache/{version}/bin/ruby")), &format!("echo ruby {version}"));
    }
    let mise = cached("mise/node_modules/@jdxcode").read_dir().unwrap().next().unwrap().unwrap().path();
    runner.prepend_path(&mise.join("bin"));
    runner.write(runner.path("work/.tool-versions"), "node 1.0.0\n");
    runner.write(home.join(".tool-versions"), "# asdf's global versions\n");
    runner.write(runner.path("work/.ruby-version"), "2.0.0\n");
    runner.set("MISE_OFFLINE", "1");
    runner.policy("env: {pass: [MISE_OFFLINE]}");
    outside(
        &runner,
        "mkdir -p ~/.rbenv/versions; ln -s $(realpath ../../toolcache)/* ~/.rbenv/versions; rbenv global 1.0.0; rbenv rehash; mise reshim",
    );
    [".rbenv/shims", ".local/share/mise/shims"].iter().for_each(|shims| runner.prepend_path(&home.join(shims)));
    assert_prints(&mut runner, "ruby; node", "ruby 2.0.0\nnode 1.0.0");

    runner.set("RBENV_VERSION", "1.0.0");
    runner.set("MISE_NODE_VERSION", "2.0.0");
    assert_eq!(
        runner.sh("ruby; node; grep -q global ~/.tool-versions").ends("passed").stdout,
        "ruby 1.0.0\nnode 2.0.0\n"
    );

    runner.write(home.join(".config/mise/config.toml"), "[tools]\nnode = '2.0.0'\n");
    runner.sh("true").ends("passed").says("lacks mise's global settings");
    runner.unset("MISE_NODE_VERSION");
    std::fs::remove_file(runner.path("work/.tool-versions")).unwrap();
    runner.policy("env: {pass: [MISE_OFFLINE]}\nfiles: {read: [~/.config/mise/config.toml]}");
    let outcome = runner.sh("node").ends("passed");
    assert_eq!((outcome.stdout.as_str(), outcome.list("/warnings")), ("node 2.0.0\n", &[][..]));
}

#[test]
fn a_program_linked_from_node_modules_brings_its_package() {
    let runner = Runner::new();
    let pnpm = cached("pnpm/node_modules/pnpm/bin/pnpm.cjs");
    symlink(pnpm, runner.path("bin/pnpm")).unwrap();
    assert_eq!(runner.sh("pnpm --version").ends("passed").stdout, outside(&runner, "pnpm --version"));
}

#[test]
fn a_tool_that_the_jail_cannot_have_is_a_warning_until_files_read_names_it() {
    let mut runner = Runner::new();
    runner.set("RUNNER_TEMP", runner.path("temp"));
    let tool = runner.script(runner.path("temp/tool/tool"), "echo newer");
    symlink(runner.script(runner.path("temp/linked/other"), "echo other"), runner.path("bin/other")).unwrap();
    runner.prepend_path(&runner.path("temp/absent"));
    let folder = tool.parent().unwrap().to_owned();
    runner.prepend_path(&folder);
    assert_eq!(runner.sh("true").ends("passed").says("is on PATH but not in the jail").list("/warnings").len(), 2);

    runner.policy(&format!("files: {{read: [{}, {}]}}", folder.display(), runner.path("temp/linked").display()));
    let outcome = runner.sh("tool; other").ends("passed");
    assert_eq!((outcome.stdout.as_str(), outcome.list("/warnings")), ("newer\nother\n", &[][..]));

    runner.script(runner.home().join(".unheard-of/shims/node"), "true");
    runner.prepend_path(&runner.home().join(".unheard-of/shims"));
    runner.sh("true").ends("passed").says("may fail or choose another version");
}
