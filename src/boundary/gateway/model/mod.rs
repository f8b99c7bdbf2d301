//! The model endpoint: inference under our key, and nothing else that the API offers.

mod inference;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::request::Parts;
use http::{Method, Request, Response, header};
use hyper::body::Incoming;

use super::credential::is_credential_header;
use super::exchange::{self, Outbound, Upload, head_bytes};
use super::halt::Halt;
use super::io::Body;
use super::journal::Subject;
use super::shared::Shared;
use super::upstream::Reach;
use crate::base::event::{Event, Place, Route, Sighting};
use crate::base::secrets::Found;
use crate::base::verdict::{Failure, Verdict};
use crate::policy::network::{MODEL_PORT, Refused};

/// Matched whole: `/v1/messages/batches` stores what it is sent.
const PATHS: [&str; 2] = ["/v1/messages", "/v1/messages/count_tokens"];
/// The API's own limit.
const MAX_BODY: usize = 32 << 20;

pub(super) async fn handle(shared: Arc<Shared>, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let (host, port) =
        shared.setup.model.as_ref().map_or(("model", MODEL_PORT), |model| (model.host.as_str(), model.port));
    let (method, path) = (head.method.to_string(), head.uri.path().to_owned());
    let subject = Subject { route: Route::Model, authority: host.to_owned(), port, method, path };
    let worker = Arc::clone(&shared);
    let work = async move {
        let mut upload = Upload::new(&worker, body);
        let outcome = pass(&worker, &subject, head, &mut upload).await;
        exchange::conclude(&worker, &subject, outcome, upload).await
    };
    exchange::detached(&shared, work).await
}

async fn pass(
    shared: &Arc<Shared>,
    subject: &Subject,
    mut head: Parts,
    upload: &mut Upload,
) -> Result<Response<Body>, Halt> {
    shared.journal.search_head(&head_bytes(&head), "")?;
    let model = shared.setup.model.as_ref().ok_or_else(|| Halt::forbidden("the model endpoint is closed"))?;
    check_head(&head, &shared.setup.model_placeholder)?;
    upload.is_inference = true;
    let body = upload.read_whole(&head.headers, MAX_BODY).await?;
    if let Err(reason) = inference::check(body, shared.setup.web_search) {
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
    model.address(&mut head)?;
    shared.journal.allow(subject)?;
    let outbound = Outbound { head, mask: model.mask.clone(), reach: Reach::Model };
    let response = exchange::forward(shared, subject, outbound, upload).await?;
    shared.journal.emit(Event::ModelAnswered { status: response.status().as_u16() });
    Ok(response)
}

fn check_head(head: &Parts, placeholder: &str) -> Result<(), Refused> {
    let is_inference = head.method == Method::POST
        && PATHS.contains(&head.uri.path())
        && matches!(head.uri.query(), None | Some("beta=true"))
        && !head.headers.keys().any(|name| name.as_str().contains("method") || name.as_str().ends_with("-url"));
    if !is_inference {
        return Err(Refused::forbidden("the model endpoint passes only POST /v1/messages and its count_tokens"));
    }
    let offered = head.headers.iter().filter(|(name, _)| is_credential_header(name) || *name == header::COOKIE);
    let offered: Vec<&[u8]> = offered.map(|(_, value)| value.as_bytes()).filter(|value| !value.is_empty()).collect();
    let is_ours = |value: &&[u8]| value.strip_prefix(b"Bearer ").unwrap_or(value) == placeholder.as_bytes();
    if offered.is_empty() || !offered.iter().all(is_ours) {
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
