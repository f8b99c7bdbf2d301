//! `--output-schema`: Cordon itself holds the agent's answer to the schema.

use super::session::Session;
use crate::base::event::Event;
use crate::base::schema::OutputSchema;
use crate::report::ReportDir;

/// Fails a run that would pass, unless its answer is valid. The answer is the redacted one, as later steps get it.
pub(super) fn check(session: &Session, schema: Option<&OutputSchema>) {
    let Session { journal, directory, .. } = session;
    let Some(schema) = schema.filter(|_| journal.outcome().is_ok()) else { return };
    let written = schema
        .check(journal.answer().raw())
        .and_then(|result| directory.write(ReportDir::RESULT, format!("{result:#}\n").as_bytes()).map(|()| result));
    journal.emit(written.map_or_else(Event::Failed, |result| Event::ResultChecked { result }));
}
