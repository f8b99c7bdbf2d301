//! Refuses, as a run does, a file in which a secret could hide from the search.

use super::branch::Change;
use super::tree::{self, SUBMODULE};
use crate::base::event::RefusedPath;
use crate::base::secrets::Secrets;
use crate::base::verdict::{Result, Step};
use crate::boundary::gate;
use crate::trust::Mirror;

/// Call it after the gate, which bounds the size of the changes.
pub fn refuse(mirror: &Mirror, change: &Change, secrets: &Secrets) -> Result<()> {
    let step = "read the changed tree";
    let before = tree::list(mirror, &change.parent).or_invalid(step)?;
    let mut written = tree::list(mirror, &change.tree).or_invalid(step)?;
    written.retain(|path, entry| entry.mode != SUBMODULE && before.get(path) != Some(&*entry));
    let blobs = tree::read(mirror, written.values().collect()).or_invalid(step)?;
    let refused = written.iter().filter_map(|(path, entry)| {
        let mut scanner = secrets.scanner();
        scanner.feed(blobs.get(entry.object.as_str())?);
        let reason = format!("it cannot be searched for secrets: {}", scanner.opaque()?);
        Some(RefusedPath { path: path.to_string_lossy().into(), reason: reason.into(), fix: None })
    });
    gate::refusal_of(&refused.collect::<Vec<_>>()).map_or(Ok(()), Err)
}
