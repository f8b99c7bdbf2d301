//! Has git write the patch, in an empty repository of our own. The two sides reach it as a stream of
//! bytes, so it sees no file, attribute or setting that the agent made.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use crate::base::host::Git;

pub struct Blob {
    /// As git writes it, such as `0o100644`.
    pub mode: u32,
    pub bytes: Vec<u8>,
}

pub struct FilePair {
    pub path: Vec<u8>,
    pub old: Option<Blob>,
    pub new: Option<Blob>,
}

#[derive(Default)]
pub struct Patch {
    pub text: Vec<u8>,
    /// Insertions and deletions by path; none for a binary file.
    pub lines: HashMap<Vec<u8>, Option<(u64, u64)>>,
}

/// The repository is thrown away, so nothing is compressed or synced. Odd names are the gate's to judge.
const CONFIG: &str = "[core]\nbare = true\nfsync = none\nprotectNTFS = false\nprotectHFS = false\n\
                      [pack]\ncompression = 0\n[fastimport]\nunpackLimit = 0\n";
const SHA256: &str = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";

/// A binary patch names objects, so `sha256` must say how the checkout names its own.
pub fn write(
    git: &Git,
    scratch: &Path,
    sha256: bool,
    pairs: impl Iterator<Item = io::Result<FilePair>>,
) -> io::Result<Patch> {
    let folder = tempfile::Builder::new().prefix("patch-").tempdir_in(scratch)?;
    let git_dir = folder.path();
    fs::create_dir(git_dir.join("objects"))?;
    fs::create_dir(git_dir.join("refs"))?;
    fs::write(git_dir.join("HEAD"), "ref: refs/heads/none\n")?;
    fs::write(git_dir.join("config"), [CONFIG, if sha256 { SHA256 } else { "" }].concat())?;

    let stream = import_stream(tempfile::tempfile_in(git_dir)?, pairs)?;
    Git::output(git.in_own(git_dir).args(["fast-import", "--quiet", "--depth=0"]).stdin(stream))?;
    let arguments = ["diff-tree", "-r", "-z", "--numstat", "--patch", "--binary", "--no-renames", "old", "new"];
    split(Git::output(git.in_own(git_dir).args(arguments).arg("--"))?)
}

/// Two unrelated commits, `old` and `new`, that hold only the changed paths.
fn import_stream(file: File, pairs: impl Iterator<Item = io::Result<FilePair>>) -> io::Result<File> {
    let mut stream = BufWriter::new(file);
    let mut listings = [String::new(), String::new()];
    let mut mark = 0;
    for pair in pairs {
        let FilePair { path, old, new } = pair?;
        let quoted: String = path.iter().map(|byte| format!("\\{byte:03o}")).collect();
        for (blob, listing) in [old, new].into_iter().zip(&mut listings) {
            let Some(Blob { mode, bytes }) = blob else { continue };
            mark += 1;
            write!(stream, "blob\nmark :{mark}\ndata {}\n", bytes.len())?;
            stream.write_all(&bytes)?;
            listing.push_str(&format!("M {mode:o} :{mark} \"{quoted}\"\n"));
        }
    }
    for (branch, listing) in ["old", "new"].into_iter().zip(listings) {
        write!(stream, "commit refs/heads/{branch}\ncommitter Cordon <> 0 +0000\ndata 0\n{listing}\n")?;
    }
    let mut file = stream.into_inner()?;
    file.rewind()?;
    Ok(file)
}

/// Git prints `INSERTIONS\tDELETIONS\tPATH\0` for each path, then `\0`, then the patch.
fn split(mut output: Vec<u8>) -> io::Result<Patch> {
    let mut lines = HashMap::new();
    let mut start = 0;
    for record in output.split_inclusive(|byte| *byte == 0) {
        start += record.len();
        if record == b"\0" {
            break;
        }
        let fields: Vec<_> = record[..record.len() - 1].splitn(3, |byte| *byte == b'\t').collect();
        let [insertions, deletions, path] = fields[..] else {
            return Err(io::Error::other("git printed its counts in an unknown form"));
        };
        let number = |digits| std::str::from_utf8(digits).ok()?.parse().ok();
        lines.insert(path.to_vec(), number(insertions).zip(number(deletions)));
    }
    output.drain(..start);
    Ok(Patch { text: output, lines })
}
