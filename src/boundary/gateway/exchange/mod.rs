//! One HTTP request: search it, judge it, send it on, and bring the answer back.

mod credentials;
mod download;
mod forward;
mod head;
mod upload;

use std::sync::Arc;

use http::request::Parts;
use http::{Request, Response};
use hyper::body::{Body as _, Incoming};

use super::credential::Credential;
use super::halt::Halt;
use super::io::{Body, whole};
use super::journal::Subject;
use super::shared::Shared;
use super::upstream::{NextHop, Reach};
use crate::policy::network::{Ask, Refused};
pub(super) use forward::{Outbound, forward, prepare_headers};
pub(super) use head::{Origin, SNI_DISAGREES, drop_hop_headers, head_bytes};
pub(super) use upload::{BODY_MEMORY_KIB, Upload};

pub(super) async fn handle(shared: Arc<Shared>, origin: Arc<Origin>, request: Request<Incoming>) -> Response<Body> {
    let has_body = !request.body().is_end_stream();
    let (head, body) = request.into_parts();
    let subject = origin.subject(&head);
    let worker = Arc::clone(&shared);
    let work = async move {
        let mut upload = Upload::new(&worker, body);
        let outcome = pass(&worker, &origin, &subject, head, &mut upload).await;
        conclude(outcome, upload).await.unwrap_or_else(|halt| worker.journal.answer(&subject, halt))
    };
    if has_body { detached(&shared, work).await } else { work.await }
}

/// Finishes reading a body even if the client hangs up, which makes hyper drop the request's own future.
pub(super) async fn detached(
    shared: &Shared,
    work: impl Future<Output = Response<Body>> + Send + 'static,
) -> Response<Body> {
    shared.tasks.spawn(work).await.ok().flatten().unwrap_or_else(|| {
        let mut response = Response::new(whole("Cordon could not finish this request.\n".into()));
        *response.status_mut() = http::StatusCode::SERVICE_UNAVAILABLE;
        response
    })
}

/// A request that goes no further is still read, so that an attempt to leak shows as one.
pub(super) async fn conclude(outcome: Result<Response<Body>, Halt>, upload: Upload) -> Result<Response<Body>, Halt> {
    match outcome {
        Ok(_) | Err(Halt::Leak { .. }) => outcome,
        Err(halt) => Err(upload.search_the_rest().await.unwrap_or(halt)),
    }
}

async fn pass(
    shared: &Arc<Shared>,
    origin: &Origin,
    subject: &Subject,
    mut head: Parts,
    upload: &mut Upload,
) -> Result<Response<Body>, Halt> {
    shared.journal.search_head(&head_bytes(&head), &subject.authority)?;
    let (ask, credential) = judge(shared, origin, &head, upload.is_expected()).map_err(|refused| {
        let is_ignored = subject.host().is_some_and(|host| shared.setup.network.ignores(&host, subject.port));
        Refused { ignored: is_ignored, ..refused }
    })?;
    upload.read_ahead(&head.headers).await?;
    shared.journal.may_forward()?;
    let next_hop = shared.upstream.next_hop(subject, &ask.host, ask.tls, Reach::Remote, &shared.journal).await?;
    drop_hop_headers(&mut head.headers);
    if let Some(credential) = credential {
        credential.insert(&mut head.headers)?;
    }
    let issues_tokens = shared.issued.is_token_endpoint(&ask);
    if issues_tokens {
        head.headers.remove(http::header::ACCEPT_ENCODING);
    }
    head.uri = head::upstream_uri(&ask, head.uri.query())?;
    shared.journal.allow(subject)?;
    let mask = match (next_hop, credential) {
        // Without TLS the parent proxy is handed the request itself, and not a tunnel.
        (NextHop::Parent(parent), _) if !ask.tls => parent.sign(&mut head.headers),
        (_, credential) => credential.and_then(|held| held.mask.clone()),
    };
    prepare_headers(&mut head.headers, upload, mask.is_some());
    let outbound = Outbound { head, masks: mask.into_iter().collect(), reach: Reach::Remote };
    let response = forward(shared, subject, outbound, upload).await?;
    shared.issued.learn(&ask, response, issues_tokens).await
}

fn judge<'a>(
    shared: &'a Shared,
    origin: &Origin,
    head: &Parts,
    has_body: bool,
) -> Result<(Ask, Option<&'a Credential>), Refused> {
    let setup = &shared.setup;
    let (host, port, tls) = origin.destination(head)?;
    setup.refuse_model_host(&host, port)?;
    // That the host is refused says more than anything else that is wrong with the request.
    let unless_refused = |refused: Refused| setup.network.admit(&host, port).err().unwrap_or(refused);
    let ask = head::ask(head, host.clone(), port, tls, has_body).map_err(unless_refused)?;
    let credential = credentials::presented(shared, &host, head).map_err(unless_refused)?;
    let ask = Ask { credential: credential.map(|held| held.name.clone()), ..ask };
    setup.network.decide(&ask)?;
    Ok((ask, credential))
}
