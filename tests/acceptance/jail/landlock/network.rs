//! The job's network is shared, so each way to a neighbour is tried against a listener of the test's.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process::Command;

use super::{PRELUDE, python};
use crate::support::Runner;

fn listener(address: &str) -> (TcpListener, u16) {
    let listener = TcpListener::bind((address, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[track_caller]
fn is_empty<T: std::fmt::Debug>(taken: std::io::Result<T>) {
    assert_eq!(taken.unwrap_err().kind(), ErrorKind::WouldBlock);
}

/// A socket that everyone may use, as some hosts leave Docker's.
fn open_unix_listener(runner: &Runner, name: &str) -> UnixListener {
    let listener = UnixListener::bind(runner.path(name)).unwrap();
    fs::set_permissions(runner.path(name), Permissions::from_mode(0o777)).unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

#[test]
#[ignore = "needs root"]
fn no_spelling_or_protocol_reaches_a_neighbouring_port_or_another_address() {
    // On a thread with a network of its own, which the processes that it starts inherit.
    let test = || {
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
        let set_up = "ip link set lo up && ip address add 192.0.2.7/32 dev lo";
        assert!(Command::new("sh").args(["-c", set_up]).status().unwrap().success());
        let [(everywhere, any), (local, one), (other, far)] = ["::", "127.0.0.1", "192.0.2.7"].map(listener);
        let udp = UdpSocket::bind(("127.0.0.1", any)).unwrap();
        udp.set_nonblocking(true).unwrap();
        let script = format!(
            r#"
def connect(host: str, port: int, protocol: int = 0) -> None:
    socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, protocol).connect((host, port))
for host in "127.0.0.1 127.0.0.2 0.0.0.0 ::1 :: ::ffff:127.0.0.1 192.0.2.7 ::ffff:192.0.2.7".split():
    print(refused(connect, host, {any}), end=" ")
vouching = [socket.create_server(address) for address in [("127.0.0.2", {one}), ("127.0.0.1", {far})]]
vouching.append(socket.create_server(("::", {one}), family=socket.AF_INET6))
refused(connect, "127.0.0.1", {one})
refused(connect, "192.0.2.7", {far})
refused(connect, "127.0.0.1", {any}, {mptcp})
refused(socket.socket().sendto, b"x", socket.MSG_FASTOPEN, ("127.0.0.1", {any}))
refused(socket.socket().sendmsg, [b"x"], [], socket.MSG_FASTOPEN, ("127.0.0.1", {any}))
refused(socket.socket().setsockopt, socket.IPPROTO_TCP, {deferred}, 1)
refused(socket.socket().setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
for family in (socket.AF_INET, socket.AF_INET6, socket.AF_PACKET):
    for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW, socket.SOCK_SEQPACKET):
        refused(lambda: socket.socket(family, kind).sendto(b"x", ("127.0.0.1", {any})))
connect("::1", {one})
"#,
            mptcp = libc::IPPROTO_MPTCP,
            deferred = libc::TCP_FASTOPEN_CONNECT,
        );
        let outcome = python(&Runner::landlock(&[]), &script);
        assert_eq!(outcome.stdout.trim(), format!("{}ENETUNREACH ENETUNREACH", "ECONNREFUSED ".repeat(6)));
        [everywhere, local, other].iter().for_each(|listener| is_empty(listener.accept()));
        is_empty(udp.recv(&mut [0]));
    };
    std::thread::spawn(test).join().unwrap();
}

#[test]
#[ignore = "needs root"]
fn no_unix_socket_outside_is_reached_by_its_path_a_link_or_a_datagram() {
    let runner = Runner::landlock(&[]);
    let stream = open_unix_listener(&runner, "docker.sock");
    let datagram = UnixDatagram::bind(runner.path("log")).unwrap();
    fs::set_permissions(runner.path("log"), Permissions::from_mode(0o777)).unwrap();
    let folder = runner.path("").display().to_string();
    let by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&folder).unwrap()).unwrap();
    datagram.set_nonblocking(true).and(by_name.set_nonblocking(true)).unwrap();
    let script = format!(
        r#"
os.chdir(os.environ["TMPDIR"])
os.symlink("{folder}docker.sock", "link")
handle = os.open("link", os.O_PATH)
for path in ["{folder}docker.sock", "link", os.path.relpath("{folder}docker.sock"), f"/proc/self/fd/{{handle}}", "\0{folder}"]:
    refused(socket.socket(socket.AF_UNIX).connect, path)
refused(os.link, "{folder}docker.sock", "hard")
for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
    refused(lambda: socket.socket(socket.AF_UNIX, kind).sendto(b"x", "{folder}log"))
    refused(lambda: socket.socketpair(socket.AF_UNIX, kind)[0].sendto(b"x", "{folder}log"))
own = socket.create_server("own", family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect("own")
"#
    );
    python(&runner, &script);
    [stream, by_name].iter().for_each(|listener| is_empty(listener.accept()));
    is_empty(datagram.recv(&mut [0]));
}

/// In C, since Python's threads take turns. One thread flips an address while the other connects to it.
const RACE: &str = r#"
#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>
static union { struct sockaddr any; struct sockaddr_in in; struct sockaddr_un un; } own, outside, asked;
static void *flip(void *unused) {
    for (volatile unsigned turn = 0;; turn++) memcpy(&asked, turn & 64 ? &own : &outside, sizeof asked);
}
int main(int count, char **arguments) {
    int family = atoi(arguments[1]) ? AF_INET : AF_UNIX, server = socket(family, SOCK_STREAM, 0), reached = 0, refused = 0;
    socklen_t size = family == AF_INET ? sizeof own.in : sizeof own.un, length = size;
    own.any.sa_family = family;
    if (family == AF_INET) own.in.sin_addr.s_addr = htonl(INADDR_LOOPBACK); else strcpy(own.un.sun_path, "own");
    if (bind(server, &own.any, size) || listen(server, 8) || getsockname(server, &own.any, &length)) return 1;
    asked = outside = own;
    if (family == AF_INET) outside.in.sin_port = htons(atoi(arguments[1])); else strcpy(outside.un.sun_path, "out");
    pthread_t flipper;
    pthread_create(&flipper, NULL, flip, NULL);
    for (int round = 0; round < 20000 && (reached < 300 || refused < 300); round++) {
        int client = socket(family, SOCK_STREAM, 0);
        if (connect(client, &asked.any, size)) refused++; else reached++, close(accept(server, NULL, NULL));
        close(client);
    }
    return reached < 300 || refused < 300;
}
"#;

#[test]
#[ignore = "needs root"]
fn two_threads_that_race_on_one_address_reach_only_their_own_listener() {
    let runner = Runner::landlock(&[]);
    let ((tcp, port), unix) = (listener("127.0.0.1"), open_unix_listener(&runner, "docker.sock"));
    runner.write("race.c", RACE);
    // A connection that went astray leaves the program waiting in `accept`.
    let race = format!("timeout 100 ./race {port}; timeout 100 ./race 0");
    let link = format!("ln -s {} out", runner.path("docker.sock").display());
    let outcome = runner.sh(&format!("cc -pthread -o $TMPDIR/race race.c; cd $TMPDIR; {link}; {race}"));
    is_empty(tcp.accept());
    is_empty(unix.accept());
    outcome.ends("passed");
}

#[test]
#[ignore = "needs root"]
fn the_jails_own_servers_behave_as_they_do_outside() {
    let script = r#"
# A port that was found free, or listened on, is free again once its socket is closed.
with socket.socket() as finder:
    finder.bind(("127.0.0.1", 0))
    address = finder.getsockname()
for _ in range(2):
    with socket.socket() as server:
        server.bind(address)
        server.listen()
client = socket.socket()
assert refused(client.connect, address) == "ECONNREFUSED"
server = socket.create_server(address, backlog=1)
client.connect(address)
assert refused(client.connect, address) == "EISCONN"
client.close()
assert server.accept()[0].recv(1) == b"", "the client's close did not arrive"
socket.create_connection(address, source_address=("127.0.0.1", 0)).close()
socket.create_connection(("localhost", address[1]), timeout=60).close()

# A call that waits for room in a backlog holds up no other.
path = os.environ["TMPDIR"] + "/full"
full = socket.create_server(path, family=socket.AF_UNIX, backlog=0)
waiting = [threading.Thread(target=socket.socket(socket.AF_UNIX).connect, args=(path,)) for _ in range(4)]
[thread.start() for thread in waiting]
both = socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True)
for host in ("127.0.0.1", "::1", "0.0.0.0"):
    socket.create_connection((host, both.getsockname()[1])).close()
[full.accept() for _ in waiting]
[thread.join() for thread in waiting]

# Sockets that are closed unused do not pile up in the init, and a process that shields itself can still connect.
for _ in range(5000):
    socket.socket().close()
libc.prctl(4, 0)
socket.create_connection(("::1", both.getsockname()[1]))
"#;
    python(&Runner::landlock(&[]), script);
}

/// The gateway sends the real key to whoever listens there.
#[test]
#[ignore = "needs root"]
fn the_jail_cannot_stand_in_for_a_server_that_the_jobs_variables_name() {
    let mut runner = Runner::landlock(&[]);
    let (sidecar, port) = listener("127.0.0.1");
    runner.set("ANTHROPIC_BASE_URL", format!("http://localhost:{port}/v1"));
    // Nothing of the job's listens here.
    runner.set("APP_URL", "http://localhost:30001");
    let script = format!(
        r#"{PRELUDE}
socket.create_server(("127.0.0.1", 30001))
socket.socket().listen()
def serve(host: str) -> None:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as server:
        server.bind((host, {port}))
        assert refused(server.listen) == "EADDRINUSE"
serve("::1")
print("wait" "ing", flush=True)
while not os.path.exists(open(".git/objects/info/alternates").read().strip() + "/cue"):
    time.sleep(0.01)
serve("127.0.0.1")
"#
    );
    let mut running = runner.start(&["run", "--", "/usr/bin/python3", "-c", &script]);
    running.wait_for("waiting");
    drop(sidecar);
    runner.write(".git/objects/cue", "");
    running.finish().ends("passed");
}

#[test]
#[ignore = "needs root"]
fn a_service_container_in_the_hosts_file_is_reached_through_the_gateway_and_its_other_ports_are_not() {
    let hosts = tempfile::NamedTempFile::new().unwrap();
    fs::write(&hosts, "127.0.0.1 localhost\n127.0.0.9 database 3f2a # a service\n").unwrap();
    fs::set_permissions(&hosts, Permissions::from_mode(0o644)).unwrap();
    let runner = Runner::in_container(&["--file", &format!("{}=/etc/hosts", hosts.path().display())]);
    let [(service, port), (other, other_port)] = ["127.0.0.9"; 2].map(listener);
    service.set_nonblocking(false).unwrap();
    std::thread::spawn(move || service.accept().unwrap().0.write_all(b"hello"));
    runner.policy(&format!("jail: landlock\nnetwork:\n  services: ['database:{port}']"));
    let script = format!(
        "print(socket.create_connection(('database', {port})).recv(5))\nrefused(socket.create_connection, ('database', {other_port}))"
    );
    let outcome = python(&runner, &script);
    assert_eq!((&*outcome.stdout, &outcome.report["egress"][0]["allowed"]), ("b'hello'\n", &1.into()));
    is_empty(other.accept());
}
