//! The model endpoint: inference under our key, and nothing else that the API offers.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::request::Parts;
use http::{HeaderName, Request, Response, header};
use hyper::body::Incoming;

use super::credential::is_credential_header;
use super::exchange::{self, Outbound, Upload, head_bytes};
use super::halt::{Halt, Unreachable};
use super::io::{Body, whole};
use super::journal::Subject;
use super::provider::{Signer, Unsigned};
use super::shared::Shared;
use super::upstream::Reach;
use crate::base::event::{Event, Place, Route, Sighting};
use crate::base::secrets::Found;
use crate::base::verdict::{Failure, Verdict};
use crate::policy::network::{MODEL_PORT, Refused};

/// A body is held whole, so that the dialect and the signer can read it.
const MAX_BODY: usize = 32 << 20;

pub(super) async fn handle(shared: Arc<Shared>, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let base_url = shared.setup.model.as_ref().map(|model| model.dialect.base_url());
    let (host, port) = base_url.map_or(("model", MODEL_PORT), |url| (url.host.as_str(), url.port));
    let (method, path) = (head.method.to_string(), head.uri.path().to_owned());
    let subject = Subject { route: Route::Model, authority: host.to_owned(), port, method, path };
    let worker = Arc::clone(&shared);
    let work = async move {
        let mut upload = Upload::new(&worker, body);
        let outcome = pass(&worker, &subject, head, &mut upload).await;
        exchange::conclude(outcome, upload).await.unwrap_or_else(|halt| answer(&worker, &subject, halt))
    };
    exchange::detached(&shared, work).await
}

fn answer(shared: &Shared, subject: &Subject, halt: Halt) -> Response<Body> {
    let Some(model) = &shared.setup.model else { return shared.journal.answer(subject, halt) };
    let (status, message) = shared.journal.record(subject, halt);
    model.dialect.error(status, &message).map(whole)
}

async fn pass(
    shared: &Arc<Shared>,
    subject: &Subject,
    mut head: Parts,
    upload: &mut Upload,
) -> Result<Response<Body>, Halt> {
    shared.journal.search_head(&head_bytes(&head), "")?;
    let model = shared.setup.model.as_ref().ok_or_else(|| Halt::forbidden("the model endpoint is closed"))?;
    let inference = model.dialect.check_head(&head).map_err(Halt::forbidden)?;
    check_headers(&head, &shared.setup.model_placeholder, inference.needs_placeholder)?;
    upload.is_inference = true;
    let body = upload.read_whole(&head.headers, MAX_BODY).await?;
    if let Err(reason) = model.dialect.check_body(&head, &body, &shared.setup.agent) {
        // It is not inference after all, so a decoy in it was on its way somewhere else.
        let found = upload.found();
        return Err(if found.is_empty() { Halt::forbidden(reason) } else { Halt::Leak { found, in_head: false } });
    }

    for Found { decoy, label } in upload.found() {
        let key = format!("model saw {label}");
        shared.journal.emit_once(key, Event::Sighting(Sighting { decoy, label, place: Place::Model }));
    }
    shared.journal.may_forward()?;
    count(shared)?;
    exchange::drop_hop_headers(&mut head.headers);
    let keys: Vec<HeaderName> = head.headers.keys().filter(|name| is_credential_header(name)).cloned().collect();
    for name in keys {
        head.headers.remove(name);
    }
    head.uri = inference.url;
    exchange::prepare_headers(&mut head.headers, upload, true);
    sign(shared, &*model.signer, &mut head, &body).await?;
    shared.journal.allow(subject)?;
    let outbound = Outbound { head, masks: shared.signer_secrets.masks(), reach: Reach::Model };
    let response = exchange::forward(shared, subject, outbound, upload).await?;
    shared.journal.emit(Event::ModelAnswered { status: response.status().as_u16() });
    Ok(response)
}

/// A sign-in that fails is the upstream's failure and no denial, so the agent may try again.
async fn sign(shared: &Shared, signer: &dyn Signer, head: &mut Parts, body: &[u8]) -> Result<(), Halt> {
    let timeout = shared.setup.timeouts.answer;
    let request = Unsigned { method: &head.method, url: &head.uri, headers: &head.headers, body };
    let signed = tokio::select! {
        signed = tokio::time::timeout(timeout, signer.sign(request, &shared.signer_secrets)) => signed,
        () = shared.tasks.closing() => return Err(Halt::Stopped),
    };
    let mut headers = signed
        .map_err(|_| Unreachable::silent("the sign-in", timeout))?
        .map_err(|failure| Unreachable::because(format!("the sign-in failed: {}", failure.reason)))?;
    headers.values_mut().for_each(|value| value.set_sensitive(true));
    head.headers.extend(headers);
    Ok(())
}

/// What holds for every dialect.
fn check_headers(head: &Parts, placeholder: &str, needs_placeholder: bool) -> Result<(), Refused> {
    if head.headers.keys().any(|name| name.as_str().contains("method") || name.as_str().ends_with("-url")) {
        return Err(Refused::forbidden("a header asks the provider to use another method or path"));
    }
    let offered = head.headers.iter().filter(|(name, _)| is_credential_header(name) || *name == header::COOKIE);
    let offered: Vec<&[u8]> = offered.map(|(_, value)| value.as_bytes()).filter(|value| !value.is_empty()).collect();
    let is_ours = |value: &&[u8]| value.strip_prefix(b"Bearer ").unwrap_or(value) == placeholder.as_bytes();
    if (needs_placeholder && offered.is_empty()) || !offered.iter().all(is_ours) {
        return Err(Refused::forbidden("the model endpoint takes only this run's key"));
    }
    if head.headers.contains_key(header::CONTENT_ENCODING) {
        return Err(Refused::forbidden("the body cannot be inspected: the model endpoint takes plain JSON"));
    }
    Ok(())
}

fn count(shared: &Shared) -> Result<(), Halt> {
    let limit = shared.setup.model_requests;
    let below_limit = |sent: u32| (sent < limit).then(|| sent + 1);
    if shared.model_requests.fetch_update(Ordering::Relaxed, Ordering::Relaxed, below_limit).is_ok() {
        return Ok(());
    }
    let failure = Failure::new(Verdict::LimitReached, format!("the agent used up its {limit} model requests"))
        .with_fix("raise limits.model_requests in the policy");
    shared.journal.emit_once("model requests".to_owned(), Event::Failed(failure));
    Err(Halt::Stopped)
}
