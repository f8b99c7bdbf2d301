//! After the jail is dead: the gate, then the report.

use super::announce::announce;
use super::inputs::Inputs;
use super::rehearsal;
use super::session::Session;
use crate::base::console;
use crate::base::event::{Changes, Event};
use crate::base::verdict::{Failure, Result};
use crate::boundary::gate;
use crate::boundary::stage::Stage;
use crate::report::{Mode, ReportDir};

/// Writes the patch whatever the verdict, and applies it only if nothing speaks against that.
pub(super) fn gate(session: &Session, inputs: &Inputs, stage: &Stage) -> Result<()> {
    let (journal, directory) = (&session.journal, &session.directory);
    let scratch = session.scratch()?;
    let review_in = |folder| gate::review(stage, &inputs.policy.files, &inputs.trusted_files, &inputs.secrets, folder);
    // The jail may have filled the disk, and its work must not be lost for that.
    let review = review_in(scratch.path()).or_else(|first| review_in(scratch.for_small_files()).map_err(|_| first))?;
    let changes = review.changes();
    tracing::debug!(files = changes.files.len(), "reviewed the changes");
    journal.emit(Event::Changes(changes.clone()));
    review.sightings().into_iter().for_each(|sighting| journal.emit(Event::Sighting(sighting)));
    directory.write(ReportDir::PATCH, review.patch())?;
    review.refusal().map_or(Ok(()), Err)?;
    if journal.outcome().is_err() || session.job.mode() != Mode::Run {
        return Ok(());
    }
    if !changes.files.is_empty() {
        // Shows that a report can be written before the checkout changes, and is what SIGKILL would leave.
        directory.write_report(
            &journal.report(Err(Failure::boundary("the run ended while its changes were being applied"))),
        )?;
    }
    journal.close()?;
    review.apply(stage)?;
    journal.emit(Event::Changes(Changes { applied: true, ..changes }));
    Ok(())
}

/// Writes the report, tells the terminal and the CI, and returns the exit code.
pub(super) async fn conclude(session: Session) -> u8 {
    let Session { job, ci, directory, journal, scratch, .. } = session;
    let mut report = journal.report(journal.outcome());
    if job.mode() == Mode::Scripted {
        report = journal.report(rehearsal::judge(&report, journal.outcome()));
    }
    // First the report, which a cancelled job has only seconds for; and again if the scratch had filled its disk.
    let written = directory.write_report(&report);
    let removed = scratch.map(|scratch| scratch.remove());
    if let Err(failure) = written.or_else(|_| directory.write_report(&report)) {
        journal.fail(failure);
        report = journal.report(journal.outcome());
    }
    tracing::debug!("wrote the report and removed the scratch folder");
    if let Ok(Err(failure)) = removed {
        console::warn(format!("{failure}; the next run will try again"));
    }
    announce(&job, &ci, &directory, &journal, &report).await;
    report.exit_code
}
