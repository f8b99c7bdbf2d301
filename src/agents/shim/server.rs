//! The shim's process: it starts the agent, relays its output, and answers its hooks.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use super::hook;
use super::note::Note;
use super::orders::{self, Orders};
use super::relay::Lines;
use super::rules::{Call, denying_rule};
use crate::agents::lines::parse;
use crate::base::secrets::random_token;
use crate::base::verdict::{Failure, Result, Verdict};

const POLL_INTERVAL_MS: u16 = 20;
const MAX_HOOK_BYTES: u64 = 48 << 20;

/// What the shim must know of one agent.
pub trait Protocol: Default + Send + 'static {
    /// The hook before a tool call, and the one after an answer.
    const BEFORE_TOOL: &str;
    const AFTER_ANSWER: &str;
    /// Completes "Stop whatever you no longer need, such as a server, ".
    const HOW_TO_STOP: &str;

    fn call(hook: &Value) -> Call<'_>;

    fn route(log_line: &str) -> Route;

    /// Takes each of the agent's events, and the input of each hook.
    fn observe(&mut self, event: &Value);

    fn running(&mut self) -> Vec<Task>;
}

/// Where a line of the agent's standard error goes.
pub enum Route {
    Log,
    Events,
    /// It repeats an event, or tells of a setting that Cordon chose.
    Nowhere,
}

#[derive(Clone, PartialEq)]
pub struct Task {
    pub id: String,
    pub description: String,
}

struct Shim<P> {
    protocol: P,
    events: Lines,
    log: Lines,
    stdout: File,
    stderr: File,
    /// The tasks that the model was asked about.
    asked: BTreeSet<String>,
}

/// Gives the agent's exit code.
pub fn main<P: Protocol>() -> Result<u8> {
    let token = random_token(32)?;
    run::<P>(token).map_err(|error| Failure::new(Verdict::AgentFailed, format!("could not run the agent: {error}")))
}

fn run<P: Protocol>(token: String) -> io::Result<u8> {
    let (orders, deny) = orders::read()?;
    let (program, arguments) = orders.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    orders.links.iter().try_for_each(|(link, target)| std::os::unix::fs::symlink(target, link))?;
    let ((events, agent_stdout), (log, agent_stderr)) = (Lines::new()?, Lines::new()?);
    let [stdout, stderr] = [io::stdout().as_fd().try_clone_to_owned()?, io::stderr().as_fd().try_clone_to_owned()?];
    let (stdout, stderr, asked) = (stdout.into(), stderr.into(), BTreeSet::new());
    let mut shim = Shim { protocol: P::default(), events, log, stdout, stderr, asked };
    shim.note(&Note::Version { version: version(&orders, program)? })?;

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = format!("{}:{token}", listener.local_addr()?.port());
    let agent = Command::new(program)
        .args(arguments)
        .env(hook::VARIABLE, address)
        .stdout(agent_stdout)
        .stderr(agent_stderr)
        .spawn()?;
    let shim = Arc::new(Mutex::new(shim));
    let hooks = Arc::new(Hooks { shim: Arc::clone(&shim), deny, token });
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let hooks = Arc::clone(&hooks);
            // A hook that gets no reply refuses its call.
            let _ = std::thread::Builder::new().spawn(move || hooks.serve(stream));
        }
    });
    relay(agent, &shim)
}

fn version(orders: &Orders, program: &str) -> io::Result<String> {
    if let Some(version) = &orders.version {
        return Ok(version.clone());
    }
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).split_whitespace().last().unwrap_or_default().to_owned())
}

/// Ends with the agent's process. Its streams may stay open in a process that it left behind.
fn relay<P: Protocol>(mut agent: Child, shim: &Mutex<Shim<P>>) -> io::Result<u8> {
    let events = locked(shim).events.handle()?;
    let log = locked(shim).log.handle()?;
    loop {
        let status = agent.try_wait()?;
        let mut shim = locked(shim);
        shim.drain()?;
        if let Some(status) = status {
            return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
        }
        let open = [(&events, &shim.events), (&log, &shim.log)].into_iter().filter(|(_, lines)| !lines.has_ended);
        let mut watched: Vec<_> = open.map(|(stream, _)| PollFd::new(stream.as_fd(), PollFlags::POLLIN)).collect();
        drop(shim);
        match poll(&mut watched, POLL_INTERVAL_MS) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
    }
}

