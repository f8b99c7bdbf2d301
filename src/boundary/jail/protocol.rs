//! What the supervisor and the init say to each other, as lines of JSON on the init's standard input.
//!
//! [`Greeting`] in; descriptors out; [`Start`] in, once the probes have passed; [`Ending`] out.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::plan::Quota;

/// The answer is the init's pidfd, the three standard streams, then one socket per entry of `udp`.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub udp: Vec<bool>,
    pub output_is_socket: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Start {
    pub argv: Vec<OsString>,
    pub variables: BTreeMap<String, String>,
    pub folder: PathBuf,
    pub quota: Quota,
    /// Where the jail can use up disk.
    pub writable: Vec<PathBuf>,
    pub rewrites: Vec<(PathBuf, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Ending {
    Exited {
        code: i32,
    },
    NotStarted {
        cause: String,
    },
    /// `key` is the one under `limits`.
    OverQuota {
        key: String,
        reason: String,
    },
}

pub(super) fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
