//! Tells the terminal and the CI how a run ended.

use std::sync::Arc;
use std::time::Duration;

use super::job::Job;
use super::journal::Journal;
use crate::base::console::{Line, Stream, Tone};
use crate::boundary::referee::Subject;
use crate::forge::Ci;
use crate::report::{Mode, Report, ReportDir, terminal};

const ANNOUNCE_TIMEOUT: Duration = Duration::from_millis(2500);

pub(super) async fn announce(job: &Job, ci: &Ci, directory: &ReportDir, journal: &Arc<Journal>, report: &Report) {
    tokio::spawn(leave_if_cancelled(journal.clone(), report.exit_code));
    journal.log.flush();
    ci.end();
    // A plain command's standard output stays its own.
    let stream = if job.subject() == Subject::Command && job.mode() == Mode::Run { Stream::Err } else { Stream::Out };
    let footer = Line::new(Tone::Faint, format!("\nReport: {}", directory.path().display()));
    [Line::plain("")].into_iter().chain(terminal::render(report)).chain([footer]).for_each(|line| line.print(stream));
    ci.announce(report, directory).await;
}

/// What is left is telling others, and a log that nobody reads or a slow forge must not outlast a signal.
async fn leave_if_cancelled(journal: Arc<Journal>, exit_code: u8) {
    journal.cancelled().await;
    tokio::time::sleep(ANNOUNCE_TIMEOUT).await;
    std::process::exit(exit_code.into());
}
