//! Counts the tokens in the model's answers. Each part is read as it passes, and none is held back.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use hyper::body::Frame;

use super::io::{Body, BoxError};
use super::provider::{Dialect, Meter};
use super::shared::Shared;
use crate::base::event::{Event, Usage};

const BYTES_PER_TOKEN: usize = 4;
const ESTIMATED: &str = "an answer of the model stated no token counts, so its tokens were estimated from its size";

pub(super) fn metered(
    shared: &Arc<Shared>,
    dialect: &dyn Dialect,
    request_bytes: usize,
    response: Response<Body>,
) -> Response<Body> {
    let (shared, meter) = (Arc::clone(shared), dialect.meter(response.headers()));
    let reading = |body| Reading { shared, body, meter, counted: None, request_bytes, answer_bytes: 0 };
    response.map(|body| Metered(Some(reading(body))).boxed_unsync())
}

type Next = Option<Result<Frame<Bytes>, BoxError>>;

struct Reading {
    shared: Arc<Shared>,
    body: Body,
    meter: Box<dyn Meter>,
    /// What has been reported of this answer.
    counted: Option<Usage>,
    request_bytes: usize,
    answer_bytes: usize,
}

impl Reading {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        let next = ready!(hyper::body::Body::poll_frame(Pin::new(&mut self.body), cx));
        match &next {
            Some(Ok(frame)) => frame.data_ref().into_iter().for_each(|data| self.read(data)),
            None if self.counted.is_none() => self.estimate(),
            _ => {}
        }
        Poll::Ready(next)
    }

    fn read(&mut self, data: &[u8]) {
        self.answer_bytes += data.len();
        let Some(total) = self.meter.read(data) else { return };
        let before = self.counted.replace(total).unwrap_or_default();
        if total != before {
            self.shared.journal.emit(Event::ModelUsage(Usage {
                input_tokens: total.input_tokens.saturating_sub(before.input_tokens),
                output_tokens: total.output_tokens.saturating_sub(before.output_tokens),
            }));
        }
    }

    /// An LLM gateway that strips the counts must not lift the limit.
    fn estimate(&self) {
        let [input_tokens, output_tokens] =
            [self.request_bytes, self.answer_bytes].map(|bytes| bytes.div_ceil(BYTES_PER_TOKEN) as u64);
        self.shared.journal.emit_once(ESTIMATED.to_owned(), Event::warning(ESTIMATED));
        self.shared.journal.emit(Event::ModelUsage(Usage { input_tokens, output_tokens }));
    }
}

/// Holds `None` once the answer has ended.
struct Metered(Option<Reading>);

impl hyper::body::Body for Metered {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Next> {
        let Some(reading) = &mut self.0 else { return Poll::Ready(None) };
        let next = ready!(reading.poll(cx));
        if !matches!(next, Some(Ok(_))) {
            self.0 = None;
        }
        Poll::Ready(next)
    }
}

/// The output's count comes last, so an answer is read to its end even if the agent hangs up.
impl Drop for Metered {
    fn drop(&mut self) {
        let Some(mut reading) = self.0.take().filter(|reading| !reading.shared.tasks.is_closing()) else { return };
        if tokio::runtime::Handle::try_current().is_ok() {
            let tasks = reading.shared.tasks.clone();
            tasks.spawn(async move { while let Some(Ok(_)) = std::future::poll_fn(|cx| reading.poll(cx)).await {} });
        }
    }
}
