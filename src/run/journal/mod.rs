//! The run's one sink: each event is redacted, judged, folded into the report, written and logged.

mod event_file;
mod live_log;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use super::Job;
use crate::base::event::{Event, Events, Sink};
use crate::base::secrets::{Secrets, redacted};
use crate::base::verdict::{Failure, Result};
use crate::boundary::referee::{Referee, Subject};
use crate::policy::Policy;
use crate::report::{Report, ReportDir, log};
use crate::trust::PolicySource;
use event_file::EventFile;
use live_log::LiveLog;

pub(super) struct Journal {
    started: Instant,
    subject: Subject,
    state: Mutex<State>,
    stop: watch::Sender<bool>,
    deadline_moved: Notify,
    cancellation: Notify,
    pub log: LiveLog,
}

struct State {
    secrets: Arc<Secrets>,
    referee: Referee,
    report: Report,
    file: EventFile,
    is_closed: bool,
}

impl Journal {
    pub fn open(job: &Job, directory: &ReportDir, secrets: Arc<Secrets>) -> Result<Arc<Self>> {
        let report = Report::new(job.mode(), job.agent_name().into(), PolicySource::default());
        let referee = Referee::new(&Policy::default(), job.subject());
        Ok(Arc::new(Self {
            started: Instant::now(),
            subject: job.subject(),
            state: Mutex::new(State {
                secrets,
                referee,
                report,
                file: EventFile::create(directory)?,
                is_closed: false,
            }),
            stop: watch::Sender::new(false),
            deadline_moved: Notify::new(),
            cancellation: Notify::new(),
            log: LiveLog::start(),
        }))
    }

    pub fn adopt(&self, policy: &Policy, secrets: Arc<Secrets>) {
        let mut state = self.state();
        state.referee.adopt(policy);
        state.secrets = secrets;
    }

    pub fn name_policy(&self, source: PolicySource) {
        self.state().report.policy = source;
    }

    pub fn events(self: &Arc<Self>) -> Events {
        self.clone()
    }

    pub fn emit(&self, event: Event) {
        self.record(&mut self.state(), event);
    }

    /// A step that a stop cuts short returns that stop, which is not recorded twice.
    pub fn fail(&self, failure: Failure) {
        if !self.is_stopped() || self.outcome().err().as_ref() != Some(&failure) {
            self.emit(Event::Failed(failure));
        }
    }

    /// A cancellation counts unless the run is past [`Self::close`].
    pub fn cancel(&self, failure: Failure) {
        let mut state = self.state();
        if !state.is_closed {
            self.record(&mut state, Event::Failed(failure));
        }
        self.cancellation.notify_one();
    }

    /// Resolves if a cancellation has come, whether or not it counted.
    pub async fn cancelled(&self) {
        self.cancellation.notified().await;
    }

    /// Settles whether the run passed, so that no report says `cancelled` of a checkout that has changed.
    pub fn close(&self) -> Result<()> {
        let mut state = self.state();
        state.is_closed = true;
        state.referee.outcome()
    }

    /// Records a set-up step's failure at once, so that the steps beside it stop too. After a stop,
    /// an error is only that stop's echo, and must not outrank it.
    pub fn noted<T>(&self, result: Result<T>) -> Result<T> {
        if let (Err(failure), false) = (&result, self.is_stopped()) {
            self.fail(failure.clone());
        }
        if self.is_stopped() { self.outcome().and(result) } else { result }
    }

    pub async fn unless_stopped<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        self.noted(tokio::select! {
            biased;
            () = self.stopped() => Err(Failure::boundary("the run was stopped")),
            result = step => result,
        })
    }

    /// Resolves once the run must end. It keeps the referee's clock meanwhile.
    pub async fn stopped(&self) {
        let mut stop = self.stop.subscribe();
        while !*stop.borrow_and_update() {
            let moved = self.deadline_moved.notified();
            let deadline = self.state().referee.next_deadline();
            let wait = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_sub(self.started.elapsed()));
            tokio::select! {
                _ = stop.changed() => {}
                () = moved => {}
                () = tokio::time::sleep(wait) => self.tick(),
            }
        }
    }

    pub fn outcome(&self) -> Result<()> {
        self.state().referee.outcome()
    }

    /// The report as it stands, with this outcome.
    pub fn report(&self, outcome: Result<()>) -> Report {
        let state = self.state();
        let mut report = Report { duration_ms: self.started.elapsed().as_millis() as u64, ..state.report.clone() };
        report.conclude(outcome);
        redacted(report, &state.secrets).unwrap_or_else(|failure| {
            let mut empty = Report::new(state.report.mode, "".into(), PolicySource::default());
            empty.conclude(Err(failure));
            empty
        })
    }

    fn tick(&self) {
        let mut state = self.state();
        state.referee.tick(self.started.elapsed());
        self.latch(&state);
    }

    fn latch(&self, state: &State) {
        if state.referee.must_stop() && !self.is_stopped() {
            self.stop.send_replace(true);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record(&self, state: &mut State, event: Event) {
        let event = redacted(event, &state.secrets).map_or_else(Event::Failed, Event::clipped);
        let (now, deadline) = (self.started.elapsed(), state.referee.next_deadline());
        let denial = state.referee.observe(&event, now);
        state.report.record(&event);
        if self.subject == Subject::Agent || event != Event::Launched {
            log::event(&event).into_iter().for_each(|line| self.log.print(line));
        }
        if let Some(denial) = denial {
            self.log.print(log::denial(&denial));
            state.report.record_denial(denial);
        }
        if let Err(failure) = state.file.append(&event, now) {
            state.referee.observe(&Event::Failed(failure), now);
        }
        if state.referee.next_deadline() != deadline {
            self.deadline_moved.notify_waiters();
        }
        self.latch(state);
    }
}

impl Sink for Journal {
    fn emit(&self, event: Event) {
        Self::emit(self, event);
    }

    fn is_stopped(&self) -> bool {
        *self.stop.borrow()
    }
}
