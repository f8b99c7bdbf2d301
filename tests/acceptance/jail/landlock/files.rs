//! The job's files are all there, and only Landlock keeps those that everyone may use from the jail.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::python;
use crate::support::{Runner, Running, exits_with};

const CORDON: &str = env!("CARGO_BIN_EXE_cordon");

/// GitLab's Docker executor clones with no umask.
#[test]
#[ignore = "needs root"]
fn a_checkout_that_everyone_may_write_changes_only_through_the_gate() {
    let runner = Runner::landlock(&[]);
    runner.write("empty/.keep", "");
    runner.commit();
    let outside = |script: &str| {
        let output = runner.command("bash").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    outside("chmod -R a+rwX .. ~");
    let everything = "find . ~ -printf '%p %m %s %n\n' | sort; cat README.md";
    let before = outside(everything);
    let script = format!(
        r#"
real, home = "{}/", "{}/"
file, head = real + "README.md", subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
lent = f"{{real}}.git/objects/{{head[:2]}}/{{head[2:]}}"
open(lent, "rb").read()
refused(open, file)
refused(open, real + ".git/config")
refused(os.listdir, real)
for path in (file, lent):
    refused(open, path, "a")
    refused(os.open, path, os.O_RDONLY | os.O_TRUNC)
    refused(os.open, path, os.O_ACCMODE | os.O_TRUNC)
    refused(os.truncate, path, 0)
    refused(os.chmod, path, 0o777)
    refused(os.setxattr, path, "user.note", b"x")
    refused(os.unlink, path)
    refused(os.rename, path, "taken")
    refused(os.link, path, "linked")
    refused(os.rename, "README.md", path)
for new in (real + "new", real + ".git/hooks/new", home + "new"):
    for make in (os.mkdir, os.mkfifo, lambda path: open(path, "w"), lambda path: os.symlink("x", path)):
        refused(make, new)
    refused(socket.socket(socket.AF_UNIX).bind, new)
os.mkdir("folder")
os.rename("README.md", "folder/moved")
os.rename("folder/moved", "README.md")
os.rmdir("folder")
"#,
        runner.checkout().display(),
        runner.home().display()
    );
    python(&runner, &script);
    assert_eq!(String::from_utf8(outside(everything)), String::from_utf8(before));
}

/// As `/usr/src/app` does, in many images.
#[test]
#[ignore = "needs root"]
fn a_checkout_below_a_system_folder_is_withheld_and_what_lies_beside_it_is_not() {
    let mut runner = Runner::landlock(&[]);
    runner.set("HOME", "/usr/src/home");
    runner.set("TMPDIR", "/usr/src/tmp");
    runner.write(runner.path("beside/tool"), "public\n");
    let inside = format!("cat /usr/src/beside/tool README.md; {}", exits_with(1, "cat /usr/src/work/app/README.md"));
    let mut command = runner.container_command(&["--file", &format!("{}=/usr/src", runner.path("").display())]);
    command.args(["env", "-C", "/usr/src/work/app", CORDON, "run", "--out"]).arg(runner.out());
    command.args(["--", "bash", "-ec", &inside]);
    let outcome = Running::start(command, runner.out()).finish().ends("passed");
    assert_eq!(outcome.says("Permission denied").stdout, "public\n# App\n");
}

#[test]
#[ignore = "needs root"]
fn the_home_tmpdir_and_shared_memory_are_writable_and_nothing_else_is() {
    let runner = Runner::landlock(&[]);
    let script = r#"
import multiprocessing, pty
for folder in (os.environ["HOME"], os.environ["TMPDIR"], "/dev/shm"):
    open(folder + "/file", "w").write("x")
assert multiprocessing.Pool(1).map(abs, [-1]) == [1]
pty.openpty()
for folder in ("/", "/tmp", "/var/tmp", "/etc", os.path.dirname(os.environ["SSL_CERT_FILE"]), os.environ["HOME"] + "/.."):
    refused(open, folder + "/cordon-test", "w")
refused(open, os.environ["SSL_CERT_FILE"], "a")
refused(open, "/etc/resolv.conf")
"#;
    let mut shell = runner.container_command(&[]);
    let steps = r#""$0" run --out ../../report -- python3 -c "$1" && ls -A /dev/shm"#;
    shell.args(["sh", "-c", steps, CORDON]).arg([super::PRELUDE, script].concat());
    assert_eq!(Running::start(shell, runner.out()).finish().ends("passed").stdout, "");
}

#[test]
#[ignore = "needs root"]
fn what_lies_below_a_closed_home_is_named_and_works_once_the_home_may_be_entered() {
    let mut runner = Runner::landlock(&[]);
    let tool = runner.script(runner.home().join("tool/bin/own-tool"), "echo ran");
    runner.prepend_path(tool.parent().unwrap());
    runner.write(runner.home().join(".netrc"), "open to all");
    let advice = format!("chmod o+x {}", runner.home().display());
    runner.sh("own-tool").ends("agent_failed").says(&advice);
    runner.write(runner.home().join(".m2/settings.xml"), "<settings/>\n");
    runner.policy("jail: landlock\nfiles:\n  read: ['~/.m2']");
    runner.sh("true").ends("invalid_input").says(&advice);

    fs::set_permissions(runner.home(), Permissions::from_mode(0o701)).unwrap();
    let beside = exits_with(1, &format!("cat {}/.netrc", runner.home().display()));
    let outcome = runner.sh(&format!("own-tool; cat ~/.m2/settings.xml; {beside}")).ends("passed");
    assert_eq!(outcome.stdout, "ran\n<settings/>\n");
}

/// As under `sudo`, where all of the job lies in a home that only its user may enter.
#[test]
#[ignore = "needs root"]
fn the_history_and_cordons_own_programs_work_from_below_a_closed_folder() {
    let runner = Runner::landlock(&[]);
    fs::set_permissions(runner.path("work"), Permissions::from_mode(0o700)).unwrap();
    let mut job = runner.container_command(&[]);
    let steps = r#"install -m700 "$0" ../cordon; ../cordon run --out ../../report -- git log --format=%s"#;
    job.args(["sh", "-ec", steps, CORDON]);
    assert_eq!(Running::start(job, runner.out()).finish().ends("passed").stdout, "Commit for a test\n");
}
