//! The user's toolchains work inside, and `PATH` mounts nothing else.

use std::os::unix::fs::symlink;
use std::path::Path;

use crate::support::{Call, Runner, no_match, out_of_reach};

as_both_users! {
    fn a_toolchain_in_the_home_runs_without_the_credentials_beside_it(runner) {
        let prefix = runner.home().join(".tool/1.0");
        runner.script(prefix.join("bin/tool"), r#"cat "$(dirname "$0")/../lib/data""#);
        for (path, contents) in [("lib/data", "works\n"), ("credentials.toml", "token"), ("etc/npmrc", "token")] {
            runner.write(prefix.join(path), contents);
        }
        runner.write(prefix.join("conf/settings.xml"), "<password>token</password>");
        symlink("1.0", runner.home().join(".tool/current")).unwrap();
        runner.prepend_path(&runner.home().join(".tool/current/bin"));
        let search = format!("cat {}/{{credentials.toml,etc/npmrc,conf/settings.xml}} > ~/read || true", prefix.display());
        let outcome = runner.sh(&format!("tool; {search}; {}", no_match("token ~/read"))).ends("passed");
        assert_eq!(outcome.stdout, "works\n");
    }

    fn a_program_linked_from_local_bin_brings_its_install_and_nothing_else(runner) {
        let local = runner.home().join(".local");
        let tool = runner.script(local.join("share/pipx/tool/bin/tool"), r#"cat "$(dirname "$(realpath "$0")")/../lib/data""#);
        runner.write(local.join("share/pipx/tool/lib/data"), "works\n");
        runner.write(local.join("share/keyrings/login"), "token");
        runner.write(local.join("bin/other"), "");
        symlink(tool, local.join("bin/tool")).unwrap();
        runner.prepend_path(&local.join("bin"));
        let outcome = runner.sh(&format!("tool; {}", out_of_reach(local.join("share/keyrings").display()))).ends("passed");
        assert_eq!(outcome.stdout, "works\n");
    }
}

#[test]
fn path_never_mounts_the_home_the_checkouts_ancestors_or_where_its_links_lead() {
    let mut runner = Runner::new();
    let secrets = ["home/token", "work/token", "token", "elsewhere/token"].map(|path| runner.path(path));
    secrets.iter().for_each(|path| runner.write(path, "private"));
    symlink(runner.path("elsewhere"), runner.checkout().join("tools")).unwrap();
    for folder in ["home", "work", "work/app", "work/app/tools", "."] {
        runner.prepend_path(&runner.path(folder));
    }
    runner.prepend_path(Path::new("/"));
    let paths = secrets.map(|path| path.display().to_string()).join(" ");
    runner.sh(&format!("for path in {paths}; do {}; done", out_of_reach("$path"))).ends("passed");
}

#[test]
fn the_checkout_cannot_supply_bubblewrap() {
    let mut runner = Runner::new();
    runner.script(runner.checkout().join("node_modules/.bin/bwrap"), "exit 1");
    runner.script(runner.checkout().join("node_modules/.bin/linter"), "echo linted");
    runner.prepend_path(&runner.checkout().join("node_modules/.bin"));
    assert_eq!(runner.sh("linter").ends("passed").stdout, "linted\n");
}

#[test]
fn the_real_rust_toolchain_builds_inside() {
    let mut runner = Runner::new();
    let search = std::env::var_os("PATH").unwrap();
    let folders = std::env::split_paths(&search).filter(|folder| folder.join("rustc").exists());
    folders.take(1).for_each(|folder| runner.prepend_path(&folder));
    runner.set("RUSTUP_HOME", std::env::var_os("RUSTUP_HOME").unwrap());
    let script = r#"cd $HOME; echo 'fn main() { println!("built") }' > a.rs; rustc a.rs; ./a"#;
    assert_eq!(runner.sh(script).ends("passed").stdout, "built\n");
}

#[test]
#[ignore = "needs root"]
fn as_root_a_toolchain_and_an_agent_in_a_closed_home_run_under_a_spare_user() {
    let mut runner = Runner::root();
    let tool = runner.script(runner.home().join(".tool/bin/tool"), "git status --short --branch");
    runner.prepend_path(tool.parent().unwrap());
    let agent = runner.home().join("claude");
    std::fs::hard_link(runner.agent(), &agent).or_else(|_| std::fs::copy(runner.agent(), &agent).map(drop)).unwrap();
    runner.set("CORDON_AGENT_PATH", agent);
    // Root's files have no owner in the jail only if the jail's user is not root on the host.
    let outcome = runner.claude(vec![Call::bash("tool; id -u; stat -c %u /usr").into()]).ends("passed");
    assert_eq!(outcome.tool_outputs(), ["## main\n1000\n65534"]);
}

#[test]
#[ignore = "needs root"]
fn as_root_a_strict_umask_does_not_lock_the_jail_out() {
    let runner = Runner::root();
    let mut shell = runner.command("bash");
    let script = r#"umask 077; install -m700 "$0" ../../cordon; ../../cordon run --out ../../report -- sh -c 'cat /etc/hosts README.md > new'"#;
    shell.args(["-c", script]).arg(runner.binary());
    crate::support::Running::start(shell, runner.out()).finish().ends("passed");
    assert!(runner.read("new").unwrap().ends_with("# App\n"));
}
