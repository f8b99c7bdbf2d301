//! What the forges' events and answers have in common. None of the text has been cleaned or redacted.

use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::base::verdict::{Failure, Result, Verdict};

/// Each costs a call.
const MAX_ACCESS_LOOKUPS: usize = 50;

#[derive(Default)]
pub struct Facts {
    pub subject: Option<Subject>,
    /// What comes before a request's number on this forge.
    pub request_noun: &'static str,
    pub default_branch: Option<String>,
    /// In seconds, as all times here. `None` if the event does not say.
    pub triggered_at: Option<u64>,
    /// The comment that started the job.
    pub trigger: Option<Post>,
    /// The job names a comment that only the API can give, and has no task without it.
    pub needs_trigger: bool,
    pub comments: Vec<Post>,
    pub review_threads: Vec<ReviewThread>,
    /// By login. An author who is absent was not looked up.
    pub may_write: BTreeMap<String, bool>,
    /// The name of the run or pipeline whose failure started the job.
    pub failed_run: Option<String>,
    pub failed_jobs: Vec<FailedJob>,
    /// How many comments were written or edited after the trigger.
    pub later: usize,
    /// What the agent should know to be missing.
    pub gaps: Vec<String>,
    /// What the user should know to be missing.
    pub warnings: Vec<String>,
}

/// The request or issue itself.
#[derive(Default)]
pub struct Subject {
    pub number: u64,
    pub is_request: bool,
    pub title: Option<String>,
    pub labels: Vec<String>,
    pub description: Option<Post>,
}

#[derive(Clone, Default)]
pub struct Post {
    pub author: Option<Author>,
    pub body: String,
    pub created_at: Option<u64>,
    pub edited_at: Option<u64>,
    /// A file and a line, or a review's state.
    pub about: Option<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Author {
    pub login: String,
    pub id: Option<u64>,
    pub is_bot: bool,
}

pub struct ReviewThread {
    /// A file and a line.
    pub place: String,
    pub posts: Vec<Post>,
}

pub struct FailedJob {
    pub name: String,
    /// The end of its log, and the whole log's length. `None` if that was not read.
    pub log: Option<(Vec<u8>, u64)>,
}

pub fn seconds(time: SystemTime) -> Option<u64> {
    Some(time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs())
}

impl Subject {
    pub fn new(number: u64, is_request: bool) -> Self {
        Self { number, is_request, ..Self::default() }
    }
}

impl Facts {
    pub fn is_later(&self, time: Option<u64>) -> bool {
        self.triggered_at.zip(time).is_some_and(|(trigger, time)| time > trigger)
    }

    /// Whoever started the job has not seen a later text, and a forge does not give an edited comment's earlier one.
    pub fn as_at_trigger(&mut self, post: Post) -> Option<Post> {
        let is_later = self.is_later(post.created_at) || self.is_later(post.edited_at);
        self.later += usize::from(is_later);
        (!is_later).then_some(post)
    }

    /// The most important first: the trigger's, the description's, and then the newest.
    pub fn authors_to_look_up(&self) -> Vec<Author> {
        let description = self.subject.as_ref().and_then(|subject| subject.description.as_ref());
        let mut others: Vec<_> = self.review_threads.iter().flat_map(|it| &it.posts).chain(&self.comments).collect();
        others.sort_by_key(|post| std::cmp::Reverse(post.created_at));
        let mut authors = Vec::new();
        for author in self.trigger.iter().chain(description).chain(others).filter_map(|post| post.author.as_ref()) {
            if !author.is_bot && authors.len() < MAX_ACCESS_LOOKUPS && !authors.contains(author) {
                authors.push(author.clone());
            }
        }
        authors
    }

    /// One log that has expired does not cost the others. After a rate limit, more calls would only prolong it.
    pub fn keep_log(&mut self, job: usize, log: Result<(Vec<u8>, u64)>) -> Result<()> {
        match log {
            Ok(log) => self.failed_jobs[job].log = Some(log),
            Err(failure) if failure.verdict == Verdict::LimitReached => return Err(failure),
            Err(failure) => self.note_failure("a failed job's log", &failure),
        }
        Ok(())
    }

    pub fn note_failure(&mut self, part: &str, failure: &Failure) {
        self.gaps.push(format!("Cordon could not get {part}: {}", failure.reason));
        let fix = failure.fix.as_ref().map(|fix| format!(". Fix: {fix}")).unwrap_or_default();
        self.warnings.push(format!("the context lacks {part}: {}{fix}", failure.reason));
    }
}
