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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::boundary::gate::change::Version;
    use crate::boundary::stage::tree::Stamp;

    fn added(path: &str, size: u64, kept: bool) -> Change {
        let stamp = Stamp { inode: 1, size, mode: 0o100_644, uid: 0, gid: 0, modified: (0, 0), changed: (0, 0) };
        Change { path: path.into(), before: None, after: Some(Version::File(stamp)), kept }
    }

    #[test]
    fn a_hundred_thousand_paths_pass_and_one_more_is_refused() {
        let mut changes: Vec<_> = (0..100_000).map(|index| added(&format!("{index:06}"), 1, false)).collect();
        assert_eq!(take_oversize(&mut changes), []);
        changes.push(added("more", 2, false));
        assert_eq!(take_oversize(&mut changes)[0].reason.raw(), "100001 paths changed, and the limit is 100000");
        assert_eq!(changes.len(), 100_000);
    }

    #[test]
    fn two_gibibytes_of_kept_files_pass_beside_a_full_patch_and_one_byte_more_is_refused() {
        let mut changes = vec![added("a", 1 << 30, true), added("b", 1 << 30, true), added("c", 100 << 20, false)];
        assert_eq!(take_oversize(&mut changes), []);
        changes[0] = added("a", (1 << 30) + 1, true);
        let refusals = take_oversize(&mut changes);
        assert_eq!((refusals.len(), refusals[0].path.raw(), changes.len()), (1, "a", 2));
        assert!(refusals[0].reason.raw().ends_with("the kept files over 2048 MiB"));
    }
}
