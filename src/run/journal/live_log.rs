//! Prints on a thread of its own, so that a log that nobody reads cannot hold up a verdict.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use crate::base::console::{Line, Stream};

const MAX_WAITING: usize = 4096;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

enum Message {
    Print(Line),
    Flush(SyncSender<()>),
}

pub struct LiveLog(SyncSender<Message>);

impl LiveLog {
    pub fn start() -> Self {
        let (sender, messages) = sync_channel(MAX_WAITING);
        std::thread::spawn(move || {
            for message in messages {
                match message {
                    Message::Print(line) => line.print_within_allowance(Stream::Err),
                    Message::Flush(done) => drop(done),
                }
            }
        });
        Self(sender)
    }

    /// Drops the line if too many are waiting; `events.jsonl` still has its event.
    pub fn print(&self, line: Line) {
        let _ = self.0.try_send(Message::Print(line));
    }

    pub fn flush(&self) {
        let (done, dropped) = sync_channel(0);
        if self.0.try_send(Message::Flush(done)).is_ok() {
            let _ = dropped.recv_timeout(FLUSH_TIMEOUT);
        }
    }
}
