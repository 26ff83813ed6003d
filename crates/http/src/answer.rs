//! Responses, and the headers that all of them carry.

use http_body_util::Full;
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use ruddle_engine::{Error, ErrorKind};

pub type Response = hyper::Response<Full<Bytes>>;

pub const TEXT: &str = "text/plain; charset=utf-8";

/// The page can load and ask only this server, runs no script but its own files, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub fn ok(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    let headers = response.headers_mut();
    headers.extend(HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    reason: String,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }

    pub fn into_response(self) -> Response {
        let mut response = ok(TEXT, self.reason + "\n");
        *response.status_mut() = self.status;
        response
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let Error::Reply(kind, text) = error else {
            return Self::new(StatusCode::SERVICE_UNAVAILABLE, "BUSY A long command holds these keys.");
        };
        let status = match kind {
            ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Invalid | ErrorKind::NotUnderstood | ErrorKind::NoSuchDatabase | ErrorKind::ScriptFailed => {
                StatusCode::BAD_REQUEST
            }
            ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::Redirected | ErrorKind::ReadOnly | ErrorKind::OutOfMemory | ErrorKind::Unavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, String::from_utf8_lossy(&text))
    }
}
