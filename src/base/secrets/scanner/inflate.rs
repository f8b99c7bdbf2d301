//! Inflates gzip and zlib wherever they begin in a stream: in a form, an archive or a git pack.

use std::io::Write;

use flate2::write::{GzDecoder, ZlibDecoder};

use super::{Below, DEPTH, Depth, Reserved, Search};

const GZIP: &[u8] = b"\x1f\x8b\x08";
/// The name of the chunk in which a PNG keeps its zlib stream.
const PNG_DATA: &[u8] = b"IDAT";
/// Enough to hold that name and the start of a header.
const RECENT: usize = 6;
/// An inflater's memory, counted in layers.
const WEIGHT: usize = 32;
/// What starting one is charged, so that a body made of false starts is bounded like a bomb.
const START_COST: usize = 1024;

pub(super) struct Inflater {
    /// The last bytes seen, in case a header began in them.
    recent: [u8; RECENT],
    depth: Depth,
    /// Several, because a header can occur by chance and must not hide a true one.
    streams: Vec<Stream>,
    /// The layer of a stream that ended. The next takes it over, as members of one gzip file continue each other.
    spare: Option<Below>,
}

struct Stream {
    decoder: Box<dyn Decoder>,
    below: Below,
    may_be_image: bool,
    _memory: Reserved,
}

trait Decoder: Write + Send {
    fn output(&mut self) -> &mut Vec<u8>;
}

impl Decoder for GzDecoder<Vec<u8>> {
    fn output(&mut self) -> &mut Vec<u8> {
        self.get_mut()
    }
}

impl Decoder for ZlibDecoder<Vec<u8>> {
    fn output(&mut self) -> &mut Vec<u8> {
        self.get_mut()
    }
}

impl Inflater {
    pub(super) fn new(depth: Depth) -> Self {
        Self { recent: [0; RECENT], depth, streams: Vec::new(), spare: None }
    }

    pub(super) fn feed(&mut self, bytes: &[u8], search: &mut Search) {
        let joined = [&self.recent, bytes].concat();
        let mut done = self.recent.len();
        for start in memchr::memchr2_iter(GZIP[0], b'x', &joined) {
            let length = match joined[start..] {
                [0x1f, 0x8b, 0x08, ..] => 3,
                [b'x', 0x01 | 0x5e | 0x9c | 0xda, ..] => 2,
                _ => continue,
            };
            if start + length > done {
                self.advance(&joined[done..start + length], search);
                self.begin(&joined[start..start + length], joined[..start].ends_with(PNG_DATA), search);
                done = start + length;
            }
        }
        self.advance(&joined[done..], search);
        self.recent.copy_from_slice(&joined[bytes.len()..]);
    }

    pub(super) fn is_inside_secret(&self, search: &Search) -> bool {
        self.streams.iter().any(|stream| stream.below.is_inside_secret(search))
    }

    fn advance(&mut self, bytes: &[u8], search: &mut Search) {
        for ended in self.streams.extract_if(.., |stream| !stream.feed(bytes, search)) {
            self.spare = Some(ended.below);
        }
    }

    fn begin(&mut self, header: &[u8], is_png: bool, search: &mut Search) {
        let Some(compressions) = self.depth.compressions.checked_sub(1) else {
            // The two bytes of a zlib header prove nothing.
            if header == GZIP {
                search.give_up("it is compressed too many times");
            }
            return;
        };
        let Some(memory) = search.reserve(WEIGHT).filter(|_| search.afford(START_COST)) else { return };
        let decoder: Box<dyn Decoder> = match header {
            GZIP => Box::new(GzDecoder::new(Vec::new())),
            _ => Box::new(ZlibDecoder::new(Vec::new())),
        };
        let below = self.spare.take().unwrap_or_else(|| Below::new(Depth { compressions, ..self.depth }));
        // Images use zlib. A bomb multiplies by nesting, so inside another compression only a PNG counts.
        let may_be_image = header != GZIP && (is_png || self.depth.compressions == DEPTH.compressions);
        let mut stream = Stream { decoder, below, may_be_image, _memory: memory };
        if stream.feed(header, search) {
            self.streams.push(stream);
        }
    }
}

impl Stream {
    /// False once the stream has ended, turned out not to be one, or expanded too far.
    fn feed(&mut self, mut bytes: &[u8], search: &mut Search) -> bool {
        while !bytes.is_empty() {
            // One write inflates at most one buffer, so a bomb is searched piece by piece.
            let written = self.decoder.write(bytes);
            let flushed = self.decoder.flush();
            let output = std::mem::take(self.decoder.output());
            let afford = if self.may_be_image { Search::afford_image } else { Search::afford };
            if !afford(search, output.len()) {
                return false;
            }
            self.below.feed(&output, search);
            match flushed.and(written) {
                Ok(0) | Err(_) => return false,
                Ok(written) => bytes = &bytes[written..],
            }
        }
        true
    }
}
