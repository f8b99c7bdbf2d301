//! The report directory as another job left it.

use std::path::Path;

use ring::digest::{Context, SHA256};
use serde_json::Value;

use crate::base::document;
use crate::base::secrets::{self, Secrets};
use crate::base::verdict::{Failure, Result, Step, Verdict};
use crate::boundary::gate::MAX_PATCH_BYTES;
use crate::report::{Mode, Report, ReportDir, SCHEMA};

const MAX_REPORT_BYTES: usize = 128 << 20;

/// A patch holds both sides of a change, and spells binary files out as text.
const MAX_PATCH_FILE_BYTES: usize = 3 * MAX_PATCH_BYTES as usize;

pub struct Artifact {
    report: Report,
    pub patch: Vec<u8>,
}

impl Artifact {
    pub fn read(folder: &Path) -> Result<Self> {
        let file = folder.join(ReportDir::REPORT);
        let step = format!("read {}", file.display());
        let report: Value = serde_json::from_slice(&read_file(&file, MAX_REPORT_BYTES)?).or_invalid(&step)?;
        if report["schema"] != SCHEMA {
            let failure =
                Failure::invalid(format!("could not {step}: its schema is {}, not {SCHEMA}", report["schema"]));
            return Err(failure.with_fix("use the same version of Cordon in both jobs"));
        }
        let report = serde_json::from_value(report).or_invalid(&step)?;
        check_passed(&report)?;
        Ok(Self { report, patch: read_file(&folder.join(ReportDir::PATCH), MAX_PATCH_FILE_BYTES)? })
    }

    /// Equal for the same changes to the same branch, so that a retry finds what an earlier try made.
    pub fn digest(&self, base: &str) -> String {
        let mut digest = Context::new(&SHA256);
        [base.as_bytes(), b"\0", &self.patch].into_iter().for_each(|part| digest.update(part));
        hex::encode(&digest.finish().as_ref()[..6])
    }

    /// This job has secrets that the run did not know to look for.
    pub fn redacted(&self, secrets: &Secrets) -> Result<Report> {
        secrets::redacted(self.report.clone(), secrets)
    }
}

fn check_passed(report: &Report) -> Result<()> {
    let reason = match (report.verdict, report.mode) {
        (Verdict::Passed, Mode::Run) => return Ok(()),
        (Verdict::Passed, _) => "this is the report of a dry run".to_owned(),
        (verdict, _) => format!("the run ended as {}", verdict.name()),
    };
    let failure = Failure::invalid(format!("only a run that passed is published, and {reason}"));
    Err(failure.with_fix("to keep the work anyway, read changes.patch and apply it by hand"))
}

fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let step = format!("read {}", path.display());
    let found = path.symlink_metadata().or_invalid(&step);
    let found = found.map_err(|failure| failure.with_fix("download the run's report directory into this job"))?;
    if !found.is_file() {
        return Err(Failure::invalid(format!("could not {step}: it is a link or another special file")));
    }
    if found.len() > limit as u64 {
        return Err(Failure::invalid(format!("could not {step}: it is larger than the limit of {} MiB", limit >> 20)));
    }
    document::read(path, limit)
}
