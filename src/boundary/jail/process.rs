//! A jail from the supervisor's side: start it, run one command in it, and wait until it has ended.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{Backlog, SockaddrIn, bind, listen};
use nix::unistd::Pid;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::plan::{Mount, Plan};
use super::protocol::{Ending, Greeting, Start, line};
use super::{launcher, layout, obstacle};
use crate::base::sys;
use crate::base::verdict::{Failure, Result, Step};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);

/// A listener to make inside the jail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listener {
    pub address: SocketAddrV4,
    pub udp: bool,
}

pub struct Program {
    pub argv: Vec<OsString>,
    pub folder: PathBuf,
    /// A pipe can be reopened through `/proc` and written to by any process in the jail. A socket cannot.
    pub output_is_socket: bool,
}

/// The supervisor's ends of the program's standard streams.
pub struct Streams {
    pub stdin: File,
    pub stdout: File,
    pub stderr: File,
}

/// A jail that is built and waiting. Dropping it ends everything inside.
pub struct Jail {
    bubblewrap: Bubblewrap,
    control: BufReader<UnixStream>,
    init: AsyncFd<OwnedFd>,
    start: Start,
    received: Vec<u8>,
}

impl Jail {
    /// Returns the listeners as bound sockets, in order. Call it on a thread that outlives the jail, as
    /// the kernel ties `--die-with-parent` to the thread.
    pub async fn build(
        plan: &Plan,
        folder: &Path,
        program: Program,
        listeners: &[Listener],
    ) -> Result<(Self, Streams, Vec<OwnedFd>)> {
        let mounts = layout::prepare(plan, folder).or_boundary("write the jail's files")?;
        mounts.iter().for_each(|mount| tracing::trace!(?mount));
        let start = Start {
            argv: program.argv,
            variables: plan.variables.clone(),
            folder: program.folder,
            quota: plan.quota,
            writable: writable_folders(&mounts),
            rewrites: plan.rewrites.clone(),
        };
        let (mut bubblewrap, mut control) =
            spawn(launcher::command(plan, mounts, folder)?).or_boundary("start bubblewrap")?;
        tracing::debug!(folder = %folder.display(), "started bubblewrap");
        let greeting = Greeting {
            udp: listeners.iter().map(|listener| listener.udp).collect(),
            output_is_socket: program.output_is_socket,
        };
        let greeted =
            timeout(START_TIMEOUT, greet(&mut control, &greeting)).await.unwrap_or_else(|late| Err(late.into()));
        let (init, streams, sockets) = match greeted {
            Ok(handed_out) => handed_out,
            Err(error) => {
                drop(control);
                return Err(obstacle::not_started(&error_output(&mut bubblewrap, &error).await));
            }
        };
        let jail = Self { bubblewrap, control: BufReader::new(control), init, start, received: Vec::new() };
        for (socket, listener) in sockets.iter().zip(listeners) {
            open_listener(socket, listener).or_boundary(format!("listen on {} in the jail", listener.address))?;
        }
        tracing::debug!(folder = %folder.display(), "the jail is built");
        Ok((jail, streams, sockets))
    }

    pub(crate) async fn start(&mut self) -> Result<()> {
        let message = line(&self.start).or_boundary("encode the command")?;
        self.control.write_all(&message).await.or_boundary("start the command in the jail")
    }

    /// Waits for the program to end. May be cancelled and called again.
    pub async fn ending(&mut self) -> Result<Ending> {
        let received = self.control.read_until(b'\n', &mut self.received).await;
        match received.and_then(|_| Ok(serde_json::from_slice(&self.received)?)) {
            Ok(ending) => Ok(ending),
            Err(error) => {
                Err(Failure::boundary(format!("the jail broke: {}", error_output(&mut self.bubblewrap, &error).await)))
            }
        }
    }

    /// Returns only once no process of the jail is left: the kernel lets process 1 exit last.
    pub async fn end(mut self) -> Result<()> {
        sys::pidfd_kill(self.init.as_fd()).or_boundary("end the jail")?;
        let exit = timeout(EXIT_TIMEOUT, self.init.readable()).await.or_boundary("wait for the jail to end")?;
        exit.or_boundary("wait for the jail to end")?.retain_ready();
        self.bubblewrap.0.kill().await.or_boundary("collect bubblewrap")
    }
}

impl Drop for Jail {
    fn drop(&mut self) {
        // If this fails, the closed control socket and bubblewrap's death each end the init too.
        let _ = sys::pidfd_kill(self.init.as_fd());
    }
}

struct Bubblewrap(Child);

impl Drop for Bubblewrap {
    /// Kills the whole group. During start-up bubblewrap's child waits for its parent, and would wait forever.
    fn drop(&mut self) {
        // There is an id only until the process is collected, so it cannot be someone else's.
        if let Some(id) = self.0.id() {
            let _ = killpg(Pid::from_raw(id.cast_signed()), Signal::SIGKILL);
        }
    }
}

fn writable_folders(mounts: &[Mount]) -> Vec<PathBuf> {
    mounts
        .iter()
        .filter(|mount| matches!(mount, Mount::Bind { writable: true, .. }))
        .map(|mount| mount.target().into())
        .collect()
}

fn spawn(mut command: std::process::Command) -> io::Result<(Bubblewrap, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    // Its own process group, so that Ctrl-C reaches Cordon alone and ends as `cancelled`.
    command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    Ok((Bubblewrap(Command::from(command).spawn()?), UnixStream::from_std(ours)?))
}

async fn greet(control: &mut UnixStream, greeting: &Greeting) -> io::Result<(AsyncFd<OwnedFd>, Streams, Vec<OwnedFd>)> {
    control.write_all(&line(greeting)?).await?;
    let next = async || control.async_io(Interest::READABLE, || sys::receive_descriptor(control.as_fd())).await;
    let init = sys::pidfd_watch(next().await?)?;
    let streams = Streams { stdin: next().await?.into(), stdout: next().await?.into(), stderr: next().await?.into() };
    let mut sockets = Vec::new();
    for _ in &greeting.udp {
        sockets.push(next().await?);
    }
    Ok((init, streams, sockets))
}

/// The supervisor binds the socket, since it owns the jail's user namespace and only the owner may bind low ports.
fn open_listener(socket: &OwnedFd, listener: &Listener) -> nix::Result<()> {
    bind(socket.as_raw_fd(), &SockaddrIn::from(listener.address))?;
    if listener.udp { Ok(()) } else { listen(socket, Backlog::MAXCONN) }
}

/// What bubblewrap or the init printed before it exited.
async fn error_output(Bubblewrap(bubblewrap): &mut Bubblewrap, otherwise: &io::Error) -> String {
    let mut said = Vec::new();
    let stderr = bubblewrap.stderr.take();
    let finish = async {
        if let Some(stderr) = stderr {
            stderr.take(64 * 1024).read_to_end(&mut said).await?;
        }
        bubblewrap.wait().await
    };
    match timeout(Duration::from_secs(2), finish).await {
        _ if !said.is_empty() => String::from_utf8_lossy(&said).trim().to_owned(),
        Ok(Ok(status)) => format!("bubblewrap ended ({status})"),
        _ => otherwise.to_string(),
    }
}
