//! The summary as one comment that later runs replace.

use std::time::Duration;

use super::{Ci, Place, client};
use crate::base::console;
use crate::base::verdict::{Failure, Result, Verdict};
use crate::report::{Report, markdown};

/// GitHub refuses a comment or a description of more than 65,536 characters.
pub const MAX_BYTES: usize = 60_000;

/// Long enough to sit out one rate limit.
const TIMEOUT: Duration = Duration::from_secs(100);

/// The runner kills a cancelled step within seconds.
const TIMEOUT_WHEN_CANCELLED: Duration = Duration::from_millis(1500);

impl Ci {
    pub(super) async fn comment(&self, report: &Report) {
        let limit = match &self.place {
            _ if report.verdict == Verdict::Cancelled => TIMEOUT_WHEN_CANCELLED,
            Place::Gitlab(gitlab) => gitlab.time_for_comment().map_or(TIMEOUT, |time| time.min(TIMEOUT)),
            _ => TIMEOUT,
        };
        let outcome = tokio::time::timeout(limit, self.post(report)).await;
        if let Err(failure) = outcome.unwrap_or_else(|_| Err(Failure::invalid("the forge did not answer in time"))) {
            console::warn(format!("could not post the comment: {failure}"));
        }
    }

    async fn post(&self, report: &Report) -> Result<()> {
        let no_thread = || Failure::invalid("this job belongs to no pull request, merge request or issue");
        let marker = |job: String| marker(self.options.comment_key.as_deref().unwrap_or(&job));
        let text = self.page(report);
        match &self.place {
            Place::Github(github) => {
                let thread = github.thread().ok_or_else(no_thread)?;
                let posted = client::keep_comment(&github.client()?, thread, &marker(github.job()), &text).await;
                posted.map_err(|failure| {
                    or_fix(failure, "check that the job has `pull-requests: write`, or `issues: write` for an issue")
                })
            }
            Place::Gitlab(gitlab) => {
                let thread = gitlab.thread().ok_or_else(no_thread)?;
                let posted = client::keep_comment(&gitlab.thread_client()?, thread, &marker(gitlab.job()), &text).await;
                posted
                    .map_err(|failure| or_fix(failure, "check that the token has the api scope and the Reporter role"))
            }
            Place::Local => Err(no_thread()),
        }
    }

    /// The summary, with a link to this job.
    pub fn page(&self, report: &Report) -> String {
        let job = match &self.place {
            Place::Github(github) => github.job_url(),
            Place::Gitlab(_) => self.env.get("CI_JOB_URL").map(str::to_owned),
            Place::Local => None,
        };
        let link = job.and_then(|job| url::Url::parse(&job).ok()).map(|job| format!("\n[The job's log]({job})\n"));
        markdown::render(report, MAX_BYTES) + &link.unwrap_or_default()
    }
}

pub(super) fn or_fix(failure: Failure, fix: &str) -> Failure {
    if failure.fix.is_some() { failure } else { failure.with_fix(fix) }
}

/// A digest, so that no key can close the HTML comment or be the start of another key.
fn marker(key: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, key.as_bytes());
    format!("<!-- cordon:{} -->", hex::encode(&digest.as_ref()[..8]))
}