fn locked<T>(shim: &Mutex<T>) -> MutexGuard<'_, T> {
    shim.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_note(stdout: &mut File, note: &Note) -> io::Result<()> {
    stdout.write_all(format!("{}\n", json!(note)).as_bytes())
}

impl<P: Protocol> Shim<P> {
    fn drain(&mut self) -> io::Result<()> {
        self.events.drain(|line| {
            parse(line).iter().for_each(|event| self.protocol.observe(event));
            self.stdout.write_all(line)
        })?;
        self.log.drain(|line| {
            let text = String::from_utf8_lossy(line);
            match P::route(&text) {
                Route::Log => self.stderr.write_all(line),
                Route::Events => write_note(&mut self.stdout, &Note::Log { line: text.trim_end().to_owned() }),
                Route::Nowhere => Ok(()),
            }
        })
    }

    /// After all that the agent has written.
    fn note(&mut self, note: &Note) -> io::Result<()> {
        self.drain()?;
        write_note(&mut self.stdout, note)
    }

    fn running(&mut self) -> io::Result<Vec<Task>> {
        self.drain()?;
        Ok(self.protocol.running())
    }
}

struct Hooks<P> {
    shim: Arc<Mutex<Shim<P>>>,
    deny: Vec<String>,
    token: String,
}

impl<P: Protocol> Hooks<P> {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        let mut message = Vec::new();
        (&stream).take(MAX_HOOK_BYTES).read_to_end(&mut message)?;
        let input = message.strip_prefix(self.token.as_bytes()).and_then(parse).ok_or(io::ErrorKind::InvalidData)?;
        let refusal = if input["hook_event_name"] == P::AFTER_ANSWER { self.answered()? } else { self.other(input)? };
        let reply = refusal.map_or_else(|| json!({}), |reason| json!({ "decision": "block", "reason": reason }));
        stream.write_all(reply.to_string().as_bytes())
    }

    /// Gives the reason to refuse the call, if there is one.
    fn other(&self, input: Value) -> io::Result<Option<String>> {
        let rule = denying_rule(&self.deny, &P::call(&input)).filter(|_| input["hook_event_name"] == P::BEFORE_TOOL);
        let mut shim = locked(&self.shim);
        shim.protocol.observe(&input);
        shim.note(&Note::Hook { input, denied: rule.is_some() })?;
        Ok(rule.map(|rule| format!("The policy denies this call, by its rule {rule}.")))
    }

    /// Gives what the model must be told before it may end. The referee, outside the jail, limits the wait.
    fn answered(&self) -> io::Result<Option<String>> {
        let list = |tasks: &[Task]| -> String {
            tasks.iter().map(|it| format!("- {} ({})\n", it.description, it.id)).collect()
        };
        let mut shim = locked(&self.shim);
        let running = shim.running()?;
        shim.note(&Note::Answered { running: running.iter().map(|task| task.description.clone()).collect() })?;
        if running.is_empty() {
            return Ok(None);
        }
        let new: Vec<Task> = running.iter().filter(|task| shim.asked.insert(task.id.clone())).cloned().collect();
        drop(shim);
        let news = match new.is_empty() {
            true => format!(
                "This has finished in the background. Read its output:\n{}",
                list(&self.wait_for_one(&running)?)
            ),
            false => format!(
                "This is still running in the background, and the run cannot pass while it is:\n{}Stop whatever you no \
                 longer need, such as a server, {}. To wait for the rest, end your turn: you will be told when it finishes.\n",
                list(&new),
                P::HOW_TO_STOP
            ),
        };
        let prompt = news + "Only your last message is shown to anyone, so give your whole answer again in it.";
        locked(&self.shim).note(&Note::Resumed { prompt: prompt.clone() })?;
        Ok(Some(prompt))
    }

    /// Returns those that have finished.
    fn wait_for_one(&self, tasks: &[Task]) -> io::Result<Vec<Task>> {
        loop {
            std::thread::sleep(Duration::from_millis(POLL_INTERVAL_MS.into()));
            let running = locked(&self.shim).running()?;
            let finished: Vec<Task> = tasks.iter().filter(|task| !running.contains(task)).cloned().collect();
            if !finished.is_empty() {
                return Ok(finished);
            }
        }
    }
}
