//! The job's processes are in sight of the jail, and out of its reach.

use super::python;
use crate::support::{KEY, Runner};

#[test]
#[ignore = "needs root"]
fn the_variables_memory_and_descriptors_of_the_job_and_of_the_init_are_out_of_reach() {
    let mut runner = Runner::landlock(&[]);
    runner.set("ANTHROPIC_API_KEY", KEY);
    let script = r#"
others = [name for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()]
assert str(os.getppid()) in others and len(others) >= 4
for process in others:
    for name in ("environ", "mem", "fd/0", "cwd/README.md", "root/etc/passwd"):
        refused(open, f"/proc/{process}/{name}")
    if int(process) != os.getppid():
        refused(os.kill, int(process), signal.SIGCONT)
        refused(os.setpriority, os.PRIO_PROCESS, int(process), 1)
assert b"HOME=" in open("/proc/self/environ", "rb").read()
"#;
    python(&runner, script);
}

#[test]
#[ignore = "needs root"]
fn the_filters_refuse_an_untraced_child_a_listener_of_its_own_and_the_jobs_ipc() {
    use libc::{SYS_clone, SYS_mq_open, SYS_msgget, SYS_seccomp, SYS_semget, SYS_shmget};
    // Each has an argument that the kernel itself would refuse, with another error.
    let (untraced, listener) = (libc::CLONE_UNTRACED | libc::CLONE_THREAD, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    let calls = format!(
        "({SYS_clone},{untraced},0),({SYS_seccomp},1,{listener},0),({SYS_shmget},1,0,0),({SYS_semget},1,0,0),\
         ({SYS_msgget},1,0),({SYS_mq_open},0,0)"
    );
    let script = format!("print({{ctypes.get_errno() if libc.syscall(*call) < 0 else 0 for call in [{calls}]}})");
    assert_eq!(python(&Runner::landlock(&[]), &script).stdout, format!("{{{}}}\n", libc::EPERM));
}

#[test]
#[ignore = "needs root"]
fn signals_and_job_control_work_though_every_process_is_traced() {
    let script = r#"
got: list[int] = []
signal.signal(signal.SIGRTMIN + 3, lambda number, _: got.append(number))
os.kill(os.getpid(), signal.SIGRTMIN + 3)
child = subprocess.Popen(["sleep", "600"])
child.send_signal(signal.SIGSTOP)
assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
child.send_signal(signal.SIGCONT)
assert os.WIFCONTINUED(os.waitpid(child.pid, os.WCONTINUED)[1])
child.terminate()
assert child.wait() == -signal.SIGTERM and got == [signal.SIGRTMIN + 3]
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.kill(0, signal.SIGTERM)
"#;
    python(&Runner::landlock(&[]), script);
}

#[test]
#[ignore = "needs root"]
#[cfg(target_arch = "x86_64")]
fn no_signal_interrupts_a_call_that_waits_for_the_init() {
    let script = r#"
server, ticks = socket.create_server(("127.0.0.1", 0)), []
signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range(2000):
    with socket.create_connection(server.getsockname()) as client:
        client.send(b"x")
        server.accept()[0].close()
signal.setitimer(signal.ITIMER_REAL, 0)
assert ticks
"#;
    python(&Runner::landlock(&[]), script);
}
