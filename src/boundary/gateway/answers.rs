//! The text of recent answers, which tells a page token or a signed URL that a host handed out from a stranger's.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::{Arc, Mutex};

use flate2::read::MultiGzDecoder;
use http::{Response, header};
use http_body_util::BodyExt;

use super::io::Body;
use super::tasks::locked;

const MAX_ANSWERS: usize = 64;
const MAX_ANSWER_BYTES: usize = 1 << 20;
const TEXT_TYPES: [&str; 4] = ["json", "xml", "text/", "urlencoded"];

#[derive(Default)]
pub(super) struct RecentAnswers(Mutex<VecDeque<Arc<Answer>>>);

struct Answer {
    /// The answer to a read may be a file that anyone published.
    is_to_a_read: bool,
    headers: Vec<u8>,
    is_gzipped: bool,
    body: Mutex<Vec<u8>>,
}

impl RecentAnswers {
    /// Keeps the headers, and the beginning of a body of text as it streams to the client.
    pub fn record(&self, response: Response<Body>, is_to_a_read: bool) -> Response<Body> {
        let value = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let is_text = value(header::CONTENT_TYPE).is_none_or(|kind| TEXT_TYPES.iter().any(|text| kind.contains(text)));
        let is_gzipped = value(header::CONTENT_ENCODING) == Some("gzip");
        let headers = response.headers().values().map(|value| value.as_bytes()).collect::<Vec<_>>().join(&b'\n');
        let answer = Arc::new(Answer { is_to_a_read, headers, is_gzipped, body: Mutex::default() });
        let mut answers = locked(&self.0);
        answers.truncate(MAX_ANSWERS - 1);
        answers.push_front(Arc::clone(&answer));
        if !is_text {
            return response;
        }
        let answer = Arc::downgrade(&answer);
        response.map(|body| {
            let keeping = body.map_frame(move |frame| {
                if let (Some(data), Some(answer)) = (frame.data_ref(), answer.upgrade()) {
                    let mut body = locked(&answer.body);
                    let room = MAX_ANSWER_BYTES - body.len();
                    body.extend_from_slice(&data[..data.len().min(room)]);
                }
                frame
            });
            keeping.boxed_unsync()
        })
    }

    /// Whether the value is in an answer, as it is or escaped for a URL or for JSON.
    pub fn hold(&self, value: &str, counts_reads: bool) -> bool {
        // A `+` that the client did not escape has been read as a space. Padding has too many spellings to match.
        let value = value.trim_end_matches('=').replace(' ', "+");
        let in_url: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let spellings = [in_url.replace("%7E", "~"), in_url, value.replace('/', "\\/"), value];
        let is_in =
            |text: &[u8]| spellings.iter().any(|spelling| memchr::memmem::find(text, spelling.as_bytes()).is_some());
        let answers: Vec<Arc<Answer>> = locked(&self.0).iter().cloned().collect();
        let mut counted = answers.iter().filter(|answer| counts_reads || !answer.is_to_a_read);
        counted.any(|answer| is_in(&answer.headers) || is_in(&answer.text()))
    }
}

impl Answer {
    fn text(&self) -> Vec<u8> {
        let body = locked(&self.body).clone();
        if !self.is_gzipped {
            return body;
        }
        let mut text = Vec::new();
        // A body that was kept only in part ends in an error, and the text before it still counts.
        MultiGzDecoder::new(&body[..]).take(MAX_ANSWER_BYTES as u64).read_to_end(&mut text).ok();
        text
    }
}
