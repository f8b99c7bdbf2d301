//! Checkouts and toolchains in places where a mount meets a link.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use crate::support::{Runner, bash_turns};

fn folder_in_var_tmp() -> TempDir {
    tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in("/var/tmp").unwrap()
}

/// Has bubblewrap refuse what 0.8.0 does and later releases allow: a link where the host's shows already, and a
/// mount through a link.
fn with_an_old_bubblewrap(runner: &Runner) {
    let check = r#"for ((at = 0; at < ${#args[@]}; at++)); do
        case ${args[at]} in
        --ro-bind) bound+=("${args[at+2]}"); for link in "${links[@]}"; do
            [[ ${args[at+2]} == "$link"/* ]] && echo "bwrap: Can't mkdir parents for ${args[at+2]}" >&2 && exit 1
        done ;;
        --symlink) links+=("${args[at+2]}"); for folder in "${bound[@]}"; do
            [[ ${args[at+2]} == "$folder"/* ]] && echo "bwrap: Can't make symlink at ${args[at+2]}: File exists" >&2 && exit 1
        done ;;
        esac
    done"#;
    runner.wrap_bubblewrap(check, "");
}

as_both_users! {
    fn a_toolchain_under_var_tmp_runs_and_its_neighbours_are_absent(runner) {
        with_an_old_bubblewrap(&runner);
        let folder = folder_in_var_tmp();
        runner.script(folder.path().join("tool/bin/tool"), "echo works");
        runner.write(folder.path().join("token"), "private");
        runner.write(folder.path().join("data"), "data\n");
        runner.prepend_path(&folder.path().join("tool/bin"));
        let top = folder.path().display();
        runner.policy(&format!("files: {{read: [{top}/data]}}"));
        let outcome = runner.sh(&format!("tool; cat {top}/data; test ! -e {top}/token; touch {top}/new")).ends("passed");
        assert_eq!(outcome.stdout, "works\ndata\n");
        assert!(!folder.path().join("new").exists());
    }

    fn a_virtual_environment_made_from_a_tool_cache_runs_with_an_old_bubblewrap(runner) {
        with_an_old_bubblewrap(&runner);
        let (cache, venv) = (runner.path("toolcache/Python/3.12.0/x64/bin"), runner.path("venv/bin"));
        runner.script(cache.join("python3.12"), "echo works");
        runner.write(venv.join("activate"), "");
        symlink("python3.12", cache.join("python3")).unwrap();
        symlink("python3", cache.join("python")).unwrap();
        symlink(cache.join("python"), venv.join("python")).unwrap();
        runner.prepend_path(&venv);
        assert_eq!(runner.sh("python").ends("passed").stdout, "works\n");
    }
}

#[test]
fn claude_code_works_in_a_checkout_under_var_tmp() {
    let (mut runner, folder) = (Runner::new(), folder_in_var_tmp());
    runner.current = folder.path().join("app");
    runner.git(&["clone", "-q", ".", runner.current.to_str().unwrap()]);
    let outcome = runner.claude(bash_turns(&["touch /var/tmp/scratch && pwd -P | tee where"])).ends("passed");
    assert_eq!(outcome.tool_outputs(), [runner.current.to_str().unwrap()]);
    assert!(runner.current.join("where").exists());
}

#[test]
fn files_read_may_overlap_a_toolchain_that_is_reached_by_a_link() {
    for read in ["~/.rustup", "~/.rustup/toolchains", "~/.rustup/toolchains/stable", "~/tools"] {
        let mut runner = Runner::new();
        with_an_old_bubblewrap(&runner);
        runner.write(runner.home().join(".rustup/toolchains/stable/version"), "stable\n");
        runner.script(runner.home().join("tools/1.0/bin/rustup"), "cat ~/.rustup/toolchains/stable/version");
        symlink("1.0", runner.home().join("tools/current")).unwrap();
        runner.prepend_path(&runner.home().join("tools/current/bin"));
        runner.policy(&format!("files: {{read: ['{read}']}}"));
        assert_eq!(runner.sh("rustup").ends("passed").stdout, "stable\n", "{read}");
    }
}
