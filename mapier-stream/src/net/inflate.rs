//! Inflating a body that the server compressed although it was asked not to.

use std::io::{self, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::Response;
use http::header::{CONTENT_ENCODING, HeaderMap, TRANSFER_ENCODING};
use hyper::body::{Body, Frame};

use super::accept::content_type;
use super::endpoint::Endpoint;
use super::open::EVENT_STREAM;
use super::{BoxError, TransportError, TransportErrorKind};

/// The codings that compress. As in a browser, any other name, such as `none`, is passed over.
const COMPRESSIONS: [&str; 7] = [
    "gzip",
    "x-gzip",
    "deflate",
    "br",
    "zstd",
    "compress",
    "x-compress",
];

/// A body as it was before compression.
pub(super) struct Inflated<B> {
    body: B,
    inflater: Option<Box<Inflater>>,
}

struct Inflater {
    decoder: Decoder,
    input: Bytes,
    /// Servers often leave the checksum off an event stream, whose framing shows a cut by itself.
    is_event_stream: bool,
    has_begun: bool,
}

enum Decoder {
    Gzip(MultiGzDecoder<Vec<u8>>),
    Zlib(ZlibDecoder<Vec<u8>>),
}

#[derive(Debug, thiserror::Error)]
#[error("the body is compressed with {0}")]
struct Unsupported(String);

impl<B> Inflated<B> {
    /// Fails if a successful response is compressed in a way that cannot be undone. A refusal is
    /// left as it is then, since its status matters more than its body.
    pub(super) fn wrap(
        response: Response<B>,
        endpoint: &Endpoint,
    ) -> Result<Response<Self>, TransportError> {
        let decoder = match compressions(response.headers()).join(" and ").as_str() {
            "gzip" | "x-gzip" => Some(Decoder::Gzip(MultiGzDecoder::new(Vec::new()))),
            "deflate" => Some(Decoder::Zlib(ZlibDecoder::new(Vec::new()))),
            other if other.is_empty() || !response.status().is_success() => None,
            other => {
                let error = TransportError::new(TransportErrorKind::Compression, endpoint);
                return Err(error.because(Unsupported(other.to_owned())));
            }
        };
        let inflater = decoder.map(|decoder| {
            Box::new(Inflater {
                decoder,
                input: Bytes::new(),
                is_event_stream: content_type(response.headers()).as_deref() == Some(EVENT_STREAM),
                has_begun: false,
            })
        });
        Ok(response.map(|body| Self { body, inflater }))
    }
}

fn compressions(headers: &HeaderMap) -> Vec<&'static str> {
    let values = [CONTENT_ENCODING, TRANSFER_ENCODING].map(|name| headers.get_all(name));
    let names = (values.iter().flatten()).flat_map(|value| value.as_bytes().split(|&b| b == b','));
    let known = |name: &[u8]| {
        let is_named = |known: &&str| known.as_bytes().eq_ignore_ascii_case(name.trim_ascii());
        COMPRESSIONS.into_iter().find(is_named)
    };
    names.filter_map(known).collect()
}

impl Inflater {
    /// Inflates some of the input. One `write` fills at most the decoder's buffer of 32 KiB, so a
    /// small input that inflates to gigabytes meets the caller's size limit piece by piece.
    fn next_piece(&mut self) -> io::Result<Bytes> {
        let (used, output) = match &mut self.decoder {
            Decoder::Gzip(decoder) => (write_once(decoder, &self.input)?, decoder.get_mut()),
            Decoder::Zlib(decoder) => (write_once(decoder, &self.input)?, decoder.get_mut()),
        };
        self.input.advance(used);
        self.has_begun = true;
        Ok(std::mem::take(output).into())
    }

    /// Fails if a gzip body has ended before its checksum, or does not match it.
    fn check_end(&mut self) -> io::Result<()> {
        match &mut self.decoder {
            Decoder::Gzip(decoder) if self.has_begun && !self.is_event_stream => {
                decoder.try_finish()
            }
            _ => Ok(()),
        }
    }
}

fn write_once(decoder: &mut impl Write, input: &[u8]) -> io::Result<usize> {
    match decoder.write(input)? {
        0 => Err(io::Error::other("bytes follow the compressed body")),
        used => decoder.flush().map(|()| used),
    }
}

impl<B> Body for Inflated<B>
where
    B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
{
    type Data = Bytes;
    type Error = BoxError;

    #[inline]
    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { body, inflater } = &mut *self;
        let mut next_frame = || Pin::new(&mut *body).poll_frame(cx).map_err(Into::into);
        let Some(inflater) = inflater else {
            return next_frame();
        };
        while inflater.input.is_empty() {
            match ready!(next_frame()?) {
                Some(frame) => inflater.input = frame.into_data().unwrap_or_default(),
                None => return Poll::Ready(inflater.check_end().err().map(|it| Err(it.into()))),
            }
        }
        Poll::Ready(Some(Ok(Frame::data(inflater.next_piece()?))))
    }
}
