//! How large a change may be.

use std::path::Path;

use super::change::Change;
use super::refusal::refused;
use crate::base::event::RefusedPath;

pub const MAX_PATCH_BYTES: u64 = 100 << 20;
pub const MAX_KEPT_BYTES: u64 = 2 << 30;
pub const MAX_PATHS: usize = 100_000;

/// Takes the largest changes out until the rest fits, so that one huge file does not cost the patch the other work.
pub fn take_oversize(changes: &mut Vec<Change>) -> Vec<RefusedPath> {
    let mut refusals = Vec::new();
    changes.sort_by_key(Change::size);
    if changes.len() > MAX_PATHS {
        let reason = format!("{} paths changed, and the limit is {MAX_PATHS}", changes.len());
        refusals.push(refused(Path::new("."), reason));
        changes.truncate(MAX_PATHS);
    }
    let (mut patch_left, mut kept_left) = (MAX_PATCH_BYTES, MAX_KEPT_BYTES);
    changes.retain(|change| {
        let (left, limit, what) = match change.kept {
            false => (&mut patch_left, MAX_PATCH_BYTES, "the patch"),
            true => (&mut kept_left, MAX_KEPT_BYTES, "the kept files"),
        };
        let Some(rest) = left.checked_sub(change.size()) else {
            let reason = format!("it is too large: {} bytes take {what} over {} MiB", change.size(), limit >> 20);
            refusals.push(refused(&change.path, reason));
            return false;
        };
        *left = rest;
        true
    });
    changes.sort_by(|one, other| one.path.cmp(&other.path));
    refusals
}
