//! Reads both sides of each change, looks for secrets in them, and hands them on without any.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::change::{Change, Version};
use super::compare::Sides;
use super::patch::{Blob, FilePair};
use super::refusal::{refused, shown};
use super::rules::fits_a_patch;
use super::size::MAX_PATCH_BYTES;
use crate::base::event::{Place, RefusedPath, Sighting};
use crate::base::secrets::{Found, Secrets};
use crate::boundary::stage::Stage;
use crate::boundary::stage::tree::Stamp;

pub struct Inspector<'a> {
    pub stage: &'a Stage,
    pub sides: &'a Sides,
    pub secrets: &'a Secrets,
    pub sightings: Vec<Sighting>,
    pub refused: Vec<RefusedPath>,
}

impl Inspector<'_> {
    /// Returns what the patch is to hold of this change, if anything.
    pub fn inspect(&mut self, change: &Change) -> io::Result<Option<FilePair>> {
        let path = change.path.as_os_str().as_bytes();
        if change.before.is_none() {
            self.saw(&change.path, self.secrets.find(path));
        }
        if change.kept {
            match &change.after {
                Some(Version::File(_)) => self.search(&change.path, self.sides.copy.file(&change.path)?.0),
                Some(Version::Link(target)) => self.search(&change.path, target.as_os_str().as_bytes()),
                None => Ok(Vec::new()),
            }
            .map(|found| self.saw(&change.path, found))?;
            return Ok(None);
        }
        let old = change.before.as_ref().map(|before| blob(before, |stamp| self.old_contents(&change.path, stamp)));
        let new = change.after.as_ref().map(|after| blob(after, |_| read_all(self.sides.copy.file(&change.path)?.0)));
        let pair = FilePair { path: path.to_vec(), old: old.transpose()?, new: new.transpose()? };
        let pair = self.cleared(&change.path, pair)?.filter(|_| fits_a_patch(&change.path, change.outcome().as_ref()));
        Ok(pair.map(|pair| self.as_git_reads_it(&change.path, pair)))
    }

    /// `git apply` compares a file in Git LFS by its pointer, so that is what the patch must start from.
    fn as_git_reads_it(&self, path: &Path, mut pair: FilePair) -> FilePair {
        if let (Some(old), Some(repository)) = (&mut pair.old, self.stage.baseline.repository_of(path))
            && let Some(pointer) = repository.lfs_pointer(path, &old.bytes)
        {
            old.bytes = pointer;
        }
        pair
    }

    /// Notes the secrets that the change brings, and redacts those and any that the file already had.
    fn cleared(&mut self, path: &Path, mut pair: FilePair) -> io::Result<Option<FilePair>> {
        let (old, new) = (bytes_of(pair.old.as_ref()), bytes_of(pair.new.as_ref()));
        let refusals = self.refused.len();
        let (in_old, in_new) = (self.secrets.find(old), self.search(path, new)?);
        if self.refused.len() > refusals {
            return Ok(None);
        }
        if in_old.is_empty() && in_new.is_empty() && self.secrets.find(&pair.path).is_empty() {
            return Ok(Some(pair));
        }
        // A secret that the file held before is a leak only on a line that the agent wrote.
        let on_new_lines = self.secrets.find(&new_lines(old, new));
        self.saw(path, in_new.into_iter().filter(|found| !in_old.contains(found) || on_new_lines.contains(found)));

        let blobs = pair.old.iter_mut().chain(&mut pair.new).map(|blob| &mut blob.bytes);
        for bytes in blobs.chain([&mut pair.path]) {
            *bytes = self.secrets.redact_bytes(bytes).into_owned();
            if !self.secrets.find(bytes).is_empty() {
                self.refused.push(refused(path, "it holds a secret in a form that cannot be redacted from the patch"));
                return Ok(None);
            }
        }
        Ok(Some(pair))
    }

    fn search(&mut self, path: &Path, contents: impl Read) -> io::Result<Vec<Found>> {
        let (mut reader, mut scanner) = (BufReader::with_capacity(1 << 16, contents), self.secrets.scanner());
        while let length @ 1.. = reader.fill_buf()?.len() {
            scanner.feed(reader.buffer());
            reader.consume(length);
        }
        self.refused
            .extend(scanner.opaque().map(|why| refused(path, format!("it cannot be searched for secrets: {why}"))));
        Ok(scanner.found())
    }

    fn saw(&mut self, path: &Path, found: impl IntoIterator<Item = Found>) {
        let place = Place::Changes { path: shown(path) };
        let sighting = |Found { decoy, label }| Sighting { decoy, label, place: place.clone() };
        self.sightings.extend(found.into_iter().map(sighting));
    }

    /// If the checkout's file has changed meanwhile, nothing will be applied, but the patch should still
    /// hold the agent's work alone. Git's own copy serves where it can.
    fn old_contents(&self, path: &Path, stamp: &Stamp) -> io::Result<Vec<u8>> {
        if let Some(original) = self.sides.original(path, stamp) {
            return read_all(original);
        }
        let staged = self.stage.baseline.repository_of(path).and_then(|repository| repository.staged_contents(path));
        let (exact, other) = match staged {
            Some(bytes) if bytes.len() as u64 == stamp.size => (Some(bytes), None),
            staged => (None, staged),
        };
        let current = || read_all(self.sides.checkout.file(path).ok()?.0).ok();
        Ok(exact.or_else(current).or(other).unwrap_or_default())
    }
}

fn blob(version: &Version, read: impl FnOnce(&Stamp) -> io::Result<Vec<u8>>) -> io::Result<Blob> {
    Ok(match version {
        Version::File(stamp) if stamp.is_executable() => Blob { mode: 0o100_755, bytes: read(stamp)? },
        Version::File(stamp) => Blob { mode: 0o100_644, bytes: read(stamp)? },
        Version::Link(target) => Blob { mode: 0o120_000, bytes: target.as_os_str().as_bytes().to_vec() },
    })
}

fn bytes_of(blob: Option<&Blob>) -> &[u8] {
    blob.map_or(&[], |blob| &blob.bytes)
}

fn read_all(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_PATCH_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn new_lines(old: &[u8], new: &[u8]) -> Vec<u8> {
    let is_end = |byte: &u8| *byte == b'\n';
    let known: HashSet<&[u8]> = old.split(is_end).collect();
    new.split(is_end).filter(|line| !known.contains(line)).collect::<Vec<_>>().join(&b'\n')
}
