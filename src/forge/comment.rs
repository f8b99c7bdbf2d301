//! The run's comment. Later runs of the same job replace it, but each triggering comment gets one of its own.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Ci;
use super::interface::{ApiResult, Call, Client, Comment, ErrorKind, Forge, Place, Task};
use super::rest::{MAX_WRITES, backoff};
use crate::base::console;
use crate::base::text::markdown::Target;
use crate::base::verdict::{Failure, Result, Verdict};
use crate::report::markdown::comment::{self, Links};
use crate::report::{Report, markdown};

/// GitHub refuses a comment or a description of more than 65,536 characters.
pub const MAX_BYTES: usize = 60_000;

/// Long enough to wait out one rate limit.
const TIMEOUT: Duration = Duration::from_secs(100);

/// The runner kills a cancelled step within seconds.
const TIMEOUT_WHEN_CANCELLED: Duration = Duration::from_millis(1500);

/// The agent does not start until the reaction is sent or given up.
const REACTION_TIMEOUT: Duration = Duration::from_secs(10);

/// The main discussion of a request or an issue.
struct OnThread<'c>(&'c dyn Client, u64);

impl Place for OnThread<'_> {
    fn comments<'a>(&'a self, prefix: &'a str) -> Call<'a, Vec<Comment>> {
        self.0.comments(self.1, prefix)
    }

    fn create<'a>(&'a self, body: &'a str) -> Call<'a, ()> {
        self.0.create_comment(self.1, body)
    }

    fn update<'a>(&'a self, id: u64, body: &'a str) -> Call<'a, ()> {
        self.0.update_comment(self.1, id, body)
    }
}

impl Ci {
    /// Reacts to the triggering comment. A job that asks for no comment may well have no token that can.
    pub(crate) async fn acknowledge(&self) {
        let Some(forge) = self.forge.as_ref().filter(|_| self.is_admitted.load(Ordering::Relaxed)) else { return };
        if let (Err(failure), true) = (in_time(REACTION_TIMEOUT, forge.react()).await, self.options.comment) {
            console::warn(format!("could not react to the comment: {}", failure.reason));
        }
    }
}

pub async fn post(ci: &Ci, report: &Report) -> Result<()> {
    let forge = ci.forge.as_deref().ok_or_else(no_thread)?;
    let limit = match report.verdict {
        Verdict::Cancelled => TIMEOUT_WHEN_CANCELLED,
        _ => forge.time_left().map_or(TIMEOUT, |left| TIMEOUT.min(left.for_job / 2)),
    };
    let key = ci.options.comment_key.clone().unwrap_or_else(|| forge.job_name());
    let marker = marker(&forge.triggering_comment().map_or(key.clone(), |comment| format!("{key}\n{comment}")));
    let posting = async {
        let (thread, client) = (ci.thread_number().await?.ok_or_else(no_thread)?, forge.client()?);
        let body = format!("{marker}\n{}", text(ci, forge, report));
        let send = async |place: &dyn Place| create_or_update(&*client, place, &marker, &body).await;
        // If the comment has been deleted since, the answer is still posted.
        let outcome = match forge.place_of_reply(thread).await.unwrap_or_default() {
            Some(place) => match send(&*place).await {
                Err(error) if error.kind == ErrorKind::NotFound => send(&OnThread(&*client, thread)).await,
                outcome => outcome,
            },
            None => send(&OnThread(&*client, thread)).await,
        };
        outcome.map_err(|error| error.or_fix(client.access_fix(Task::Comment)))
    };
    in_time(limit, posting).await
}

pub async fn in_time<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, call).await.map_err(|_| Failure::invalid("the forge did not answer in time"))?
}

fn text(ci: &Ci, forge: &dyn Forge, report: &Report) -> String {
    let job = forge.job_url().and_then(|job| url::Url::parse(&job).ok());
    let site = forge.site();
    let address = &|target: Target<'_>| site.as_ref()?.address(target, report, &ci.env);
    comment::render(report, &Links { job: job.as_ref().map(url::Url::as_str), address }, MAX_BYTES)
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
async fn create_or_update(client: &dyn Client, place: &dyn Place, marker: &str, body: &str) -> ApiResult<()> {
    let mut tries = 1;
    loop {
        let (outcome, retry_on) = match find_ours(client, place, marker).await? {
            Some(id) => (place.update(id, body).await, ErrorKind::NotFound),
            None => (place.create(body).await, ErrorKind::Uncertain),
        };
        if tries == MAX_WRITES || !outcome.as_ref().is_err_and(|error| error.kind == retry_on) {
            return outcome;
        }
        tokio::time::sleep(backoff(tries)).await;
        tries += 1;
    }
}

/// Anyone can post a comment with the marker, so the author must be the token's own account.
async fn find_ours(client: &dyn Client, place: &dyn Place, marker: &str) -> ApiResult<Option<u64>> {
    let marked = place.comments(marker).await?;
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
