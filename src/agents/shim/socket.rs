//! Takes whole lines from one of the agent's streams, without waiting for any.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

/// The boundary ends a run at a line of this length, so a longer one need not be held whole.
const MAX_LINE: usize = 64 << 20;

pub(super) struct Lines {
    stream: UnixStream,
    unfinished: Vec<u8>,
    pub has_ended: bool,
}

impl Lines {
    /// With the agent's end. It is a socket, since a command could open a pipe again through `/proc` and forge events.
    pub fn new() -> io::Result<(Self, OwnedFd)> {
        let (stream, theirs) = UnixStream::pair()?;
        stream.set_nonblocking(true)?;
        Ok((Self { stream, unfinished: Vec::new(), has_ended: false }, theirs.into()))
    }

    /// For waiting on.
    pub fn handle(&self) -> io::Result<UnixStream> {
        self.stream.try_clone()
    }

    /// Hands `take` each line that the agent has written so far.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while !self.has_ended {
            let count = match self.stream.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                count => count?,
            };
            self.has_ended = count == 0;
            let is_cut_short = self.has_ended && !self.unfinished.is_empty();
            let read = if is_cut_short { b"\n" } else { &buffer[..count] };
            for piece in read.split_inclusive(|byte| *byte == b'\n') {
                self.unfinished.extend_from_slice(piece);
                if piece.ends_with(b"\n") || self.unfinished.len() >= MAX_LINE {
                    take(&std::mem::take(&mut self.unfinished))?;
                }
            }
        }
        Ok(())
    }
}
