//! Passes the agent's output on, with notes among its events.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::json;

use super::note::Note;
use super::protocol::{Protocol, Route, Task};
use super::socket::Lines;
use crate::agents::lines::parse;

pub(super) struct Relay<P> {
    pub protocol: P,
    pub events: Lines,
    pub log: Lines,
    stdout: File,
    stderr: File,
}

pub(super) fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write_note(stdout: &mut File, note: &Note) -> io::Result<()> {
    stdout.write_all(format!("{}\n", json!(note)).as_bytes())
}

impl<P: Protocol> Relay<P> {
    /// With the agent's standard output and error.
    pub fn new() -> io::Result<(Self, [OwnedFd; 2])> {
        let ((events, agent_stdout), (log, agent_stderr)) = (Lines::new()?, Lines::new()?);
        let stdout = io::stdout().as_fd().try_clone_to_owned()?.into();
        let stderr = io::stderr().as_fd().try_clone_to_owned()?.into();
        Ok((Self { protocol: P::default(), events, log, stdout, stderr }, [agent_stdout, agent_stderr]))
    }

    pub fn drain(&mut self) -> io::Result<()> {
        self.events.drain(|line| {
            parse(line).iter().for_each(|event| self.protocol.observe(event));
            self.stdout.write_all(line)
        })?;
        self.log.drain(|line| {
            let text = String::from_utf8_lossy(line);
            match self.protocol.route(&text) {
                Route::Log => self.stderr.write_all(line),
                Route::Events => write_note(&mut self.stdout, &Note::Log { line: text.trim_end().to_owned() }),
                Route::Nowhere => Ok(()),
            }
        })
    }

    /// After all that the agent has written.
    pub fn note(&mut self, note: &Note) -> io::Result<()> {
        self.drain()?;
        write_note(&mut self.stdout, note)
    }

    pub fn running(&mut self) -> io::Result<Vec<Task>> {
        self.drain()?;
        Ok(self.protocol.running())
    }
}
