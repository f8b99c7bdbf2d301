//! AWS's binary event stream, in which each frame holds one Messages event in base64.

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder, write_message_to};
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::BytesMut;
use serde_json::{Value, json};

use super::anthropic::usage::Tally;
use super::meter::{Counts, MAX_EVENT_BYTES};
use crate::base::event::Usage;
use crate::boundary::gateway::Meter;

pub const CONTENT_TYPE: &str = "application/vnd.amazon.eventstream";

#[derive(Default)]
pub struct FrameMeter {
    tally: Tally,
    decoder: MessageFrameDecoder,
    held: BytesMut,
    /// After a damaged frame there is no telling where the next begins.
    is_lost: bool,
}

impl Meter for FrameMeter {
    fn read(&mut self, bytes: &[u8]) -> Option<Usage> {
        self.is_lost |= self.held.len() > MAX_EVENT_BYTES;
        if !self.is_lost {
            self.held.extend_from_slice(bytes);
        }
        while !self.is_lost {
            match self.decoder.decode_frame(&mut self.held) {
                Ok(DecodedFrame::Complete(frame)) => match event_in(&frame) {
                    Some(event) => self.tally.read(&event),
                    None => self.tally.note_error(),
                },
                Ok(DecodedFrame::Incomplete) => break,
                Err(_) => self.is_lost = true,
            }
        }
        self.tally.usage()
    }
}

/// `None` for an exception.
fn event_in(frame: &Message) -> Option<Vec<u8>> {
    STANDARD.decode(serde_json::from_slice::<Value>(frame.payload()).ok()?["bytes"].as_str()?).ok()
}

/// The frame that carries this event.
pub fn frame(event: &Value) -> Vec<u8> {
    let headers = [(":message-type", "event"), (":event-type", "chunk"), (":content-type", "application/json")];
    let headers = headers.map(|(name, value)| Header::new(name, HeaderValue::String(value.into())));
    let payload = json!({ "bytes": STANDARD.encode(event.to_string()) }).to_string();
    let mut frame = Vec::new();
    // Only a frame of gigabytes cannot be written.
    write_message_to(&Message::new_from_parts(headers.into(), payload), &mut frame).map(|()| frame).unwrap_or_default()
}
