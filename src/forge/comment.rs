//! The summary as one comment that later runs replace.

use std::time::Duration;

use super::Ci;
use super::interface::{ApiResult, Client, ErrorKind, Forge, Task};
use super::rest::{MAX_WRITES, backoff};
use crate::base::verdict::{Failure, Result, Verdict};
use crate::report::{Report, markdown};

/// GitHub refuses a comment or a description of more than 65,536 characters.
pub const MAX_BYTES: usize = 60_000;

/// Long enough to wait out one rate limit.
const TIMEOUT: Duration = Duration::from_secs(100);

/// The runner kills a cancelled step within seconds.
const TIMEOUT_WHEN_CANCELLED: Duration = Duration::from_millis(1500);

pub async fn post(ci: &Ci, report: &Report) -> Result<()> {
    let (forge, key) = (ci.forge.as_deref().ok_or_else(no_thread)?, ci.options.comment_key.as_deref());
    let limit = match report.verdict {
        Verdict::Cancelled => TIMEOUT_WHEN_CANCELLED,
        _ => forge.time_left().map_or(TIMEOUT, |left| TIMEOUT.min(left.for_job / 2)),
    };
    let (marker, text) = (marker(key.unwrap_or(&forge.job_name())), page(Some(forge), report, MAX_BYTES));
    let posting = async {
        let (thread, client) = (ci.thread_number().await?.ok_or_else(no_thread)?, forge.client()?);
        let outcome = create_or_update(&*client, thread, &marker, &text).await;
        outcome.map_err(|error| error.or_fix(client.access_fix(Task::Comment)))
    };
    tokio::time::timeout(limit, posting).await.map_err(|_| Failure::invalid("the forge did not answer in time"))?
}

pub fn no_thread() -> Failure {
    Failure::invalid("this job belongs to no pull request, merge request or issue")
}

/// The summary in at most `limit` bytes, and a link to the job.
pub fn page(forge: Option<&dyn Forge>, report: &Report, limit: usize) -> String {
    let job = forge.and_then(Forge::job_url).and_then(|job| url::Url::parse(&job).ok());
    markdown::render(report, limit) + &job.map(|job| format!("\n[The job's log]({job})\n")).unwrap_or_default()
}

/// A write whose answer was lost may have happened, so each try looks for the comment first.
async fn create_or_update(client: &dyn Client, thread: u64, marker: &str, text: &str) -> ApiResult<()> {
    let body = format!("{marker}\n{text}");
    let mut tries = 1;
    loop {
        let (outcome, retry_on) = match find_ours(client, thread, marker).await? {
            Some(id) => (client.update_comment(thread, id, &body).await, ErrorKind::NotFound),
            None => (client.create_comment(thread, &body).await, ErrorKind::Uncertain),
        };
        if tries == MAX_WRITES || !outcome.as_ref().is_err_and(|error| error.kind == retry_on) {
            return outcome;
        }
        tokio::time::sleep(backoff(tries)).await;
        tries += 1;
    }
}

/// Anyone can post a comment with the marker, so the author must be the token's own account.
async fn find_ours(client: &dyn Client, thread: u64, marker: &str) -> ApiResult<Option<u64>> {
    let marked = client.comments(thread, marker).await?;
    if marked.is_empty() {
        return Ok(None);
    }
    let account = Some(client.account().await?);
    Ok(marked.into_iter().find(|comment| comment.author == account).map(|comment| comment.id))
}

/// A digest, so that no key can close the HTML comment or be the start of another key.
fn marker(key: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, key.as_bytes());
    format!("<!-- cordon:{} -->", hex::encode(&digest.as_ref()[..8]))
}
