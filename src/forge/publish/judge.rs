//! The gate once more, on what git made of the patch rather than on what the patch or the report claims.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::branch::Change;
use crate::base::host::Git;
use crate::base::secrets::Secrets;
use crate::base::verdict::{Failure, Result, Step, Verdict};
use crate::boundary::gate::{self, MAX_PATCH_BYTES, MAX_PATHS, Node, Rules};
use crate::trust::Mirror;

const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

#[derive(PartialEq, Eq)]
struct Entry {
    mode: u32,
    object: String,
    size: u64,
}

type Tree = BTreeMap<PathBuf, Entry>;

pub fn judge(mirror: &Mirror, change: &Change, rules: &Rules, secrets: &Secrets) -> Result<()> {
    let step = "read the changed tree";
    let (before, after) =
        (list(mirror, &change.parent).or_invalid(step)?, list(mirror, &change.tree).or_invalid(step)?);
    let changed: BTreeSet<_> =
        before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)).collect();
    let written: Vec<_> = changed.iter().filter_map(|path| after.get_key_value(*path)).collect();
    if changed.len() > MAX_PATHS || written.iter().map(|(_, entry)| entry.size).sum::<u64>() > MAX_PATCH_BYTES {
        let reason = format!("the changes are over the limit of {MAX_PATHS} paths or {} MiB", MAX_PATCH_BYTES >> 20);
        return Err(Failure::new(Verdict::ChangesRefused, reason));
    }

    let links = before.values().filter(|entry| entry.mode == LINK);
    let wanted = written.iter().map(|(_, entry)| *entry).filter(|entry| entry.mode != SUBMODULE).chain(links);
    let blobs = read(mirror, wanted.collect()).or_invalid(step)?;
    let contents = |entry: &Entry| blobs.get(entry.object.as_str()).map_or(&[][..], Vec::as_slice);
    for (path, entry) in written {
        let found =
            [path.as_os_str().as_bytes(), contents(entry)].into_iter().flat_map(|bytes| secrets.find(bytes)).next();
        if let Some(found) = found {
            let reason = format!("the value of {} is in {}", found.label, secrets.redact(&path.to_string_lossy()));
            return Err(Failure::new(Verdict::Leak, reason).with_fix("revoke it, and delete the run's artifact"));
        }
    }

    let node = |entry: &Entry| Node::of_mode(entry.mode, || OsStr::from_bytes(contents(entry)).into());
    let layout: BTreeMap<_, _> = before.iter().map(|(path, entry)| (path.clone(), node(entry))).collect();
    let edits: Vec<_> = changed.into_iter().map(|path| (path.clone(), after.get(path).map(node))).collect();
    gate::refusal_of(&rules.judge(&layout, &edits)).map_or(Ok(()), Err)
}

/// Git prints `MODE TYPE OBJECT SIZE\tPATH\0` for each entry, with `-` as a submodule's size.
fn list(mirror: &Mirror, tree: &str) -> io::Result<Tree> {
    let listing = Git::output(mirror.command().args(["ls-tree", "-r", "-z", "--long", tree]))?;
    let parse = |record: &[u8]| {
        let (fields, path) = record.split_at(memchr::memchr(b'\t', record)?);
        let [mode, _, object, size] = std::str::from_utf8(fields).ok()?.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let size = if size == "-" { 0 } else { size.parse().ok()? };
        let entry = Entry { mode: u32::from_str_radix(mode, 8).ok()?, object: object.to_owned(), size };
        Some((OsStr::from_bytes(&path[1..]).into(), entry))
    };
    let records = listing.split(|byte| *byte == 0).filter(|record| !record.is_empty());
    records.map(parse).collect::<Option<_>>().ok_or_else(unknown_form)
}

/// Git prints an empty header line, the contents and a line end for each.
fn read<'a>(mirror: &Mirror, entries: Vec<&'a Entry>) -> io::Result<BTreeMap<&'a str, Vec<u8>>> {
    let names: String = entries.iter().flat_map(|entry| [entry.object.as_str(), "\n"]).collect();
    let output = super::branch::feed(mirror.command().args(["cat-file", "--batch="]), names.as_bytes())?;
    let mut rest = &output[..];
    let mut next = |entry: &'a Entry| {
        let (contents, after) = rest.strip_prefix(b"\n")?.split_at_checked(usize::try_from(entry.size).ok()?)?;
        rest = after.strip_prefix(b"\n")?;
        Some((entry.object.as_str(), contents.to_vec()))
    };
    entries.into_iter().map(&mut next).collect::<Option<_>>().ok_or_else(unknown_form)
}

fn unknown_form() -> io::Error {
    io::Error::other("git printed it in an unknown form")
}
